"""Write an AnnData without changing what a formula makes of its columns."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytepool.errors import InputError, listing
from cytepool.files.saving import AnyPath, Content, write_files
from cytepool.storage.h5ad_tables import storable

if TYPE_CHECKING:
    from anndata import AnnData


def write_h5ad(data: "AnnData", path: AnyPath, *, inputs: Iterable[AnyPath] = ()) -> None:
    """Write an .h5ad file by `write_files`.

    AnnData's own writer turns text into categories, in an order that is not R's, and crashes on a full disk.

    Args:
        data: What to write. Dates become numbers of days, and other values that the format lacks text.
        path: Its name must end in .h5ad.
        inputs: Files that must not be replaced.

    >>> import anndata, tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_h5ad(anndata.AnnData(obs={"sex": ["f", "M"]}), path := Path(folder, "study.h5ad"))
    ...     anndata.read_h5ad(path).obs["sex"].tolist()
    ['f', 'M']
    """
    if Path(path).suffix != ".h5ad":
        raise InputError(f"The file's name must end in .h5ad, got '{path}'")
    if nested := [name for name in (*data.obs, *data.var) if "/" in str(name)]:
        raise InputError(f"An .h5ad file cannot hold a column with '/' in its name: rename {listing(nested)}")
    write_files({Path(path): h5ad_content(data)}, inputs=inputs)


def h5ad_content(data: "AnnData") -> Content:
    """What `write_h5ad` puts in the file, for `write_files` to write among other files."""
    import h5py
    from anndata import AnnData
    from anndata.io import write_elem

    parts: dict[str, Any] = {
        name: dict(getattr(data, name)) for name in ("obsm", "varm", "obsp", "varp", "layers")
    }
    parts["layers"].pop(None, None)
    stored = AnnData(data.X, storable(data.obs), storable(data.var), data.uns, raw=data.raw, **parts)
    image = io.BytesIO()  # HDF5 does not survive a write that fails, so it never sees the disk.
    with h5py.File(image, "w") as file:
        write_elem(file, "/", stored)
    return lambda stream: stream.write(image.getbuffer())
