"""False discoveries and recall of the default test beside dream's, for docs/calibration.md.

    python validation/calibration.py [FOLDER]

Without a FOLDER only simulated studies are run. It holds tb_dendritic/, shock_timecourse/ and
primate_tissues/, each with counts.tsv.gz and samples.tsv, and kang_8x2/pseudobulk.h5ad. The exit status is
1 if a false discovery rate is above its bound, or recall is over two standard errors below dream's.
"""

import argparse
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd

import cytepool
from cytepool import files
from cytepool.simulate import simulate_counts

LEVEL = 0.05
SIMULATED_BOUND, REAL_BOUND, REAL_MEAN_BOUND = 0.065, 0.09, 0.055
REAL_GENES = 2_500

Tests = Mapping[str, str | list[str]]
"""By the name of each test, its coefficient, or a list of them for a joint test."""

TWO_WAYS: Tests = {"between": "armb", "within": "visitv1"}
JOINT: Tests = {"joint, within": ["visitv1", "visitv2"], "joint, mixed": ["armb", "visitv1", "visitv2"]}


class Trial(NamedTuple):
    """One study: its analysis, which takes `like_r`, and its true effects, features by coefficients."""

    analyse: Callable[..., cytepool.DifferentialExpression]
    effects: pd.DataFrame


