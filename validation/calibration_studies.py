"""The studies with known effects on which validation/calibration.py measures the tests."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cytepool
from cytepool import files
from cytepool.simulate import simulate_counts

REAL_GENES = 2_500

Tests = Mapping[str, str | list[str]]
"""By the name of each test, its coefficient, or a list of them for a joint test."""

Deviations = Callable[[pd.DataFrame, int, np.random.Generator], np.ndarray]
"""Log2 deviations of about unit size, features by samples, for a sample table and a number of features."""

TWO_WAYS: Tests = {"between": "armb", "within": "visitv1"}
JOINT: Tests = {"joint, within": ["visitv1", "visitv2"], "joint, mixed": ["armb", "visitv1", "visitv2"]}


@dataclass(frozen=True)
class Trial:
    """One study, with its true log2 fold changes as features by coefficients. Donors are in "donor"."""

    analysis: Callable[..., cytepool.DifferentialExpression]
    values: pd.DataFrame
    samples: pd.DataFrame
    formula: str
    effects: pd.DataFrame

    @property
    def is_pseudobulk(self) -> bool:
        return self.analysis is _dreamlet

    @property
    def function(self) -> Callable[..., cytepool.DifferentialExpression]:
        """The function of cytepool's that `analysis` calls."""
        return cytepool.dreamlet if self.is_pseudobulk else getattr(self.analysis, "func", self.analysis)

    def changed(self, coef: str | list[str]) -> pd.Series:
        """Whether each feature has an effect in any of these coefficients."""
        return (self.effects[np.atleast_1d(coef)] != 0).any(axis=1)

    def analyse(self, **options: Any) -> cytepool.DifferentialExpression:
        return self.analysis(self.values, self.formula, samples=self.samples, **options)


