"""The cube of cell types by samples by features, and `pseudobulk`, which makes one from single cells."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from cytepool import progress
from cytepool.arrays import Flags, Frozen, Integers
from cytepool.cube.joining import joined_profiles, without_unused_words
from cytepool.cube.profiles import N_CELLS, NO_CELL_NUMBERS, from_cells, from_profiles
from cytepool.cube.sources import N_CELLS_RECORD, SUMMED_ALREADY
from cytepool.cube.storage import as_anndata
from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.files import write_h5ad
from cytepool.formula import level_label
from cytepool.runtime.threads import thread_count

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True, eq=False, repr=False)
class Cube(Frozen):
    """The summed counts of each sample and cell type. Every analysis takes one as its data.

    The summed counts of one cell type in one sample are called a profile. If a sample has no cells of a type,
    that profile is absent, and not a row of zeros. Get a cube from `pseudobulk`, `Cube.load` or
    `Cube.from_anndata`. `cube["B"]` is one cell type's table of genes by samples.

    Attributes:
        counts: (n_profiles, n_features) sums, by cell type and then by sample.
        profiles: A row for each profile: its sample, cell type and `n_cells`, and the cells' other
            columns. Formulas can use all of them.
        features: A row of annotation for each gene.
        sample_column: The column of `profiles` that names the sample.
        cell_type_column: The column that names the cell type.
        unlabelled_cells: How many cells were left out for lack of a sample or a cell type.
        averaged_columns: The measurements that vary among the cells of a profile. Each holds the mean of
            those cells.
        lost_columns: The labels, in words or numbers, that vary among the cells of a profile. They are not
            kept.
        source: The file that the cube was made from, which `save` will not replace.
        all_n_cells: The `n_cells` from before any profile was removed, as by `select`, or None.
        removed_samples: The samples of which `select` left no profile.

    >>> import anndata, cytepool
    >>> labels = pd.DataFrame({"donor": list("aabb"), "type": list("BBBT")}, index=list("1234"))
    >>> cells = anndata.AnnData(np.arange(8).reshape(4, 2), labels)
    >>> cube = cytepool.pseudobulk(cells, sample="donor", cell_type="type")
    >>> cube.cell_types, cube["B"].to_dict("list")
    (('B', 'T'), {'a': [2, 4], 'b': [4, 5]})
    """

    counts: Integers
    profiles: pd.DataFrame
    features: pd.DataFrame
    sample_column: str
    cell_type_column: str
    unlabelled_cells: int = 0
    averaged_columns: tuple[str, ...] = ()
    lost_columns: tuple[str, ...] = ()
    source: Path | None = None
    all_n_cells: pd.DataFrame | None = None
    removed_samples: tuple[str, ...] = ()

    @property
    def cell_types(self) -> tuple[str, ...]:
        """The names of the cell types."""
        return tuple(self.profiles[self.cell_type_column].cat.categories)

    @property
    def sample_names(self) -> tuple[str, ...]:
        """The names of the samples."""
        return tuple(self.profiles[self.sample_column].cat.categories)

    @property
    def n_cells(self) -> pd.DataFrame:
        """The number of cells, samples by cell types. A profile that `select` removed keeps its number."""
        if N_CELLS not in self.profiles:
            raise InputError(NO_CELL_NUMBERS)
        names, types = list(self.sample_names), list(self.cell_types)
        known = pd.DataFrame(0, names, types) if self.all_n_cells is None else self.all_n_cells
        table = np.array(known.reindex(index=names, columns=types, fill_value=-1), dtype=np.int64)
        rows, columns = (self.profiles[name].cat.codes for name in self._labels)
        table[rows, columns] = self.profiles[N_CELLS]
        for row, column in np.argwhere(table < 0):
            raise InputError(
                f"It is not known how many cells of the type {quoted(types[column])} the sample "
                f"{quoted(names[row])} had, because profiles were removed and the samples or cell types were "
                "then renamed. Rename them first, or give crumblr a table of the numbers of cells"
            )
        return pd.DataFrame(table, index=names, columns=types)

    @property
    def _known_n_cells(self) -> pd.DataFrame | None:
        return self.n_cells if self.all_n_cells is None and N_CELLS in self.profiles else self.all_n_cells

    @property
    def _labels(self) -> list[str]:
        return [self.sample_column, self.cell_type_column]

    def rows(self, cell_type: str | int) -> slice:
        """Where one cell type is in `counts` and `profiles`. Cluster 3 may be given as 3 or "3".

        Args:
            cell_type: Its name.

        Returns:
            The slice of its profiles.

        >>> import cytepool
        >>> from cytepool.cube.simulation import simulate_cells
        >>> cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
        >>> cube.rows("type1").start
        0
        """
        labels, cell_type = self.profiles[self.cell_type_column].cat, level_label(cell_type)
        if cell_type not in labels.categories:
            raise InputError(
                f"The cube has no cell type {quoted(cell_type)}.{suggestion(cell_type, self.cell_types)} "
                f"It has {listing(self.cell_types, 20)}"
            )
        code = labels.categories.get_loc(cell_type)
        return slice(*np.searchsorted(labels.codes, [code, code + 1]).tolist())

    def __getitem__(self, cell_type: str | int) -> pd.DataFrame:
        rows = self.rows(cell_type)
        samples = list(self.profiles[self.sample_column].iloc[rows])
        return pd.DataFrame(self.counts[rows].T, index=self.features.index, columns=samples, copy=True)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cell_types)

    def select(self, keep: Flags | pd.Series | None = None, *, cell_types: Any = None) -> Self:
        """A smaller cube, with only some of the profiles.

        Args:
            keep: A flag for each row of `profiles`, such as `cube.profiles["n_cells"] >= 10`.
            cell_types: The cell type to keep, or a list of them.

        Returns:
            The smaller cube. Its `n_cells`, and so `crumblr`, still count the cells of the removed profiles.

        >>> import cytepool
        >>> from cytepool.cube.simulation import simulate_cells
        >>> cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
        >>> cube.select(cube.profiles["n_cells"] >= 10, cell_types=["type1", "type3"]).cell_types
        ('type1', 'type3')
        """
        chosen = np.full(len(self.profiles), cell_types is None)
        names = cell_types if pd.api.types.is_list_like(cell_types) else [cell_types]
        for name in () if cell_types is None else names:
            chosen[self.rows(name)] = True
        if keep is not None:
            flags = np.asarray(keep.reindex(self.profiles.index) if isinstance(keep, pd.Series) else keep)
            if flags.dtype != bool or flags.shape != chosen.shape:
                raise InputError(f"keep must be True or False for each of the {len(chosen)} rows of profiles")
            chosen &= flags
        if not chosen.any():
            raise InputError("The selection leaves no profile. Check keep and cell_types")
        profiles = without_unused_words(self.profiles.loc[chosen], self.profiles)
        for name in self._labels:
            profiles[name] = profiles[name].cat.remove_unused_categories()
        cube = replace(self, counts=self.counts[chosen], profiles=profiles, all_n_cells=self._known_n_cells)
        removed = pd.Index(self.sample_names).difference(cube.sample_names, sort=False)
        return replace(cube, removed_samples=(*self.removed_samples, *removed))

    def join(self, table: pd.DataFrame, on: str | None = None) -> Self:
        """The cube with the columns of a table of donors or samples added to `profiles`.

        A donor or sample without a row is an error, and so is a value that contradicts the cube's. Further
        rows are fine. The cell types and `n_cells` stay the cube's.

        Args:
            table: A row for each donor or sample, which is named in the column `on` or else in the index.
            on: The column of `profiles` to match. By default, the one whose values name the table's rows.

        Returns:
            A new cube with the same counts.

        >>> import cytepool
        >>> from cytepool.cube.simulation import simulate_cells
        >>> cube = cytepool.pseudobulk(simulate_cells(n_donors=2), sample="sample", cell_type="cell_type")
        >>> donors = pd.DataFrame({"donor": ["donor2", "donor1"], "bmi": [31, 24]})
        >>> cube.join(donors, on="donor").profiles["bmi"].tolist()[:4]
        [24, 24, 31, 31]
        """
        own = [self.sample_column, self.cell_type_column, N_CELLS]
        return replace(self, profiles=joined_profiles(self.profiles, table, on, own, self.lost_columns))

    def stack(self) -> "AnnData":
        """All profiles as the samples of one study, in which cell type can be a term of the model.

        Returns:
            A row for each profile, with the counts in `X` and `profiles` in `obs`. Any analysis takes it as
            data. Its `uns` has the cube's `n_cells`, so that `from_anndata` still counts removed profiles.

        >>> import cytepool
        >>> from cytepool.cube.simulation import simulate_cells
        >>> cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
        >>> cube.stack().shape
        (36, 200)
        """
        from anndata import AnnData

        known = self._known_n_cells
        uns = {} if known is None else {N_CELLS_RECORD: json.dumps(known.to_dict("split"))}
        return AnnData(self.counts.copy(), self.profiles.copy(), self.features.copy(), uns)

    def to_anndata(self) -> "AnnData":
        """A row for each profile, with a record in `uns` from which `from_anndata` restores the cube.

        Returns:
            The counts in `X`, `profiles` in `obs` and `features` in `var`.

        >>> import cytepool
        >>> from cytepool.cube.simulation import simulate_cells
        >>> cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
        >>> cube.to_anndata().shape == cube.counts.shape
        True
        """
        return as_anndata(vars(self), self._known_n_cells, for_file=False)

    @staticmethod
    def from_anndata(
        data: Any,
        *,
        sample: str | list[str] | None = None,
        cell_type: str | None = None,
        layer: str | None = None,
        n_cells: str | None = None,
    ) -> "Cube":
        """Make a cube of counts that are summed already, by `to_anndata`, scanpy or decoupler.

        Args:
            data: An AnnData with one row for each sample and cell type, or its path. Rows without
                cells or counts, which decoupler makes for absent pairs, are left out.
            sample: As for `pseudobulk`. A cube's own AnnData needs neither this nor `cell_type`.
            cell_type: As for `pseudobulk`.
            layer: Where the sums are. By default in X or, without an X, in scanpy's layer "sum".
            n_cells: The column with the numbers of cells, if it is not named as scanpy or decoupler name it.

        Returns:
            The cube of those profiles.

        >>> import cytepool
        >>> from cytepool.cube.simulation import simulate_cells
        >>> cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
        >>> Cube.from_anndata(cube.stack(), sample="sample", cell_type="cell_type").cell_types
        ('type1', 'type2', 'type3')
        """
        fields, present = from_profiles(data, sample, cell_type, layer, n_cells)
        cube = Cube(**fields)
        return cube if present.all() else cube.select(present)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the cube as an ordinary .h5ad file, which appears whole or not at all.

        Args:
            path: Its name must end in .h5ad. It may replace an earlier cube, but never a file of other data.

        >>> import cytepool, tempfile
        >>> from cytepool.cube.simulation import simulate_cells
        >>> cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cube.save(f"{folder}/cube.h5ad")
        ...     Cube.load(f"{folder}/cube.h5ad").cell_types
        ('type1', 'type2', 'type3')
        """
        write_h5ad(
            as_anndata(vars(self), self._known_n_cells, for_file=True),
            path,
            inputs=[self.source] if self.source else [],
        )

    @staticmethod
    def load(path: str | PathLike[str]) -> "Cube":
        """Read a cube that `save` wrote.

        Args:
            path: The .h5ad file.

        Returns:
            The cube as it was saved.

        >>> import cytepool, tempfile
        >>> from cytepool.cube.simulation import simulate_cells
        >>> cube = cytepool.pseudobulk(simulate_cells(), sample="sample", cell_type="cell_type")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cube.save(f"{folder}/cube.h5ad")
        ...     len(Cube.load(f"{folder}/cube.h5ad").cell_types)
        3
        """
        return Cube.from_anndata(path)

    def __repr__(self) -> str:
        sizes = len(self.cell_types), len(self.sample_names), len(self.features)
        lines = {
            "Profiles": f"{len(self.profiles):,}",
            "Cells": f"{self.profiles[N_CELLS].sum():,}" if N_CELLS in self.profiles else "",
            "Unlabelled": f"{self.unlabelled_cells:,} cells, left out" if self.unlabelled_cells else "",
            "Cell types": listing(self.cell_types, 20),
            "Columns": listing(self.profiles.columns, 20),
            "Averaged": listing(self.averaged_columns, 20),
            "Not kept": listing(self.lost_columns, 20),
        }
        title = "Cube of {:,} cell types, {:,} samples and {:,} genes".format(*sizes)
        return "\n".join([title, *(f"  {label:<10}  {text}" for label, text in lines.items() if text)])


