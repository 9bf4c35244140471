"""How often `lmer`'s tests and intervals are wrong on data with a known truth: docs/lmer.md.

python -m validation.lmer_calibration --repeats 1000
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

import cytepool

_METHODS = ("wald", "profile", "boot")


class Setting(NamedTuple):
    """Donors in two arms, seen twice at each of three times. Errors have a standard deviation of 1."""

    n_donors: int
    donor_sd: float
    slope_sd: float = 0
    lost: float = 0
    is_weighted: bool = False
    is_skewed: bool = False


SETTINGS = {
    "4 donors": Setting(4, 1),
    "4 donors that differ little": Setting(4, 0.3),
    "4 donors, unbalanced, weighted": Setting(4, 1, lost=0.25, is_weighted=True),
    "4 donors with slopes": Setting(4, 1, 0.7),
    "8 donors with slopes, unbalanced": Setting(8, 1, 0.7, lost=0.25),
    "30 donors": Setting(30, 1),
    "30 donors, skewed effects": Setting(30, 1, is_skewed=True),
}
_CORRELATION, _RISE = 0.4, 1.5


def simulated(setting: Setting, rng: np.random.Generator) -> pd.DataFrame:
    """A table whose `y` has no fixed effect, and whose `risen` is `y` with a rise at the last time."""
    donor, visit = np.divmod(np.arange(6 * setting.n_donors), 6)

    def draw(size: int) -> np.ndarray:
        return rng.exponential(size=size) - 1 if setting.is_skewed else rng.normal(size=size)

    day, weights = visit // 2 - 1, rng.lognormal(0, setting.is_weighted, len(donor))
    first, second = draw(setting.n_donors), draw(setting.n_donors)
    slopes = setting.slope_sd * (_CORRELATION * first + (1 - _CORRELATION**2) ** 0.5 * second)
    y = setting.donor_sd * first[donor] + slopes[donor] * day + draw(len(donor)) / np.sqrt(weights)
    columns = {"donor": donor, "arm": donor % 2 == 1, "day": day, "w": weights, "y": y}
    table = pd.DataFrame(columns | {"time": np.array(list("abc"))[day + 1], "risen": y + _RISE * (day == 1)})
    return table[(visit % 2 == 0) | (rng.random(len(donor)) >= 2 * setting.lost)]


def outcomes(setting: Setting, table: pd.DataFrame, like_r: bool, seed: int) -> Iterator[tuple[str, bool]]:
    """Whether each test rejects at 5%, and whether each 95% interval misses its truth."""
    random = "(day|donor)" if setting.slope_sd else "(1|donor)"
    options = {"weights": "w", "like_r": like_r, "n_threads": 1}
    model = cytepool.lmer(f"y ~ arm + time + {random}", table, **options)  # type: ignore[arg-type]
    p = model.anova()["Pr(>F)"]
    yield "F, between", p["arm"] < 0.05
    yield "F, within", p["time"] < 0.05
    yield "Tukey", model.pairs("time")["p.value"].min() < 0.05
    smaller = cytepool.lmer(f"y ~ time + {random}", table, **options)  # type: ignore[arg-type]
    yield "compare", model.compare(smaller).iloc[1, -1] < 0.05  # type: ignore[operator]
    risen = cytepool.lmer(f"risen ~ arm + time + {random}", table, **options)  # type: ignore[arg-type]
    yield "power", risen.coefficients.loc["timec", "Pr(>|t|)"] < 0.05  # type: ignore[operator]
    truths = {"armTRUE": 0, "timec": 0, ".sig01": setting.donor_sd, ".sigma": 1}
    truths |= {".sig02": _CORRELATION, ".sig03": setting.slope_sd} if setting.slope_sd else {}
    for method in _METHODS:
        limits = model.confint(list(truths), method=method, nsim=199, seed=seed)  # type: ignore[arg-type]
        for name, lower, upper in limits.loc[list(truths)[: 2 if method == "wald" else None]].itertuples():
            yield f"{method} {name}", not lower <= truths[name] <= upper


def rates(setting: Setting, repeats: int, like_r: bool, seed: int = 0) -> pd.Series:
    """The share of `repeats` studies with each of the `outcomes`."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        dict(outcomes(setting, simulated(setting, rng), like_r, each)) for each in range(repeats)
    ).mean()


def main() -> None:
    """Print the rates in percent: the default's, and in brackets those under `like_r`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--only", nargs="*", default=list(SETTINGS), choices=list(SETTINGS))
    arguments = parser.parse_args()
    for name in arguments.only:
        ours, theirs = (100 * rates(SETTINGS[name], arguments.repeats, like_r) for like_r in (False, True))
        print(
            f"{name}: " + "; ".join(f"{key} {ours[key]:.1f} ({theirs[key]:.1f})" for key in ours.index),
            flush=True,
        )


if __name__ == "__main__":
    main()
