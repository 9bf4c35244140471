"""Read named sets of features from a GMT file or a table."""

import csv
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from cytepool.errors import InputError, listing, quoted
from cytepool.files.readers import reading
from cytepool.files.records import WORKBOOKS, read_records, text_lines
from cytepool.files.text_tables import find_table

_HEADINGS = (
    ("gsname", "geneset", "set", "setname", "pathway", "term", "source", "signature"),
    ("genesymbol", "gene", "genes", "symbol", "feature", "features", "target", "geneid"),
    ("weight", "mor"),
)
_NO_GENE = re.compile(r"|na|https?://.*", re.IGNORECASE)
_GMT_ADVICE = "If each line is a whole set, save it with tabs between the cells, and name the file .gmt"


class GmtSets(dict[str, list[str]]):
    """The sets of GMT files, with each file's descriptions. Those that lose no gene are empty."""

    descriptions: tuple[list[str], ...] = ()

    def require_descriptions(self, genes: Container[str]) -> None:
        """Refuse a file in which most descriptions are among `genes`: each set would lose that member."""
        for texts in self.descriptions:
            if 2 * len(lost := [text for text in texts if text and text in genes]) > len(texts):
                raise InputError(
                    f"The second cell of a GMT file's line is the set's description, but here it is a gene: "
                    f"{listing(lost, 3)}. Put a description, such as na, after each set's name. If each set "
                    "is a column, transpose the file first"
                )


def read_gene_sets(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets from a GMT file, or from a table of sets and genes.

    A GMT file has a line for each set: its name, a description and its genes, between tabs. It is known by
    the suffix .gmt, or by descriptions that are all empty, "na" or links. If two of its sets have one name,
    the second becomes "name (2)".

    A table, as text or .xlsx, has a set and then a gene in each row, and needs no header. Under `set` and
    `gene`, `gs_name` and `gene_symbol`, or `source` and `target`, the two columns may come in any order and
    among others.

    Args:
        path: The file. Text may be compressed.

    Returns:
        Each set's genes, by the set's name.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := Path(folder, "sets.gmt")).write_text("Interferon\\tna\\tISG15\\tMX1\\n")
    ...     read_gene_sets(path)
    {'Interferon': ['ISG15', 'MX1']}
    """
    with reading(path) as file:
        is_text = file.suffix.lower() not in WORKBOOKS
        sets = _gmt_sets(file) if is_text and _is_gmt(file) else _table_sets(file)
        if not any(sets.values()):
            raise InputError("it holds no set with a gene")
    return sets


def _plain(name: str) -> str:
    """A set's name with ordinary single spaces, so that names that look alike are one."""
    return " ".join(name.split())


def _distinct(cells: Iterable[str]) -> list[str]:
    return list(filter(None, dict.fromkeys(map(str.strip, cells))))


def _tab_separated(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line. Spreadsheets quote a name with a comma."""
    for number, line in enumerate(text_lines(path), 1):
        if line.strip() and not line.startswith("#"):
            cells = next(csv.reader([unicodedata.normalize("NFC", line)], delimiter="\t"))
            yield number, list(map(str.strip, cells))


def _is_gmt(path: Path) -> bool:
    """Whether there is a line for each set. A table has a header, or repeats the sets' names."""
    lines = list(dict.fromkeys(tuple(cells) for _, cells in islice(_tab_separated(path), 100)))
    has_header = bool(lines) and None not in _headed_columns(lines[0])[:2]
    if has_header or len(lines) > 2 * len({cells[0] for cells in lines}):
        return False
    has_descriptions = all(len(cells) > 2 and _NO_GENE.fullmatch(cells[1]) for cells in lines)
    return has_descriptions or ".gmt" in map(str.lower, path.suffixes)


def _gmt_sets(path: Path) -> GmtSets:
    sets, copies, descriptions = GmtSets(), Counter[str](), []
    for number, (name, *rest) in _tab_separated(path):
        if not (name and rest) or "\t" in name + "".join(rest):
            raise InputError(
                f"line {number} is not a set's name, a description and genes, with tabs between them and "
                f"every quote closed: {listing([name, *rest], 3)}"
            )
        if _NO_GENE.fullmatch(name) and all(map(_NO_GENE.fullmatch, rest)):
            raise InputError(f"line {number} holds only descriptions, so each set is a column. Transpose it")
        key, members = _plain(name), _distinct(rest[1:])
        while set(sets.setdefault(key, members)) != set(members):
            copies[name] += 1
            key = f"{_plain(name)} ({copies[name] + 1})"
        descriptions.append("" if rest[0] in (name, *members) else rest[0])
    sets.descriptions = (descriptions,)
    return sets


def _headed_columns(header: Iterable[str]) -> list[int | None]:
    """The positions of the sets, the genes and the weights, as far as the headings name them."""
    keys = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in header]
    return [next((keys.index(name) for name in names if name in keys), None) for names in _HEADINGS]


def _table_sets(path: Path) -> dict[str, list[str]]:
    try:
        source = find_table(*read_records(path, unmerge=True), ragged=True)
    except InputError as error:
        raise InputError(f"as a table of sets and genes, {error} ({_GMT_ADVICE})") from None
    of_set, of_feature, of_weight = _headed_columns(source.header)
    rows: Iterable[tuple[int, list[str]]] = ((row.line, row.cells) for row in source.rows)
    if of_set is None or of_feature is None:
        named = [index for index, name in enumerate(source.header) if name]
        if len(named) != 2:
            raise InputError(
                f"a table of sets needs two columns, or two named 'set' and 'gene', and its first row has "
                f"{listing(source.header)}. {_GMT_ADVICE}"
            )
        if of_set is None and of_feature is None:  # No header, or one that makes a set of no real feature.
            rows = chain([(1, source.header)], rows)
        of_set, of_feature = named[::-1] if of_set == named[1] or of_feature == named[0] else named
    sets: dict[str, list[str]] = {}
    for line, cells in rows:
        if of_weight is not None and cells[of_weight].startswith(("-", "\u2212")):
            raise InputError(
                f"line {line} has a negative weight, and a set's genes all count alike. Make separate sets "
                "of those that go up and those that go down"
            )
        if feature := cells[of_feature]:
            if not (name := _plain(cells[of_set])):
                raise InputError(f"line {line} has the gene {quoted(feature)} but no set")
            sets.setdefault(name, []).append(feature)
    if all(len(cells) == 1 for cells in sets.values()):  # A row for each set, whose cell lists the features.
        sets = {name: re.split(r"[,;|/\s]", cell) for name, (cell,) in sets.items()}
    if len(sets) > 2 and all(len(cells) == 1 for cells in sets.values()):
        raise InputError(
            f"as a table of sets and genes, it has only sets of one gene: {listing(sets, 3)}. Give each "
            "row one set and one gene, under the headings 'set' and 'gene'"
        )
    return {name: _distinct(cells) for name, cells in sets.items()}
