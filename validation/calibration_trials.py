"""A study with known effects, as validation/calibration.py analyses it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cytepool

Tests = Mapping[str, str | list[str]]
"""By the name of each test, its coefficient, or a list of them for a joint test."""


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
        return self.analysis is dreamlet_of_one_type

    @property
    def function(self) -> Callable[..., cytepool.DifferentialExpression]:
        """The function of cytepool's that `analysis` calls."""
        return cytepool.dreamlet if self.is_pseudobulk else getattr(self.analysis, "func", self.analysis)

    def changed(self, coef: str | list[str]) -> pd.Series:
        """Whether each feature has an effect in any of these coefficients."""
        return (self.effects[np.atleast_1d(coef)] != 0).any(axis=1)

    def analyse(self, **options: Any) -> cytepool.DifferentialExpression:
        return self.analysis(self.values, self.formula, samples=self.samples, **options)


def relative_libraries(spread: float, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Relative sizes, spread evenly on the log scale."""
    return rng.permutation(np.geomspace(1 / spread, 1, n_samples))


def trial_of_counts(
    counts: pd.DataFrame, samples: pd.DataFrame, formula: str, effects: pd.DataFrame, block: bool
) -> Trial:
    if not block:
        return Trial(cytepool.dream_voom, counts, samples, formula, effects)
    fixed = formula.removesuffix(" + (1|donor)")
    return Trial(partial(cytepool.limma_voom, block="donor"), counts, samples, fixed, effects)


def dreamlet_of_one_type(counts: pd.DataFrame, formula: str, samples: pd.DataFrame, **options: Any) -> Any:
    sums = anndata.AnnData(
        counts.T.to_numpy(), samples.assign(sample=samples.index, cell_type="one"), counts[[]]
    )
    cube = cytepool.Cube.from_anndata(sums, sample="sample", cell_type="cell_type")
    return cytepool.dreamlet(cube, formula, **({} if "n_cells" in samples else {"min_cells": 0}), **options)
