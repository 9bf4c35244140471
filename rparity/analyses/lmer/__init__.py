"""A mixed model of one response."""

from random import Random
from typing import Any

import numpy as np
import pandas as pd

from rparity.analyses.lmer.cases import Lmer
from rparity.engine import Fault, Folder, Series, Shelf
from rparity.engine.choices import chance
from rparity.engine.faults import forcing, scaling


def simulated_table(n_donors: int, seed: int, *, lost: float = 0.15, spread: float = 1.0) -> pd.DataFrame:
    """Donors in two groups and four sites, seen twice at each of three times, less a share that is `lost`.

    The response has an effect of each of those and of the plates, and a slope on the dose for each donor.
    """
    rng, (donor, visit) = np.random.RandomState(seed), np.divmod(np.arange(6 * n_donors), 6)
    n, time, plate = len(donor), visit // 2, rng.randint(0, 5, len(donor))
    dose, weights = rng.uniform(0, 3, n).round(2), rng.lognormal(0.5, 0.5, n).round(2)
    y = 5 + 0.5 * time * (donor % 2) + 0.3 * dose + rng.normal(0, 1, n) / np.sqrt(weights)
    for codes, size in ((donor, 1.2), (plate, 0.7), (donor // 2 % 4, 0.8), (3 * donor + time, 0.6)):
        y += rng.normal(0, size * spread, codes.max() + 1)[codes]
    y += rng.normal(0, 0.7 * spread, n_donors)[donor] * dose
    columns = {
        "donor": [f"d{each:02}" for each in donor],
        "site": [f"s{each}" for each in donor // 2 % 4],
        "plate": plate + 1,
        "group": np.array(["control", "Treated"], dtype=object)[donor % 2],
        "time": [f"T{each + 1}" for each in time],
        "stage": pd.Categorical.from_codes(time, ["low", "mid", "high"], ordered=True),
        "dose": dose,
        "age": rng.randint(20, 70, n_donors)[donor],
        "w": weights,
        "y": y.round(3),
        "level": np.exp(y / 4).round(3),
    }
    return pd.DataFrame(columns)[rng.random_sample(n) >= lost].rename(index=str)


def _without_cell(table: pd.DataFrame, group: str, time: str) -> pd.DataFrame:
    return table[(table["group"] != group) | (table["time"] != time)]


def _with_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """With a few responses and doses missing."""
    place = np.arange(len(table))
    gaps = {name: table[name].mask(place % 17 == 3) for name in ("y", "level")}
    return table.assign(**gaps, dose=table["dose"].mask(place == 8))


_FIXED = {
    "time": ["time"],
    "group * time": ["time", "group"],
    "time * group + scale(age)": ["group"],
    "group * dose + time": ["group"],
    "stage * group": ["stage"],
    "group * time * dose": ["time", "group"],
    "group + ns(dose, 2)": ["group"],
    "0 + time + group": ["time"],
    "0 + group * time": ["group", "time"],
    "group / time": ["time", "group"],
    "factor(plate > 2) + time + offset(log(age))": ["time", "plate"],
    "1": [],
}
"""Fixed effects, with the columns of their means."""
_RANDOM = (
    *("(1|donor)", "(1|donor) + (1|plate)", "(1|site/donor)", "(1|donor) + (1|donor:time)"),
    *("(dose|donor)", "(dose||donor)", "(1|plate) + (1 + dose|donor)", "(1|site) + (0 + dose|donor)"),
)


def _random(rng: Random, _: int) -> Lmer:
    fixed, random = rng.choice(list(_FIXED)), rng.choice(_RANDOM)
    shape = {"lost": rng.choice([0, 0.15, 0.3]), "spread": rng.choice([1, 0.3, 3])}
    table = simulated_table(rng.choice([12, 8, 20, 5]), rng.randint(0, 9999), **shape)
    if chance(rng, 30):
        table = _without_cell(table, rng.choice(["Treated", "control"]), rng.choice(["T3", "T2", "T1"]))
    options: dict[str, Any] = {"reml": not chance(rng, 20)} | ({"weights": "w"} if chance(rng, 35) else {})
    response = "log(level + 1)" if chance(rng, 20) else "y"
    return Lmer(
        "generated",
        _with_gaps(table) if chance(rng, 25) else table,
        f"{response} ~ {fixed} + {random}",
        options,
        smaller=f"{response} ~ 1 + {random}" if fixed != "1" else None,
        means=_FIXED[fixed],
        at={"plate": [1, 4]} if "plate" in _FIXED[fixed] else {},
        profile=chance(rng, 15),
    )


CASES = Shelf()


@CASES
def lmer_unbalanced(name: str) -> Lmer:
    formula, smaller = (
        "y ~ group * time + scale(age) + (1|donor)",
        "y ~ group + time + (1|donor)",
    )
    table = _with_gaps(simulated_table(12, 1))
    return Lmer(name, table, formula, smaller=smaller, means=["time", "group"], profile=True)


@CASES
def lmer_empty_cell(name: str) -> Lmer:
    table = _without_cell(simulated_table(12, 2), "control", "T1")
    return Lmer(name, table, "y ~ group * time * dose + (1|donor)", means=["time", "group"])


@CASES
def lmer_weighted_slopes(name: str) -> Lmer:
    formula = "y ~ time + dose + (1|plate) + (1 + dose|donor)"
    return Lmer(name, simulated_table(14, 3), formula, {"weights": "w"}, means=["time"], profile=True)


@CASES
def lmer_nested_by_ml(name: str) -> Lmer:
    formula = "y ~ stage * group + offset(log(age)) + (1|site/donor)"
    return Lmer(name, simulated_table(16, 4), formula, {"reml": False}, means=["stage"], at={"age": [30, 60]})


@CASES
def lmer_uncorrelated_slopes(name: str) -> Lmer:
    formula, smaller = (
        "y ~ 0 + group * time + ns(dose, 2) + (dose||donor) + (1|plate)",
        "y ~ time + (1|donor)",
    )
    return Lmer(name, _with_gaps(simulated_table(10, 5)), formula, smaller=smaller, means=["group", "time"])


@CASES
def lmer_singular(name: str) -> Lmer:
    table = simulated_table(6, 7, spread=0.3)
    return Lmer(name, table, "y ~ time + dose + (dose|donor) + (1|plate)", means=["time"], profile=True)


def _first_rows(true: Any, *arguments: Any, **options: Any) -> Any:
    """Hypotheses of type I, whatever the type that was asked for."""
    return true(*arguments[:2], 1, **options)


def _as_if_complete(true: Any, grid: Any, kept: Any, kind: int, **options: Any) -> Any:
    """Type III's test of the group, with the coefficients that were dropped taken as zero."""
    complete = true(grid, np.arange(grid.design.matrix.shape[1]), 3, **options)["group"][:, kept]
    return true(grid, kept, kind, **options) | ({"group": complete} if kind == 3 else {})


def _times(factor: float) -> Any:
    return lambda true, *arguments, **options: true(*arguments, **options) * factor


_PLAIN, _SLOPES, _STATS = "lmer_unbalanced", "lmer_weighted_slopes", "cytepool.stats"
FAULTS = [
    Fault("lmer ignores reml=False", "lmer_nested_by_ml", "fit", "cytepool.lmer", forcing(reml=True)),
    Fault("lmer ignores its weights", _SLOPES, "fit", "cytepool.lmer", forcing(weights=None)),
    Fault(
        "random effects are shrunk too far",
        _SLOPES,
        "fit",
        f"{_STATS}.random_effects",
        lambda true, fit: tuple(0.999 * each for each in true(fit)),
    ),
    Fault(
        "one response's df are too many",
        _PLAIN,
        "coefficients",
        f"{_STATS}.fixed_effect_tests",
        scaling("df", 1.001),
    ),
    Fault("every ANOVA is of type I", _PLAIN, "anova", "cytepool.formula.anova_hypotheses", _first_rows),
    Fault(
        "an empty cell counts as zero",
        "lmer_empty_cell",
        "anova",
        "cytepool.formula.anova_hypotheses",
        _as_if_complete,
    ),
    Fault(
        "ranova's p-values are too small",
        _SLOPES,
        "likelihood ratios",
        "cytepool.LinearMixedModel.ranova",
        scaling("Pr(>Chisq)", 0.5),
    ),
    Fault(
        "profile limits are for 94%",
        _SLOPES,
        "intervals",
        f"{_STATS}.mixed_model_intervals",
        lambda true, tests, method, level, **options: true(
            tests, method, level - 0.01 * (method == "profile"), **options
        ),
    ),
    Fault("Tukey's p-values are too small", _PLAIN, "means", f"{_STATS}.tukey_p_values", _times(0.999)),
    Fault(
        "the default ignores the weights",
        _SLOPES,
        "default test",
        "cytepool.lmer",
        lambda true, *arguments, **options: true(
            *arguments, **options | ({} if options["like_r"] else {"ddf": "kenward-roger"})
        ),
    ),
]

FOLDER = Folder([Lmer], CASES, FAULTS, {"lmer": Series(_random, 1, 300)})
