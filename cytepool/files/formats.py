"""What the name of a file says about its format."""

import bz2
import gzip
import lzma
from pathlib import Path
from typing import Any

COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
WORKBOOKS = (".xlsx", ".xlsm")
R_SUFFIXES = (".rds", ".rda", ".rdata")

FOREIGN = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "save it as .xlsx or CSV"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z", ".zst"], "unpack it first"),
    **dict.fromkeys(
        [".parquet", ".feather", ".json", ".html", ".pkl"], "read it with pandas, and pass the DataFrame"
    ),
    **dict.fromkeys([".mtx", ".h5", ".loom", ".gctx"], "convert it to .h5ad"),
}
"""Formats that are neither read nor written, and the way on from each."""


def table_suffix(path: Path) -> str:
    """The suffix in lower case, after taking off that of a compression."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()