def _libraries(spread: float, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Relative sizes, spread evenly on the log scale."""
    return rng.permutation(np.geomspace(1 / spread, 1, n_samples))


def _by_level(labels: pd.Series, n_features: int, rng: np.random.Generator) -> np.ndarray:
    codes, levels = pd.factorize(labels)
    return rng.normal(size=(n_features, len(levels)))[:, codes]


def slopes(
    samples: pd.DataFrame, n_features: int, rng: np.random.Generator, share: float = 1, size: float = 0.5
) -> np.ndarray:
    """In a share of the features, each donor has its own slope in time."""
    time = (samples["time"] - samples["time"].mean()) / samples["time"].std() * size
    return (
        _by_level(samples["donor"], n_features, rng) * time.to_numpy() * (rng.random((n_features, 1)) < share)
    )


def serial(samples: pd.DataFrame, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """A donor's consecutive visits have a correlation of 0.8 in these deviations, and about 0.6 in all."""
    donor, time = pd.factorize(samples["donor"])[0], samples["time"].to_numpy()
    correlations = 0.8 ** np.abs(time[:, None] - time) * (donor[:, None] == donor)
    return 1.6 * rng.normal(size=(n_features, len(time))) @ np.linalg.cholesky(correlations).T


def responses(samples: pd.DataFrame, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Each donor has its own response, which the samples of one visit share."""
    return _by_level(samples["donor"] + samples["visit"], n_features, rng)


def variable_arm(samples: pd.DataFrame, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """The donors of the first arm have about twice the standard deviation of the others."""
    return 2 * _by_level(samples["donor"], n_features, rng) * (samples["arm"] == "a").to_numpy()


def either_arm(samples: pd.DataFrame, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """The first arm is the more variable in a quarter of the features, and the less variable in the rest."""
    is_first = (samples["arm"] == "a").to_numpy() == (rng.random((n_features, 1)) < 0.25)
    return 1.5 * _by_level(samples["donor"], n_features, rng) * is_first


@dataclass(frozen=True)
class Simulated:
    """Negative binomial counts of donors in arms. With `missing`, their logarithms with that share lost.

    `left_out` adds what the formula does not have, with a size of its own in each feature. With `block`, the
    formula's random intercept for the donor is given to `limma_voom` as its block. Each visit has
    `replicates` samples. `fitted` is the formula of the analysis, if that is not the counts' own. Each read
    is kept with the probability `reads`.
    """

    name: str
    arms: tuple[int, ...]
    visits: int = 2
    formula: str = "~ arm + visit + (1|donor)"
    tests: Tests = field(default_factory=lambda: TWO_WAYS)
    spread: float = 2
    features: int = 2_500
    missing: float | None = None
    studies: int = 40
    left_out: Deviations | None = None
    block: bool = False
    replicates: int = 1
    fitted: str | None = None
    reads: float = 1

    def trial(self, rng: np.random.Generator) -> Trial:
        donor, visit = np.divmod(np.arange(sum(self.arms) * self.visits).repeat(self.replicates), self.visits)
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
        if self.left_out is not None:
            size = rng.lognormal(np.log(0.3), 0.4, (self.features, 1))
            means = counts * 2 ** (size * self.left_out(samples, self.features, rng))
            counts = pd.DataFrame(rng.poisson(means), counts.index, counts.columns)
        if self.reads < 1:
            counts = pd.DataFrame(rng.binomial(counts, self.reads), counts.index, counts.columns)
        if self.missing is None:
            return _of_counts(counts, samples, self.fitted or self.formula, effects, self.block)
        values = np.log2((counts + 0.5) / sizes).mask(rng.random(counts.shape) < self.missing)
        # A zero count in the smallest library gives exactly 0, which can pass for "not detected".
        return Trial(
            partial(cytepool.dream, check_scale=False), values, samples, self.fitted or self.formula, effects
        )


def _of_counts(
    counts: pd.DataFrame, samples: pd.DataFrame, formula: str, effects: pd.DataFrame, block: bool
) -> Trial:
    if not block:
        return Trial(cytepool.dream_voom, counts, samples, formula, effects)
    fixed = formula.removesuffix(" + (1|donor)")
    return Trial(partial(cytepool.limma_voom, block="donor"), counts, samples, fixed, effects)


_SLOPES = "~ arm * time + (1 + time|donor)"
_FIXED = partial(Simulated, fitted="~ donor + visit", tests={"within": "visitv1"})
_SHALLOW = partial(Simulated, reads=1 / 40, features=5_000)
_CROSSED = "~ arm + visit + (1|donor) + (1|batch)"

RIGHT_MODELS = [
    Simulated("3 + 3 donors", (3, 3), studies=100),
    Simulated("3 + 3 donors, 8 visits", (3, 3), 8, studies=60),
    Simulated("6 + 6 donors, 4 visits", (6, 6), 4),
    Simulated("50 + 50 donors", (50, 50), studies=20),
    Simulated("3 + 12 donors", (3, 12)),
    Simulated("3 + 3 donors, libraries 100-fold", (3, 3), spread=100, studies=100),
    Simulated("6 + 6 donors, libraries 100-fold", (6, 6), spread=100, studies=60),
    Simulated("3 + 12 donors, libraries 100-fold", (3, 12), spread=100, studies=60),
    Simulated("50 + 50 donors, libraries 100-fold", (50, 50), spread=100),
    Simulated("5 + 5 donors, crossed with 5 batches", (5, 5), 2, _CROSSED),
    Simulated(
        "4 + 4 donors, 4 visits, slopes", (4, 4), 4, _SLOPES, {"between": "armb", "slope": "armb:time"}
    ),
    Simulated("4 + 4 donors, 3 visits", (4, 4), 3, tests=JOINT),
    Simulated("3 + 3 + 3 donors", (3, 3, 3), tests={"joint, between": ["armb", "armc"]}, studies=60),
    Simulated("4 + 4 donors, 3 visits, 20% missing", (4, 4), 3, tests={**TWO_WAYS, **JOINT}, missing=0.2),
    Simulated("4 + 4 donors, 8 features", (4, 4), features=8, missing=0, studies=1_500),
    Simulated("4 + 4 donors, 100 features", (4, 4), features=100, studies=500),
    Simulated("4 + 4 donors, 20,000 features", (4, 4), features=20_000, studies=10),
    Simulated("3 + 12 samples, no random term", (3, 12), 1, "~ arm", {"between": "armb"}),
    _FIXED("8 fixed donors", (4, 4)),
    _FIXED("6 fixed donors, 3 replicates", (3, 3), replicates=3),
    _FIXED("3 fixed donors, 3 replicates", (1, 2), replicates=3),
    Simulated(
        "3 + 3 samples in each of 6 fixed batches",
        (1, 1),
        6,
        "~ arm + visit",
        {"between": "armb"},
        replicates=3,
    ),
    Simulated("8 groups of 3 samples", (3,), 8, "~ visit", {"between": "visitv1"}),
    _SHALLOW("Shallow, 3 + 3 donors", (3, 3)),
    _SHALLOW("Shallow, 4 + 4 donors, libraries 10-fold", (4, 4), spread=10),
    _SHALLOW("Shallow, 6 + 6 donors, libraries 100-fold", (6, 6), spread=100),
    _SHALLOW("Shallow, 20 + 20 donors, libraries 10-fold", (20, 20), spread=10, studies=10),
    _SHALLOW("Shallow, 5 + 5 donors, crossed with 5 batches", (5, 5), 2, _CROSSED, studies=20),
    _SHALLOW("Shallow, 4 + 4 donors, 3 visits", (4, 4), 3, tests=JOINT, studies=20),
    _SHALLOW("Shallow, 4 + 4 samples, no random term", (4, 4), 1, "~ arm", {"between": "armb"}, spread=10),
]

_COURSE = partial(
    Simulated,
    arms=(4, 4),
    visits=8,
    formula="~ arm * time + (1|donor)",
    tests={"slope": "armb:time"},
    left_out=slopes,
)
_VISITS = {"within": "visitv5", "joint, within": [f"visitv{each}" for each in range(1, 6)]}
_REPLICATES = partial(_FIXED, replicates=4, left_out=responses)
_FIXED_COURSE = partial(
    _COURSE,
    formula="~ time * arm + (1|donor)",
    fitted="~ donor + time + time:arm",
    tests={"slope": "time:armb"},
)
_UNEQUAL = partial(Simulated, tests={"between": "armb"}, left_out=variable_arm)

WRONG_MODELS = [
    _COURSE(
        "Slopes left out, 4 + 4 donors, 8 visits",
        tests={"slope": "armb:time", "joint, mixed": ["armb", "armb:time"]},
    ),
    _COURSE("Slopes left out, twice as steep", left_out=partial(slopes, size=1)),
    _COURSE("Slopes left out in 30% of genes", left_out=partial(slopes, share=0.3, size=1)),
    _COURSE("Slopes left out in 5% of genes", left_out=partial(slopes, share=0.05, size=1)),
    _COURSE("Slopes left out, 20 + 20 donors", arms=(20, 20), studies=20),
    _COURSE("Slopes left out, crossed with 5 batches", formula="~ arm * time + (1|donor) + (1|batch)"),
    _COURSE("Slopes left out, 20% missing", missing=0.2),
    _COURSE("Slopes left out, 100 features", features=100, studies=300),
    _COURSE("Slopes left out, 12 features", features=12, missing=0, studies=600),
    Simulated("Slopes left out, 6 visits as levels", (4, 4), 6, tests=_VISITS, left_out=slopes),
    _COURSE("Serial correlation, 4 + 4 donors, 8 visits", left_out=serial),
    Simulated("Serial correlation, 6 visits as levels", (4, 4), 6, tests=_VISITS, left_out=serial),
    _UNEQUAL("Smaller arm more variable, 4 + 12 donors", (4, 12)),
    _UNEQUAL("Smaller arm more variable, 10 + 30 donors", (10, 30)),
    _UNEQUAL("Smaller arm more variable, 4 + 12, no random term", (4, 12), 1, "~ arm"),
    _UNEQUAL("Smaller arm more variable, 4 + 12, `block`", (4, 12), block=True),
    _UNEQUAL("Smaller arm more variable, 4 + 12, with batches", (4, 12), 2, _CROSSED),
    _UNEQUAL("Smaller arm more variable, 4 + 8 + 8", (4, 8, 8), tests={"joint, between": ["armb", "armc"]}),
    _UNEQUAL("Either arm more variable, 10 + 30 donors", (10, 30), left_out=either_arm),
    Simulated("4 + 4 donors, 4 visits, `block`", (4, 4), 4, block=True),
    _COURSE("Shallow, slopes left out", reads=1 / 40),
    _COURSE("Shallow, serial correlation", left_out=serial, reads=1 / 40),
    _UNEQUAL("Shallow, smaller arm more variable, 4 + 12", (4, 12), reads=1 / 40, studies=150),
    _UNEQUAL(
        "Shallow, smaller arm more variable, no random term", (4, 12), 1, "~ arm", reads=1 / 40, studies=150
    ),
    _REPLICATES("Responses differ, 8 fixed donors, 4 replicates", (4, 4)),
    _REPLICATES("Responses differ, 3 fixed donors", (1, 2)),
    _REPLICATES(
        "Responses differ, 8 fixed donors, random batches", (4, 4), fitted="~ donor + visit + (1|batch)"
    ),
    _REPLICATES(
        "Responses differ, 6 fixed donors, 3 visits",
        (3, 3),
        3,
        tests={"joint, within": JOINT["joint, within"]},
    ),
    _FIXED_COURSE("Slopes left out, 4 + 4 fixed donors"),
    _FIXED_COURSE("Serial correlation, 4 + 4 fixed donors", left_out=serial),
]


@cache
def _read(folder: Path, cell_type: str | None, least: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The counts of the genes whose median is at least `least`, and the samples."""
    if (folder / "counts.tsv.gz").exists():
        counts, samples = (
            files.read_data(folder / "counts.tsv.gz").values,
            files.read_samples(folder / "samples.tsv"),
        )
        if cell_type is not None:
            samples = samples[samples["occasion"].isin(cell_type.split(" and "))]
    else:
        sums = anndata.read_h5ad(folder / "pseudobulk.h5ad")
        sums = sums[sums.obs["cell_type"] == cell_type]
        counts, samples = sums.to_df().T, sums.obs
    counts = counts[samples.index].astype(np.int64)
    return counts[counts.median(axis=1) >= least], samples


def _dreamlet(counts: pd.DataFrame, formula: str, samples: pd.DataFrame, **options: Any) -> Any:
    sums = anndata.AnnData(
        counts.T.to_numpy(), samples.assign(sample=samples.index, cell_type="one"), counts[[]]
    )
    cube = cytepool.Cube.from_anndata(sums, sample="sample", cell_type="cell_type")
    return cytepool.dreamlet(cube, formula, **({} if "n_cells" in samples else {"min_cells": 0}), **options)


@dataclass(frozen=True)
class Real:
    """Some donors of a real study, with random labels, and effects planted by binomial thinning.

    "arm" splits the donors. "side" splits each donor's samples, beside the real `within` term.

    Attributes:
        replicates: If set, so many samples are drawn from each level of `within` in each donor, and they
            share their side.
        reads: The share of its reads that the first arm keeps.
        raised: If set, this share of the genes changes between the arms, all in one direction.
        level: If set, only the samples with this level of `within` are used, and they have no sides.
        least: Genes with a lower median count are left out beforehand.
        fixed: Whether the donor is a fixed effect. The arms then do not differ.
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
    replicates: int | None = None
    reads: float = 1
    raised: float | None = None
    level: str | None = None
    least: float = 5
    fixed: bool = False
    block: bool = False

    def trial(self, rng: np.random.Generator, root: Path) -> Trial:
        counts, samples = _read(root / self.folder, self.cell_type, self.least)
        samples = samples.assign(donor=samples[self.donor].astype(str))
        samples = samples if self.level is None else samples[samples[self.within] == self.level]
        donors = rng.permutation(np.unique(samples["donor"]))[: sum(self.arms)]
        samples = samples[samples["donor"].isin(donors)]
        if self.replicates:
            samples = (
                samples.sample(frac=1, random_state=rng).groupby(["donor", self.within]).head(self.replicates)
            )
        samples = samples.assign(arm=samples["donor"].isin(donors[: self.arms[0]]).astype(int))
        samples["side"] = self._sides(samples, rng) if self.level is None else 0
        counts = counts[samples.index]
        if self.least:
            counts = counts.sample(min(REAL_GENES, len(counts)), random_state=rng)
        effects = self._effects(counts.index, rng)
        kept = _libraries(self.spread, len(samples), rng) * self.reads ** samples["arm"].to_numpy()
        for label, effect in effects.items():
            kept = kept * 2 ** (np.outer(effect, samples[label]) - np.maximum(effect.to_numpy(), 0)[:, None])
        counts = pd.DataFrame(rng.binomial(counts, kept), counts.index, counts.columns)
        formula = f"~ arm + side + {self.within}{self.beside} + (1|donor)"
        if samples["donor"].is_unique:
            formula = "~ arm + side" if self.level is None else "~ arm"
        if self.fixed:
            formula = f"~ donor + side + {self.within}"
        if self.cell_type is None:
            return _of_counts(counts, samples, formula, effects, self.block)
        return Trial(_dreamlet, counts, samples, formula, effects)

    def _effects(self, genes: pd.Index, rng: np.random.Generator) -> pd.DataFrame:
        shape = len(genes), 2
        effects = pd.DataFrame(rng.normal(size=shape) * (rng.random(shape) < 0.1), genes, ["arm", "side"])
        if self.raised is not None:
            effects["arm"] = np.abs(rng.normal(size=len(genes))) * (rng.random(len(genes)) < self.raised)
        return effects.assign(arm=0.0) if self.fixed else effects

    def _sides(self, samples: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
        """Alternate along each donor's samples, and start half of the donors on each side."""
        ordered = samples.sort_values(self.within).groupby("donor")
        start = rng.permutation(ordered.ngroups)[ordered.ngroup()]
        if self.replicates:
            return (
                ordered[self.within].transform(lambda each: pd.factorize(each)[0]).astype(int) + start
            ) % 2
        if ordered.size().max() > 2:  # Alternating along the real term would give only two patterns.
            return samples.sample(frac=1, random_state=rng).groupby("donor").cumcount() % 2
        return (ordered.cumcount() + start) % 2


_TB = partial(Real, folder="tb_dendritic", donor="individual", within="treatment")
_SHOCK = partial(Real, folder="shock_timecourse", donor="patient", within="time")
_KANG = partial(Real, folder="kang_8x2", donor="donor", within="condition", arms=(4, 4))
_PIG = partial(Real, folder="pig_lps", donor="donor", within="occasion", arms=(4, 4))
_KIDNEY = partial(Real, folder="kidney_geomx", donor="donor", within="occasion", arms=(3, 4))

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

_BETWEEN: Tests = {"between": "arm"}
_B_CELLS = partial(_KANG, cell_type="B cells", least=0, studies=60)
_HEART = partial(
    Real,
    folder="heart_pseudobulk",
    donor="donor",
    within="occasion",
    arms=(7, 8),
    replicates=1,
    least=0,
    studies=60,
)
_CERVIX = partial(Real, folder="cervical_mirna", donor="donor", within="occasion", least=0)

HARD = [
    _KIDNEY(
        "Kidney, 6 areas for each donor and side",
        replicates=6,
        tests={"between": "arm", "within": "side", "joint, mixed": ["arm", "side"]},
        studies=100,
    ),
    _KIDNEY("Kidney, 7 fixed donors", replicates=6, fixed=True, tests={"within": "side"}, studies=100),
    _KIDNEY(
        "Kidney, 4 fixed donors", arms=(2, 2), replicates=6, fixed=True, tests={"within": "side"}, studies=100
    ),
    _PIG("Pigs, 4 + 4, 4 times"),
    _PIG("Pigs, 8 fixed donors", fixed=True, tests={"within": "side"}, studies=100),
    _CERVIX("Cervix, 14 + 15", arms=(14, 15)),
    _TB("`block`: dendritic cells, 3 + 3", arms=(3, 3), block=True, studies=100),
    _SHOCK("`block`: blood, 3 + 3", arms=(3, 3), block=True, studies=100),
    _PIG("`block`: pigs, 4 + 4", block=True, studies=100),
    _KIDNEY("`block`: kidney, 3 + 4", replicates=6, block=True, studies=60),
    _B_CELLS("B cells, all genes"),
    _B_CELLS("B cells, one sample of each donor", level="ctrl", tests=_BETWEEN, studies=150),
    _B_CELLS(
        "CD4 T cells, one sample of each donor",
        cell_type="CD4 T cells",
        level="ctrl",
        tests=_BETWEEN,
        studies=150,
    ),
    _HEART("Heart, stroma, 7 + 8", cell_type="Endo and Fib"),
    _HEART("Heart, stroma, 3 + 3", cell_type="Endo and Fib", arms=(3, 3), studies=150),
    _HEART("Heart, muscle, 7 + 8", cell_type="CM", tests=_BETWEEN),
    _B_CELLS("B cells, one arm with half the reads", reads=1 / 2, tests=_BETWEEN),
    _B_CELLS("B cells, one arm with a third", reads=1 / 3, tests=_BETWEEN),
    _B_CELLS("B cells, one arm with a tenth", reads=1 / 10, tests=_BETWEEN),
    _B_CELLS("CD4 T cells, one arm with a thirtieth", cell_type="CD4 T cells", reads=1 / 30, tests=_BETWEEN),
    _PIG("Pigs, 30% of genes raised", raised=0.3, tests=_BETWEEN, studies=100),
    _PIG("Pigs, 50% of genes raised", raised=0.5, tests=_BETWEEN, studies=100),
    _TB("Dendritic cells, 5 + 5, 30% of genes raised", arms=(5, 5), raised=0.3, tests=_BETWEEN, studies=100),
]
