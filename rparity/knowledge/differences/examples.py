"""The study of a difference's case with R's results, and ways to give the same study to cytepool."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import cytepool
from cytepool.errors import InputError
from rparity.engine import Recording
from rparity.tolerances import TOLERANCES

PAIRED = "~ group + (1|donor)"
WITH_AGE = "~ group + age + (1|donor)"


@dataclass(frozen=True, eq=False)
class Example:
    """The study of a case, and R's results for it, which `example["name"]` gives.

    The study has `counts`, log `values` and `weights`, each features by samples. The methods run
    cytepool with `like_r`, unless they are told otherwise.
    """

    recording: Recording

    def __getitem__(self, name: str) -> Any:
        return self.recording.outputs[name]

    @property
    def samples(self) -> pd.DataFrame:
        """The sample table."""
        return self.recording.case.samples

    def table(self, name: str) -> pd.DataFrame:
        """One of the study's matrices, with the names that R gave its genes."""
        genes = [f"g{row + 1:03d}" for row in range(len(self[name]))]
        return pd.DataFrame(self[name].copy(), index=genes, columns=self.samples.index)

    def voom(self, formula: str = PAIRED, data: Any = None, **options: Any) -> Any:
        """cytepool's weights for the counts as they are: no filter and no normalisation."""
        data = self.table("counts") if data is None else data
        options = {"like_r": True, "filter_features": False, "normalization": "none", **options}
        return cytepool.voom(data, formula, samples=self.samples, **options)

    def dream(
        self, formula: str = PAIRED, data: Any = None, *, weighted: bool = False, **options: Any
    ) -> Any:
        """cytepool's fit of the log values."""
        data = self.table("values") if data is None else data
        options = {"like_r": True, "samples": self.samples, "check_scale": False} | options
        return cytepool.dream(data, formula, weights=self.table("weights") if weighted else None, **options)

    def dreamlet(self, formula: str, present: Any = slice(None), *, like_r: bool = True) -> Any:
        """cytepool's dreamlet on the cell types "whole" and "partial", which has the samples `present`."""
        counts = self.table("counts")
        cube = self.cube({"whole": counts, "partial": counts[self.samples[present].index]})
        return cytepool.dreamlet(cube, formula, like_r=like_r)

    def cube(self, counts: Mapping[str, pd.DataFrame]) -> Any:
        """The cube of each cell type's counts, with ten cells in each profile."""
        from anndata import AnnData

        parts = {name: self.samples.loc[table.columns] for name, table in counts.items()}
        rows = pd.concat(parts, names=["cell_type", "sample"]).reset_index().rename(index=str)
        profiles = AnnData(pd.concat(counts, axis=1).T.set_axis(rows.index), rows.assign(n_cells=10))
        return cytepool.Cube.from_anndata(profiles, sample="sample", cell_type="cell_type")

    def fractions(self, formula: str, data: Any = None, **options: Any) -> pd.DataFrame:
        """cytepool's variance partition of the log values."""
        data = self.table("values") if data is None else data
        return cytepool.variance_partitioning(data, formula, **{"samples": self.samples} | options).fractions

    @staticmethod
    def rows(result: Any, coef: Any = "groupb", **options: Any) -> pd.DataFrame:
        """A table of results in the order of the genes."""
        return result.top_table(coef, sort_by="none", **options)

    @staticmethod
    def gaps(ours: ArrayLike, r: ArrayLike) -> dict[str, float]:
        """The `median` and `largest` relative difference, which must be more than the loosest tolerance."""
        gap = np.abs(np.asarray(r, dtype=float) / np.asarray(ours, dtype=float) - 1)
        Example.require(gap.max() > TOLERANCES["statistic"].limit, "the two sides differ")
        return {"median": float(np.median(gap)), "largest": float(gap.max())}

    @staticmethod
    def agree(ours: ArrayLike, r: ArrayLike, tolerance: str = "statistic") -> None:
        """Require that cytepool's values are R's, within the named tolerance."""
        limit = TOLERANCES[tolerance]
        error = limit.errors(np.asarray(ours, dtype=float), np.asarray(r, dtype=float)).max()
        Example.require(
            error <= limit.limit, f"the values agree within {limit}, as they are {error:.2g} apart"
        )

    @staticmethod
    def refuses(analyse: Callable[[], object]) -> None:
        """Require that cytepool refuses an input."""
        try:
            analyse()
        except InputError:
            return
        raise AssertionError("the case does not show that cytepool refuses the input")

    @staticmethod
    def require(holds: Any, what: str) -> None:
        """Require something that the text of the difference says."""
        if not holds:
            raise AssertionError(f"the case does not show that {what}")
