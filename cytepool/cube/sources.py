"""Cells from an AnnData, an .h5ad file or a zarr store, behind one interface that reads only on demand."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.files.expression import refuse_repeats
from cytepool.storage.marks import CUBE_RECORD

N_CELLS_RECORD = "cytepool_n_cells"
"""The key in `uns` under which a stack has its cube's numbers of cells, as JSON."""

SUMMED_ALREADY = (
    "If you have a table of sums, put it in an AnnData with a row for each sample and cell type, and give "
    "that to Cube.from_anndata"
)


@dataclass(frozen=True)
class Compressed:
    """A sparse matrix by rows or by columns. Its arrays may be in memory or on disk."""

    by_rows: bool
    shape: tuple[int, int]
    indptr: Any
    indices: Any
    data: Any


@dataclass(frozen=True)
class Layer:
    """One matrix of cells by features, and the annotation of its features."""

    stored: Callable[[], Any]
    features: Callable[[], pd.DataFrame]

    def matrix(self) -> Any:
        return as_matrix(self.stored())


@dataclass(frozen=True)
class Cells:
    """The columns of `obs`, the matrices as `layer=` names them, cytepool's records, and the file."""

    columns: Mapping[str, Callable[[], Any]]
    layers: Mapping[str | None, Layer]
    record: Mapping[str, Any] | None
    n_cells_record: str | None
    path: Path | None

    def column(self, name: str) -> pd.Series:
        """One column of `obs`, without the names of the cells."""
        if not isinstance(name, str):
            raise TypeError(f"A column of obs must be named by text, got {type(name).__name__}")
        if name not in self.columns:
            raise InputError(
                f"obs has no column {quoted(name)}.{suggestion(name, self.columns)} "
                f"Its columns are {listing(self.columns, 20)}"
            )
        return pd.Series(self.columns[name](), name=name, copy=False).reset_index(drop=True)

    def layer(self, name: str | None) -> Layer:
        """One matrix: X for None."""
        if name not in self.layers:
            others = ", ".join(map(layer_title, self.layers)) or "no matrix at all"
            raise InputError(f"The data have no {layer_title(name)}. They have {others}")
        return self.layers[name]


def layer_title(name: str | None) -> str:
    """How messages name a matrix."""
    return "X" if name is None else f"layer {quoted(name)}"


def as_matrix(matrix: Any) -> Any:
    """A sparse matrix as `Compressed`. A dense one stays whatever kind of array it is."""
    from anndata.abc import CSCDataset, CSRDataset
    from scipy import sparse

    if isinstance(matrix, CSRDataset | CSCDataset):
        arrays = (matrix.group[name] for name in ("indptr", "indices", "data"))
        return Compressed(matrix.format == "csr", matrix.shape, *arrays)
    if sparse.issparse(matrix):
        matrix = matrix if matrix.format == "csc" else matrix.tocsr()
        return Compressed(matrix.format == "csr", matrix.shape, matrix.indptr, matrix.indices, matrix.data)
    return matrix


@contextmanager
def open_cells(source: Any) -> Iterator[Cells]:
    """The cells of an AnnData or a path, for the length of the block."""
    import anndata

    if isinstance(source, anndata.AnnData):
        yield _from_anndata(source)
    elif isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        with _open_store(path) as root:
            yield _from_store(root, path)
    else:
        raise TypeError(
            f"Expected an AnnData or the path of one, got {type(source).__name__}. {SUMMED_ALREADY}"
        )


@contextmanager
def _open_store(path: Path) -> Iterator[Any]:
    import h5py
    import zarr

    if not path.exists():
        raise InputError(f"There is no file '{path}'")
    try:
        # Each chunk is read once, so a cache of chunks would only add a copy.
        root = zarr.open_group(str(path), mode="r") if path.is_dir() else h5py.File(path, "r", rdcc_nbytes=0)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read '{path}' as an .h5ad file or a zarr store: {error}") from None
    try:
        yield root
    finally:
        if isinstance(root, h5py.File):
            root.close()


def _raw_name(layers: Mapping[str | None, Layer]) -> str:
    return "raw.X" if "raw" in layers else "raw"


def _in_memory(table: Any) -> pd.DataFrame:
    """A lazy AnnData's tables are still on disk."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def layers_of(data: Any) -> dict[str | None, Layer]:
    """The matrices of an AnnData, as `layer=` names them."""

    def layer(matrix: Any, features: Any) -> Layer:
        return Layer(lambda: matrix, partial(_in_memory, features))

    layers = {name: layer(X, data.var) for name, X in {None: data.X, **data.layers}.items() if X is not None}
    if (raw := data.raw) is not None:
        layers[_raw_name(layers)] = Layer(lambda: raw.X, partial(_in_memory, raw.var))
    return layers


def _from_anndata(data: Any) -> Cells:
    record, n_cells = map(data.uns.get, (CUBE_RECORD, N_CELLS_RECORD))
    return Cells(_columns(_in_memory(data.obs)), layers_of(data), record, n_cells, data.filename)


def _columns(table: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    return {str(name): partial(table.get, name) for name in table.columns}


def _from_store(root: Any, path: Path) -> Cells:
    from anndata.io import read_elem, sparse_dataset

    def layer(matrix: Any, features: Any) -> Layer:
        is_dense = hasattr(matrix, "dtype")
        return Layer(lambda: matrix if is_dense else sparse_dataset(matrix), partial(read_elem, features))

    if "obs" not in root or root["obs"].attrs.get("encoding-type") != "dataframe":
        raise InputError(
            f"'{path}' is not an AnnData, or is one from before anndata 0.7. If anndata.read_h5ad reads it, "
            "pass its result instead"
        )
    layers: dict[str | None, Layer] = {}
    if "X" in root and root["X"].attrs.get("encoding-type") != "null":
        layers[None] = layer(root["X"], root["var"])
    layers |= {name: layer(root["layers"][name], root["var"]) for name in sorted(root.get("layers", ()))}
    if "raw" in root and not hasattr(root["raw"], "dtype") and "X" in root["raw"]:
        layers[_raw_name(layers)] = layer(root["raw/X"], root["raw/var"])
    obs = root["obs"]
    if "__categories" in obs:  # anndata 0.7 kept the categories apart from their columns.
        columns = _columns(read_elem(obs))
    else:
        columns = {name: partial(read_elem, obs[name]) for name in obs.attrs["column-order"]}
    uns = root.get("uns", ())
    records: Any = [read_elem(uns[key]) if key in uns else None for key in (CUBE_RECORD, N_CELLS_RECORD)]
    return Cells(columns, layers, records[0], records[1], path)


def refuse_repeated_names(features: pd.DataFrame) -> None:
    """Refuse an AnnData's `var` if most of its names are repeats."""
    try:
        refuse_repeats(features, is_wide=True)
    except InputError as error:
        raise InputError(f"{error}. In an AnnData, set var_names or call var_names_make_unique") from None
