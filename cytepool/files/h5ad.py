"""Write an AnnData without changing a column."""

import io
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytepool.errors import InputError, listing
from cytepool.files.saving import AnyPath, Content, require_writable, write_files
from cytepool.formula import sorted_levels

if TYPE_CHECKING:
    from anndata import AnnData

_RESERVED = "_index"
"""The format's own name for the index. A column of this name is stored with an underscore after it."""


def write_h5ad(data: "AnnData", path: AnyPath, *, inputs: Iterable[AnyPath] = ()) -> None:
    """Write an .h5ad file by `write_files`.

    AnnData's own writer turns text into categories, in an order that is not R's, and crashes on a full disk.

    >>> import anndata, tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_h5ad(anndata.AnnData(obs={"sex": ["f", "M"]}), path := Path(folder, "study.h5ad"))
    ...     anndata.read_h5ad(path).obs["sex"].tolist()
    ['f', 'M']
    """
    if Path(path).suffix != ".h5ad":
        raise InputError(f"This is saved as .h5ad, so its name must end in that, got '{path}'")
    require_writable(path, inputs)
    write_files({Path(path): h5ad_content(data)})


def h5ad_content(data: "AnnData") -> Content:
    """What `write_h5ad` puts in the file, for `write_files` to write among other files."""
    import h5py
    from anndata import AnnData
    from anndata.io import write_elem

    parts: dict[str, Any] = {
        name: dict(getattr(data, name)) for name in ("obsm", "varm", "obsp", "varp", "layers")
    }
    parts["layers"].pop(None, None)
    stored = AnnData(data.X, _storable(data.obs), _storable(data.var), data.uns, raw=data.raw, **parts)
    image = io.BytesIO()  # HDF5 does not survive a write that fails, so it never sees the disk.
    with h5py.File(image, "w") as file:
        write_elem(file, "/", stored)
    return lambda stream: stream.write(image.getbuffer())


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table in the types that every release of anndata writes and reads."""
    if nested := [name for name in table.columns if "/" in str(name)]:
        raise InputError(f"An .h5ad file cannot hold a column with '/' in its name: rename {listing(nested)}")
    columns = {str(name): _storable_column(column) for name, column in table.items()}
    if _RESERVED in columns:
        spare = next(name for size in count(1) if (name := _RESERVED + "_" * size) not in columns)
        columns = {spare if name == _RESERVED else name: column for name, column in columns.items()}
    index = table.index.astype(object)
    if index.name in columns:
        index = index.rename(None)
    return pd.DataFrame(columns, index=table.index).set_axis(index)


def _storable_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "mM":  # The format has no dates. Formulas read them as days, so store those.
        elapsed = column if column.dtype.kind == "m" else column.dt.tz_localize(None) - pd.Timestamp(0)
        return elapsed / pd.Timedelta(days=1)
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        column = column.convert_dtypes()
    if column.dtype.kind in "biuf":
        return column.astype(float) if isinstance(column.dtype, pd.Float64Dtype | pd.Float32Dtype) else column
    if not isinstance(column.dtype, pd.CategoricalDtype):
        text = column.map(str, na_action="ignore").astype(object)
        if text.notna().all():
            return text
        column = text.astype(pd.CategoricalDtype(sorted_levels(text)))
    levels = column.cat.categories
    if levels.dtype.kind in "biuf":
        return column
    return column.cat.rename_categories(pd.Index(levels.astype(str), dtype=object))
