"""The real studies, under made-up labels, on which validation/calibration.py measures the tests."""

from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from cytepool import files
from validation.calibration_trials import (
    Tests,
    Trial,
    dreamlet_of_one_type,
    relative_libraries,
    trial_of_counts,
)

REAL_GENES = 2_500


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


def _planted(
    counts: pd.DataFrame, samples: pd.DataFrame, effects: pd.DataFrame, kept: Any, rng: np.random.Generator
) -> pd.DataFrame:
    """The share `kept` of the reads, thinned further to give these log2 fold changes."""
    for label, effect in effects.items():
        kept = kept * 2 ** (np.outer(effect, samples[label]) - np.maximum(effect.to_numpy(), 0)[:, None])
    return pd.DataFrame(rng.binomial(counts, kept), counts.index, counts.columns)


@dataclass(frozen=True)
class Real:
    """Some donors of a real study, with random labels, and effects planted by binomial thinning.

    "arm" splits the donors. "side" splits each donor's samples, beside the real `within` term.

    Attributes:
        replicates: If set, so many samples are drawn from each level of `within` in each donor, and they
            share their side.
        reads: The share of its reads that the first arm keeps.
        changed: The share of the genes that each label changes.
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
    changed: float = 0.1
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
        kept = relative_libraries(self.spread, len(samples), rng) * self.reads ** samples["arm"].to_numpy()
        counts = _planted(counts, samples, effects, kept, rng)
        formula = f"~ arm + side + {self.within}{self.beside} + (1|donor)"
        if samples["donor"].is_unique:
            formula = "~ arm + side" if self.level is None else "~ arm"
        if self.fixed:
            formula = f"~ donor + side + {self.within}"
        if self.cell_type is None:
            return trial_of_counts(counts, samples, formula, effects, self.block)
        return Trial(dreamlet_of_one_type, counts, samples, formula, effects)

    def _effects(self, genes: pd.Index, rng: np.random.Generator) -> pd.DataFrame:
        shape = len(genes), 2
        effects = pd.DataFrame(
            rng.normal(size=shape) * (rng.random(shape) < self.changed), genes, ["arm", "side"]
        )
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


@cache
def _cells(folder: Path, cell_type: str) -> anndata.AnnData:
    cells = anndata.read_h5ad(folder / "cells.h5ad")
    return cells[cells.obs["cell_type"] == cell_type].copy()


@dataclass(frozen=True)
class SummedCells(Real):
    """A large cohort of made-up donors, whose two samples are each a draw from one real sample's cells.

    A sample has about 200 cells, and the share `reads` of that if its label `shallow` is 1.
    """

    shallow: str = "side"

    def trial(self, rng: np.random.Generator, root: Path) -> Trial:
        cells, (donor, side) = (
            _cells(root / self.folder, self.cell_type),
            np.divmod(np.arange(2 * sum(self.arms)), 2),
        )
        samples = pd.DataFrame(
            {"donor": [f"d{each}" for each in donor], "arm": 1 * (donor < self.arms[0]), "side": side}
        )
        sizes = 200 * self.reads ** samples[self.shallow] * rng.lognormal(0, 0.3, len(samples))
        samples = samples.assign(n_cells=sizes.clip(5).astype(int)).rename(index="s{}".format)
        pools = list(cells.obs.groupby("sample", observed=True).indices.values())
        own = rng.integers(len(pools), size=sum(self.arms))[donor]
        drawn = [rng.choice(pools[pool], size) for pool, size in zip(own, samples["n_cells"], strict=True)]
        sums = np.array([np.bincount(each, minlength=cells.n_obs) for each in drawn]) @ cells.X
        counts = pd.DataFrame(sums.T.astype(np.int64), cells.var_names, samples.index)
        effects = self._effects(counts.index, rng)
        formula = "~ donor + side" if self.fixed else "~ arm + side + (1|donor)"
        return Trial(
            dreamlet_of_one_type, _planted(counts, samples, effects, 1, rng), samples, formula, effects
        )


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
_COHORT = partial(
    SummedCells,
    folder="kang_8x2",
    donor="donor",
    within="side",
    arms=(50, 50),
    cell_type="CD14+ Monocytes",
    tests={"within": "side"},
    studies=20,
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
    _COHORT("Cohort of 100, one side with a third of the cells", reads=1 / 3),
    _COHORT("Cohort of 100, one side with a tenth", reads=1 / 10),
    _COHORT("Cohort of 30 fixed donors, one side with a tenth", arms=(15, 15), reads=1 / 10, fixed=True),
    _COHORT("Cohort of 100, one arm with a tenth", reads=1 / 10, shallow="arm", studies=100, tests=_BETWEEN),
    _COHORT(
        "Cohort of 400, one arm with a tenth",
        arms=(200, 200),
        reads=1 / 10,
        shallow="arm",
        studies=100,
        tests=_BETWEEN,
    ),
    _PIG("Pigs, 30% of genes raised", raised=0.3, tests=_BETWEEN, studies=100),
    _PIG("Pigs, 50% of genes raised", raised=0.5, tests=_BETWEEN, studies=100),
    _TB("Dendritic cells, 5 + 5, 30% of genes raised", arms=(5, 5), raised=0.3, tests=_BETWEEN, studies=100),
]

_WITHOUT_EFFECTS = (
    "Dendritic cells, 3 + 3",
    "Dendritic cells, 4 + 12",
    "Blood, 3 + 3",
    "Primates, 6 + 6",
    "Pseudobulk, monocytes, 4 + 4",
    "Pseudobulk, CD4 T cells, 4 + 4",
    "Pseudobulk, B cells, 4 + 4",
    "Kidney, 6 areas for each donor and side",
    "Pigs, 4 + 4, 4 times",
    "Cervix, 14 + 15",
    "Heart, stroma, 7 + 8",
)

UNCHANGED = [
    replace(each, changed=0, least=0, tests={"between": "arm", "within": "side"}, studies=100)
    for each in REAL + HARD
    if each.name in _WITHOUT_EFFECTS
]