def _libraries(spread: float, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Relative sizes, spread evenly on the log scale."""
    return rng.permutation(np.geomspace(1 / spread, 1, n_samples))


@dataclass(frozen=True)
class Simulated:
    """Negative binomial counts of donors in arms. With `missing`, their logarithms with that share lost."""

    name: str
    arms: tuple[int, ...]
    visits: int = 2
    formula: str = "~ arm + visit + (1|donor)"
    tests: Tests = field(default_factory=lambda: TWO_WAYS)
    spread: float = 2
    features: int = 2_500
    missing: float | None = None
    studies: int = 40

    def trial(self, rng: np.random.Generator) -> Trial:
        donor, visit = np.divmod(np.arange(sum(self.arms) * self.visits), self.visits)
        columns = {
            "donor": [f"d{each}" for each in donor],
            "arm": np.repeat(list("abc")[: len(self.arms)], self.arms)[donor],
            "visit": [f"v{each}" for each in visit],
            "time": visit,
            "batch": [f"b{each % 5}" for each in rng.permutation(len(donor))],
        }
        samples = pd.DataFrame(columns, index=[f"s{each}" for each in range(len(donor))])
        sizes, seed = _libraries(self.spread, len(samples), rng), int(rng.integers(2**32))
        counts, effects = simulate_counts(
            samples, self.formula, n_features=self.features, seed=seed, library_sizes=sizes
        )
        if self.missing is None:
            return Trial(partial(cytepool.dream_voom, counts, self.formula, samples=samples), effects)
        values = np.log2((counts + 0.5) / sizes).mask(rng.random(counts.shape) < self.missing)
        return Trial(partial(cytepool.dream, values, self.formula, samples=samples), effects)


_SLOPES = "~ arm * time + (1 + time|donor)"

SIMULATED = [
    Simulated("3 + 3 donors", (3, 3), studies=100),
    Simulated("3 + 3 donors, 8 visits", (3, 3), 8, studies=60),
    Simulated("6 + 6 donors, 4 visits", (6, 6), 4),
    Simulated("50 + 50 donors", (50, 50), studies=20),
    Simulated("3 + 12 donors", (3, 12)),
    Simulated("3 + 3 donors, libraries 100-fold", (3, 3), spread=100, studies=100),
    Simulated("6 + 6 donors, libraries 100-fold", (6, 6), spread=100, studies=60),
    Simulated("3 + 12 donors, libraries 100-fold", (3, 12), spread=100, studies=60),
    Simulated("50 + 50 donors, libraries 100-fold", (50, 50), spread=100),
    Simulated("5 + 5 donors, crossed with 5 batches", (5, 5), 2, "~ arm + visit + (1|donor) + (1|batch)"),
    Simulated(
        "4 + 4 donors, 4 visits, slopes", (4, 4), 4, _SLOPES, {"between": "armb", "slope": "armb:time"}
    ),
    Simulated("4 + 4 donors, 3 visits", (4, 4), 3, tests=JOINT),
    Simulated("3 + 3 + 3 donors", (3, 3, 3), tests={"joint, between": ["armb", "armc"]}, studies=60),
    Simulated("4 + 4 donors, 3 visits, 20% missing", (4, 4), 3, tests={**TWO_WAYS, **JOINT}, missing=0.2),
    Simulated("4 + 4 donors, 8 features", (4, 4), features=8, missing=0, studies=1_500),
    Simulated("4 + 4 donors, 100 features", (4, 4), features=100, studies=500),
    Simulated("4 + 4 donors, 20,000 features", (4, 4), features=20_000, studies=10),
]


@cache
def _read(folder: Path, cell_type: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The counts of the genes that are expressed, and the samples."""
    if cell_type is None:
        counts, samples = (
            files.read_data(folder / "counts.tsv.gz").values,
            files.read_samples(folder / "samples.tsv"),
        )
    else:
        sums = anndata.read_h5ad(folder / "pseudobulk.h5ad")
        sums = sums[sums.obs["cell_type"] == cell_type]
        counts, samples = sums.to_df().T, sums.obs
    return counts.loc[counts.median(axis=1) >= 5, samples.index].astype(np.int64), samples


@dataclass(frozen=True)
class Real:
    """Some donors of a real study, with random labels, and effects planted by binomial thinning.

    "arm" splits the donors. "side" splits each donor's samples, beside the real `within` term.
    """

    name: str
    folder: str
    donor: str
    within: str
    arms: tuple[int, int]
    spread: float = 1
    cell_type: str | None = None
    beside: str = ""
    tests: Tests = field(default_factory=lambda: {"between": "arm", "within": "side"})
    studies: int = 150

    def trial(self, rng: np.random.Generator, root: Path) -> Trial:
        counts, samples = _read(root / self.folder, self.cell_type)
        donors = rng.permutation(np.unique(samples[self.donor].astype(str)))[: sum(self.arms)]
        samples = samples[samples[self.donor].isin(donors)].copy()
        samples["arm"] = samples[self.donor].isin(donors[: self.arms[0]]).astype(int)
        samples["side"] = self._sides(samples, rng)
        counts = counts[samples.index].sample(min(REAL_GENES, len(counts)), random_state=rng)
        shape = len(counts), 2
        effects = pd.DataFrame(
            rng.normal(size=shape) * (rng.random(shape) < 0.1), counts.index, ["arm", "side"]
        )
        kept = _libraries(self.spread, len(samples), rng)
        for label, effect in effects.items():
            kept = kept * 2 ** (np.outer(effect, samples[label]) - np.maximum(effect.to_numpy(), 0)[:, None])
        counts = pd.DataFrame(rng.binomial(counts, kept), counts.index, counts.columns)
        formula = f"~ arm + side + {self.within}{self.beside} + (1|{self.donor})"
        if self.cell_type is None:
            return Trial(partial(cytepool.dream_voom, counts, formula, samples=samples), effects)
        sums = anndata.AnnData(counts.T.to_numpy(), samples, counts[[]])
        cube = cytepool.Cube.from_anndata(sums, sample="sample", cell_type="cell_type")
        return Trial(partial(cytepool.dreamlet, cube, formula), effects)

    def _sides(self, samples: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
        """Alternate along each donor's samples, and start half of the donors on each side."""
        ordered = samples.sort_values(self.within).groupby(self.donor, observed=True)
        start = rng.permutation(ordered.ngroups)[ordered.ngroup()]
        if ordered.size().max() > 2:  # Alternating along the real term would give only two patterns.
            ordered = samples.sample(frac=1, random_state=rng).groupby(self.donor, observed=True)
            return ordered.cumcount() % 2
        return (ordered.cumcount() + start) % 2


_TB = partial(Real, folder="tb_dendritic", donor="individual", within="treatment")
_SHOCK = partial(Real, folder="shock_timecourse", donor="patient", within="time")
_KANG = partial(Real, folder="kang_8x2", donor="donor", within="condition", arms=(4, 4))

REAL = [
    _TB("Dendritic cells, 3 + 3", arms=(3, 3)),
    _TB("Dendritic cells, 4 + 12", arms=(4, 12)),
    _TB("Dendritic cells, 5 + 5, libraries 30-fold", arms=(5, 5), spread=30),
    _SHOCK("Blood, 3 + 3", arms=(3, 3)),
    _SHOCK("Blood, 5 + 6", arms=(5, 6), tests={"between": "arm", "joint, mixed": ["arm", "side"]}),
    Real(
        "Primates, 6 + 6", "primate_tissues", "individual", "tissue", (6, 6), beside=" + species", studies=100
    ),
    _KANG("Pseudobulk, monocytes, 4 + 4", cell_type="CD14+ Monocytes"),
    _KANG("Pseudobulk, CD4 T cells, 4 + 4", cell_type="CD4 T cells"),
    _KANG("Pseudobulk, B cells, 4 + 4", cell_type="B cells"),
]


def outcome(table: pd.DataFrame, changed: pd.Series) -> dict[str, float]:
    """From a table sorted by p-value: its false share, and the recall at the nominal and at a true 5%."""
    table = table[table["P.Value"].notna()]
    true, called = changed[table.index].to_numpy(), table["adj.P.Val"].to_numpy() < LEVEL
    found = np.cumsum(true)
    honest = found >= (1 - LEVEL) * np.arange(1, len(true) + 1)
    total = changed.sum() or np.nan
    return {
        "FDR": (called & ~true).sum() / max(called.sum(), 1),
        "power": (called & true).sum() / total,
        "recall": found[honest].max(initial=0) / total,
    }


def _outcomes(trial: Trial, tests: Tests) -> Iterator[dict[str, Any]]:
    for method, like_r in {"default": False, "dream": True}.items():
        result = trial.analyse(like_r=like_r, n_threads=1)
        for test, coef in tests.items():
            changed = (trial.effects[np.atleast_1d(coef)] != 0).any(axis=1)
            yield {"test": test, "method": method, **outcome(result.top_table(coef), changed)}


def measure(setting: Simulated | Real, studies: int, **source: Path) -> pd.DataFrame:
    """A row for each test: the mean over the studies of each outcome, and two standard errors."""
    rows = []
    for study in range(studies):
        trial = setting.trial(np.random.default_rng([zlib.crc32(setting.name.encode()), study]), **source)
        rows += [row | {"study": study} for row in _outcomes(trial, setting.tests)]
    wide = pd.DataFrame(rows).pivot(index=["test", "study"], columns="method")
    wide.columns = [" ".join(column) for column in wide.columns]
    wide["gain"] = wide["recall default"] - wide["recall dream"]
    by_test = wide.groupby("test")
    return (
        by_test.mean().join(by_test[["FDR default", "gain"]].sem().add_suffix(" SE")).loc[list(setting.tests)]
    )


def report(settings: list[Any], bound: float, share: float, **source: Path) -> pd.DataFrame:
    """Print the settings' rows as they come, and return them with whether each holds its bounds."""
    print("|Study (repeats)|Test|FDR, dream|FDR|Power, dream|Power|Recall, dream|Gain|\n" + "|---" * 8 + "|")
    tables = []
    for setting in settings:
        studies = max(2, round(share * setting.studies))
        table = measure(setting, studies, **source)
        table["holds"] = (table["FDR default"] <= bound) & (table["gain"] >= -2 * table["gain SE"])
        name = f"{setting.name} ({studies:,})"
        for (test, row), holds in zip((100 * table).iterrows(), table["holds"], strict=True):
            print(
                f"|{name}|{test}|{row['FDR dream']:.1f}|{row['FDR default']:.1f}±{row['FDR default SE']:.1f}"
                f"|{row['power dream']:.0f}|{row['power default']:.0f}|{row['recall dream']:.1f}"
                f"|{row['gain']:+.1f}±{row['gain SE']:.1f}|{'' if holds else ' MISSED'}",
                flush=True,
            )
            name = ""
        tables.append(table)
    return pd.concat(tables)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, help="where the real studies are")
    parser.add_argument("--only", default="", help="run the settings whose names hold this text")
    parser.add_argument("--share", type=float, default=1.0, help="multiplies the number of studies")
    options = parser.parse_args()
    simulated, real = ([each for each in group if options.only in each.name] for group in (SIMULATED, REAL))
    holds = not simulated or report(simulated, SIMULATED_BOUND, options.share)["holds"].all()
    if options.folder and real:
        table = report(real, REAL_BOUND, options.share, root=options.folder)
        print(f"\nMean FDR: {table['FDR default'].mean():.1%}, dream {table['FDR dream'].mean():.1%}")
        holds = holds and table["holds"].all() and table["FDR default"].mean() <= REAL_MEAN_BOUND
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
