"""Layouts other than a plain table: GEO's and GCT files, which are read, and those that are only named."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from cytepool.errors import InputError, quoted
from cytepool.files.matching import find_samples
from cytepool.files.records import BREAK, Record
from cytepool.files.text_tables import TextTable, find_table

_GEO_FIELDS = re.compile(r"!Sample_(title|source_name_ch\d|platform_id|characteristics_ch\d)")
_GCT_MISSING = re.compile(r"na|-666(?:\.0*)?")
_EXPORTS = {
    r"LFQ intensity .*|Potential contaminant|.* MaxLFQ Intensity|Abundances?( \(\w+\))?: F\d.*|Precursor\.Id"
    r"|Protein\.Group|R\.FileName|.*PG\.Quantity|\^HEADER": "a proteomics export. Drop any decoys and "
    "contaminants, keep one intensity for each protein and sample, make zeros missing, and take log2",
    r"Olink ?ID|NPX data": "Olink's export. Keep the NPX values alone, which are log2 already, without the "
    "LOD rows. If it has a row for each value, pivot it",
    r"NumReads|est_counts|expected_count|<Code_Summary>": "one sample's counts. Join those of all samples",
}


def refuse_export(rows: Sequence[Iterable[object]], samples: pd.DataFrame | None) -> None:
    """Refuse a table whose first rows show that it is a program's report, unless one names the samples."""
    text = "\n".join(str(cell) for row in rows for cell in row)
    names = () if samples is None else samples.index
    for pattern, advice in _EXPORTS.items():
        found = re.search(f"^(?:{pattern})$", text, re.MULTILINE)
        if found and all((find_samples(row, names) >= 0).sum() < 2 for row in rows):
            raise InputError(f"This is no plain table. Judging by {quoted(found[0])}, it is {advice}")


def data_parts(records: list[Record], separator: str) -> tuple[TextTable, range, TextTable | None]:
    """A file's measurements, the columns that it declares to be annotation, and its own table of samples."""
    if parts := _gct_parts(records, separator):
        return parts
    samples, table = _geo_samples(records), find_table(records, separator, ragged=False)
    if samples is not None and not table.rows:
        raise InputError("this series matrix has no values. GEO keeps counts in its supplementary files")
    return table, range(0), samples


def sample_cells(records: list[Record], separator: str, row_names: bool | None) -> TextTable:
    """The sample table that a file is, or holds."""
    if (parts := _gct_parts(records, separator)) is None:
        return _geo_samples(records) or find_table(records, separator, ragged=True, row_names=row_names)
    if (samples := parts[-1]) is None:
        raise InputError("this GCT file does not describe its samples")
    return samples


def _described(names: list[str], fields: dict[str, list[str]], line: int) -> TextTable:
    rows = [Record(line, BREAK.join(cells)) for cells in zip(names, *fields.values(), strict=True)]
    return TextTable(["sample", *fields], rows, "\t", [])


def _geo_samples(records: list[Record]) -> TextTable | None:
    """A characteristic goes by its own name, since GEO puts it in different lines for different samples."""
    lines = [record.cells for record in records if record.text.startswith("!Sample_")]
    names = next((cells for key, *cells in lines if key == "!Sample_geo_accession"), [])
    fields: dict[str, list[str]] = {}
    for key, *cells in lines:
        if not (field := _GEO_FIELDS.fullmatch(key)):
            continue
        for sample, cell in enumerate(cells[: len(names)]):
            name, colon, value = cell.partition(":")
            if not (colon and "characteristics" in key):
                name, value = field[1], cell
            elif not key.endswith("ch1"):
                name += key[-4:]
            if value := value.strip():
                column = fields.setdefault(name.strip(), [""] * len(names))
                column[sample] += "; " * bool(column[sample]) + value
    return _described(names, fields, records[0].line) if names else None


def _gct_parts(records: list[Record], separator: str) -> tuple[TextTable, range, TextTable | None] | None:
    if len(records) < 3 or records[0].cells[0] not in ("#1.2", "#1.3"):
        return None
    sizes = " ".join(records[1].cells).split()
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)):
        raise InputError("the second line of a GCT file must give its numbers of rows and columns")
    n_rows, n_samples, n_described, n_fields = [*map(int, sizes), 1, 0][:4]
    header, *fields = (record.cells for record in records[2 : 3 + n_fields])
    table = find_table([records[2], *records[3 + n_fields :]], separator, ragged=False)
    found = len(table.rows), len(table.header) - 1 - n_described
    if found != (n_rows, n_samples):
        raise InputError(
            f"its second line announces {n_rows} genes and {n_samples} samples, but it has {found[0]} and "
            f"{found[1]}. Is the file cut short? If it was edited, correct that line"
        )
    part = slice(1 + n_described, 1 + n_described + n_samples)
    columns = {row[0]: ["" if _GCT_MISSING.fullmatch(cell) else cell for cell in row[part]] for row in fields}
    samples = _described(header[part], columns, records[2].line) if fields else None
    return table, range(1, part.start), samples