def require_cube(data: Any, analysis: str) -> None:
    """Refuse any other data for an analysis that needs a cube."""
    if not isinstance(data, Cube):
        raise TypeError(
            f"{analysis} takes a Cube, which pseudobulk makes from single cells, got {type(data).__name__}. "
            f"{SUMMED_ALREADY}"
        )


@progress.bars()
def pseudobulk(
    cells: Any,
    *,
    sample: str | list[str],
    cell_type: str | None = None,
    layer: str | None = None,
    average: str | Sequence[str] = (),
    n_threads: int | None = None,
) -> Cube:
    """Sum the counts of single cells by sample and cell type, as dreamlet's aggregateToPseudoBulk does.

    The sums are exact, and every value is checked to be a count. Cells without a sample or a cell type
    are counted and left out. The sum for one sample and cell type is called a profile. A column of `obs` is
    kept if all cells of each profile have the same value. If they differ, a measurement such as the number of
    UMIs is averaged. A label that differs is not kept, even if it is coded as a number, as a treatment or a
    lane may be.

    Args:
        cells: An AnnData (in memory, backed or on Dask), or the path of an .h5ad file or a zarr store,
            which is read in blocks.
        sample: The column of `obs` that names each cell's sample, or several that do so together, such as
            `["donor", "condition"]`. Their values, and their names, are then joined by "_".
        cell_type: The column that names each cell's type. Without one, all cells have the type "all".
        layer: The layer that holds the counts, if X does not. "raw" means `.raw`. If a layer is itself named
            "raw", write "raw.X" for `.raw`.
        average: Columns to average although they look like labels, such as a flag for doublets.
        n_threads: The most threads that sum at once. By default, one for each core. With two or more, one
            further thread reads from the disk.

    Returns:
        The cube of the sums, which every analysis takes as its data.

    >>> import anndata, numpy as np, pandas as pd
    >>> labels = pd.DataFrame({"donor": list("aabb"), "type": ["B", "B", "T", None]}, index=list("1234"))
    >>> cube = pseudobulk(anndata.AnnData(np.ones((4, 3)), labels), sample="donor", cell_type="type")
    >>> cube.counts.tolist(), cube.unlabelled_cells
    ([[2, 2, 2], [1, 1, 1]], 1)
    """
    names: list[Any] = list(average) if pd.api.types.is_list_like(average) else [average]
    return Cube(**from_cells(cells, sample, cell_type, layer, names, thread_count(n_threads)))
