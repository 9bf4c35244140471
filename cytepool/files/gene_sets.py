"""Read named sets of features from a GMT file or a table."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from cytepool.errors import InputError, listing, quoted
from cytepool.files.grids import find_grid
from cytepool.files.readers import reading
from cytepool.files.records import read_records, text_lines

_SET_HEADERS = ("gsname", "geneset", "set", "setname", "pathway", "term", "source", "signature")
_FEATURE_HEADERS = ("genesymbol", "gene", "genes", "symbol", "feature", "features", "target", "geneid")
_WEIGHT_HEADERS = ("weight", "mor")


def read_gene_sets(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets, as a dict from each set's name to its features.

    A file named .gmt has a line for each set: its name, a description and its features, between tabs. Any
    other file is a table, as text or .xlsx, with a set and then a feature in each row. It needs no header.
    Under `set` and `gene`, `gs_name` and `gene_symbol`, or `source` and `target`, the two columns may come in
    any order and among others. Text may be compressed.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "sets.gmt")).write_text("Interferon\\tna\\tISG15\\tMX1\\n")
    ...     read_gene_sets(path)
    {'Interferon': ['ISG15', 'MX1']}
    """
    with reading(path) as file:
        sets = _gmt_sets(file) if ".gmt" in map(str.lower, file.suffixes) else _table_sets(file)
        if not any(sets.values()):
            raise InputError("it holds no set with a feature")
    return sets


def _plain(name: str) -> str:
    """A set's name with ordinary single spaces, so that names that look alike are one."""
    return " ".join(name.split())


def _distinct(cells: Iterable[str]) -> list[str]:
    return list(filter(None, dict.fromkeys(map(str.strip, cells))))


def _gmt_sets(path: Path) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(text_lines(path), 1):
        if not line.strip() or line.startswith("#"):
            continue
        # Spreadsheets quote a name with a comma.
        name, *rest = next(csv.reader([unicodedata.normalize("NFC", line)], delimiter="\t"))
        name, members = name.strip(), _distinct(rest[1:])
        if not (name and rest) or "\t" in name + "".join(rest):
            raise InputError(
                f"line {number} is not a set's name, a description and features, with tabs between them "
                f"and every quote closed: {quoted(line.strip())}"
            )
        if set(sets.setdefault(_plain(name), members)) != set(members):
            raise InputError(f"line {number} gives other features to the set {quoted(name)}. Rename one")
    return sets


def _table_sets(path: Path) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    for line, name, feature in _pairs(path):
        if not name:
            raise InputError(f"line {line} has the feature {quoted(feature)} but no set")
        sets.setdefault(name, []).append(feature)
    if all(len(cells) == 1 for cells in sets.values()):  # A row for each set, whose cell lists the features.
        sets = {name: re.split(r"[,;|/\s]", cell) for name, (cell,) in sets.items()}
    return {name: _distinct(cells) for name, cells in sets.items()}


def _pairs(path: Path) -> Iterator[tuple[int, str, str]]:
    """The line, the set and the feature of each row."""
    grid = find_grid(*read_records(path, unmerge=True), ragged=True)
    keys = [re.sub(r"[^a-z]", "", name.lower()) for name in grid.header]
    of_set, of_feature, of_weight = (
        next((keys.index(name) for name in names if name in keys), None)
        for names in (_SET_HEADERS, _FEATURE_HEADERS, _WEIGHT_HEADERS)
    )
    rows: Iterable[tuple[int, list[str]]] = ((row.line, row.cells) for row in grid.rows)
    if of_set is None or of_feature is None:
        named = [index for index, name in enumerate(grid.header) if name]
        if len(named) != 2:
            raise InputError(
                f"a table of sets needs two columns, or two named 'set' and 'gene', and its first row has "
                f"{listing(grid.header)}. If each line is a whole set, name the file .gmt"
            )
        if of_set is None and of_feature is None:  # No header, or one that makes a set of no real feature.
            rows = chain([(1, grid.header)], rows)
        of_set, of_feature = named[::-1] if of_set == named[1] or of_feature == named[0] else named
    for line, cells in rows:
        if of_weight is not None and cells[of_weight].startswith(("-", "\u2212")):
            raise InputError(
                f"line {line} has a negative weight, and a set's features all count alike. Make separate "
                "sets of those that go up and those that go down"
            )
        if feature := cells[of_feature]:
            yield line, _plain(cells[of_set]), feature
