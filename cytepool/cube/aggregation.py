"""Make a cube from single cells."""

from collections.abc import Sequence
from typing import Any

from cytepool import progress
from cytepool.cube.cubes import Cube
from cytepool.cube.profiles import from_cells
from cytepool.runtime.threads import thread_count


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
    are counted and left out. A column of `obs` is kept if it is constant within each profile. Otherwise
    a measurement, such as a cell's number of UMIs, is averaged, and a label is not kept, even if it is coded
    as a number, as a treatment or a lane may be.

    Args:
        cells: An AnnData (in memory, backed or on Dask), or the path of an .h5ad file or a zarr store,
            which is read in blocks.
        sample: The column of `obs` that names each cell's sample, or several that do so together, such as
            `["donor", "condition"]`. Their values, and their names, are then joined by "_".
        cell_type: The column that names each cell's type. Without one, all cells have the type "all".
        layer: The layer that holds the counts, if X does not. "raw" is `.raw`, which is "raw.X" if a layer
            has that name.
        average: Columns to average although they look like labels, such as a flag for doublets.
        n_threads: The most threads that add at once. By default, one for each core. If that is more than
            one, another reads ahead from disk.

    >>> import anndata, numpy as np, pandas as pd
    >>> labels = pd.DataFrame({"donor": list("aabb"), "type": ["B", "B", "T", None]}, index=list("1234"))
    >>> cube = pseudobulk(anndata.AnnData(np.ones((4, 3)), labels), sample="donor", cell_type="type")
    >>> cube.counts.tolist(), cube.unlabelled_cells
    ([[2, 2, 2], [1, 1, 1]], 1)
    """
    average = [average] if isinstance(average, str) else list(average)
    return Cube(**from_cells(cells, sample, cell_type, layer, average, thread_count(n_threads)))
