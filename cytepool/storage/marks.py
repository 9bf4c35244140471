"""The marks by which cytepool knows its own files, so that it replaces no others."""

from contextlib import suppress
from pathlib import Path

CUBE_RECORD, RESULT_RECORD, STACK_RECORD = "cytepool_cube", "cytepool_result", "cytepool_stack"
"""The keys in `uns` of a saved cube, a saved result, and a cube's profiles saved as one study."""

SIGNATURE = "Written by cytepool"
"""A plot's field Software, and the comment of a workbook's archive, which a spreadsheet drops on saving."""

_RECORDS = {"result": RESULT_RECORD, "cube": CUBE_RECORD, "stacked cube": STACK_RECORD}
_MARKS = {
    "report": (b"<!DOCTYPE html>", b"img-src data:; style-src 'unsafe-inline'; script-src 'sha256-"),
    "plot": (b"\x89PNG", SIGNATURE.encode()),
    "workbook": (b"PK", SIGNATURE.encode()),
}
"""What each kind of file starts with, and its mark."""
_END = 1_000
"""A mark lies within this many bytes of the start or the end of its file."""


def written_as(path: Path) -> str | None:
    """What cytepool wrote a file as, such as "cube" or "report". None for any other file, and for text."""
    with suppress(OSError):
        with path.open("rb") as file:
            start = file.read(_END).lstrip()
            file.seek(max(0, path.stat().st_size - _END))
            ends = start + file.read()
        for kind, (first, mark) in _MARKS.items():
            if start.startswith(first):
                return kind if mark in ends else None
        if not start.startswith(b"\x89HDF"):
            return None
        import h5py

        with h5py.File(path, "r") as store:
            return next((kind for kind, key in _RECORDS.items() if f"uns/{key}" in store), None)
    return None
