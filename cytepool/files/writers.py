"""Write files whole or not at all, and tables that are safe to open in a spreadsheet."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from cytepool.errors import InputError
from cytepool.formula import level_label
from cytepool.formula.spelling import is_number

_CELLS_PER_BLOCK = 200_000
_FORMULA_START = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'["\t\n\r]')
_NEEDS_CARE = re.compile(f"^(?:{_FORMULA_START.pattern})|{_NEEDS_QUOTES.pattern}")


@contextmanager
def atomic_path(
    path: str | os.PathLike[str], *, inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Give a temporary path with the same suffix, which replaces `path` if the block ends without error.

    Missing folders are made. A `path` that is one of `inputs`, under any name, is refused.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_path(Path(folder, "note.txt")) as temporary:
    ...         _ = temporary.write_text("whole")
    ...     os.listdir(folder)
    ['note.txt']
    """
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".partial-{secrets.token_hex(8)}{target.suffix}"
    try:
        _require_replaceable(target, map(Path, inputs))
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _require_replaceable(target: Path, inputs: Iterable[Path]) -> None:
    if not target.exists():
        return
    if not target.is_file():
        raise InputError(f"Cannot write {target}: it exists and is not an ordinary file")
    for source in inputs:
        if source.exists() and (source.samefile(target) or target.is_relative_to(source.resolve())):
            raise InputError(f"Writing {target} would replace the input {source}. Choose another place")


def write_table(
    frame: pd.DataFrame,
    destination: str | os.PathLike[str] | TextIO,
    *,
    inputs: Iterable[str | os.PathLike[str]] = (),
) -> None:
    """Write tab-separated values to a stream, or to a path by `atomic_path`.

    Numbers keep every digit, and missing values are NA. The index comes first, unless it only numbers
    the rows. Text that a spreadsheet would run as a formula gets an apostrophe in front.

    >>> import io
    >>> stream = io.StringIO()
    >>> write_table(pd.DataFrame({"t": [-1.5]}, index=pd.Index(["=A1"], name="gene")), stream)
    >>> stream.getvalue().split()
    ['gene', 't', "'=A1", '-1.5']
    """
    if isinstance(destination, str | os.PathLike):
        with (
            atomic_path(destination, inputs=inputs) as path,
            path.open("w", encoding="utf-8", newline="") as file,
        ):
            write_table(frame, file)
        return
    is_numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    levels = range(0 if is_numbered else frame.index.nlevels)
    names = ["" if frame.index.names[level] is None else frame.index.names[level] for level in levels]
    destination.write("\t".join(_safe(str(name)) for name in [*names, *frame.columns]) + "\n")
    step = max(1, _CELLS_PER_BLOCK // max(1, frame.shape[1]))
    for start in range(0, len(frame), step):
        block = frame.iloc[start : start + step]
        columns = [_cells(block.index.get_level_values(level)) for level in levels]
        columns += _column_cells(block)
        destination.write("".join(["\t".join(cells) + "\n" for cells in zip(*columns, strict=True)]))


def _column_cells(block: pd.DataFrame) -> list[list[str]]:
    if all(dtype == np.float64 for dtype in block.dtypes):  # A wide matrix is slow to take apart.
        cells = _cells(pd.Series(block.to_numpy().ravel(order="F")))
        return [cells[start : start + len(block)] for start in range(0, len(cells), len(block))]
    return [_cells(column) for _, column in block.items()]


def _cells(column: pd.Series | pd.Index) -> list[str]:
    values = column.tolist()
    if column.dtype.kind in "iuf":
        cells = list(map(repr, values))
    else:
        labels = (value if type(value) is str else level_label(value) for value in values)
        cells = [_safe(label) if _NEEDS_CARE.search(label) else label for label in labels]
    for position in np.flatnonzero(pd.isna(column)):
        cells[position] = "NA"
    return cells


def unguarded(text: str) -> str:
    """`text` without the apostrophe that `write_table` put in front of it."""
    return text[1:] if text.startswith("'") and _looks_like_formula(text[1:]) else text


def _looks_like_formula(text: str) -> bool:
    return bool(_FORMULA_START.match(text)) and text not in ("+", "-") and not is_number(text)


def _safe(text: str) -> str:
    if _looks_like_formula(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
