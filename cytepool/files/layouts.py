"""Layouts other than a plain table: GEO's and GCT files, which are read, and those that are only named."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from cytepool.errors import InputError
from cytepool.files.grids import Grid, find_grid
from cytepool.files.records import BREAK, Record

_GEO_FIELDS = re.compile(r"!Sample_(title|source_name_ch\d|platform_id|characteristics_ch\d)")
_WIDE = "a table of features by samples"
_LOGGED = f"as {_WIDE}, set 0 to missing, and take log2"
_PER_SAMPLE = f"a file for one sample. Join the files' {{}} columns into {_WIDE}"
_EXPORTS = {
    r".* MaxLFQ Intensity": f"FragPipe's table. Keep the MaxLFQ columns {_LOGGED}",
    r"LFQ intensity .*|Only identified by site|Potential contaminant": "MaxQuant's table. Drop the rows "
    "marked Reverse or Potential contaminant, keep one set of intensities, such as the LFQ columns, "
    f"{_LOGGED}",
    r"Abundances?( \(\w+\))?: F\d.*": f"Proteome Discoverer's table. Keep one set of abundances {_LOGGED}",
    r"Precursor\.Id|Protein\.Group": f"DIA-NN's report. Keep the quantities of its pg_matrix {_LOGGED}",
    r"R\.FileName|.*PG\.Quantity": f"Spectronaut's report. Pivot PG.Quantity, keep it {_LOGGED}",
    r"Olink ?ID|NPX data": "Olink's export. Keep the NPX values alone, which are log2, under one row of "
    f"assay names and without the LOD rows. If it is long, pivot NPX into {_WIDE}",
    r"\^HEADER|\^TABLE_BEGIN|SeqId": f"SomaScan's ADAT file. Keep its RFU values {_LOGGED}",
    r"<Code_Summary>|<Lane_Attributes>": f"NanoString's RCC, {_PER_SAMPLE.format('Count')}",
    r"NumReads": f"Salmon's quant.sf, {_PER_SAMPLE.format('NumReads')}",
    r"est_counts": f"kallisto's abundances, {_PER_SAMPLE.format('est_counts')}",
    r"expected_count": f"RSEM's results, {_PER_SAMPLE.format('expected_count')}",
}


def refuse_export(labels: Iterable[object]) -> None:
    """Refuse a table whose first cells show which program exported it."""
    text = "\n".join(map(str, labels))
    for pattern, advice in _EXPORTS.items():
        if re.search(f"^(?:{pattern})$", text, re.MULTILINE):
            raise InputError(f"This looks like {advice}")


@contextmanager
def naming_exports(labels: Iterable[object]) -> Iterator[None]:
    """If a table cannot be used, and is some program's export, say that instead."""
    try:
        yield
    except InputError:
        refuse_export(labels)
        raise


def data_parts(records: list[Record], separator: str) -> tuple[Grid, range, Grid | None]:
    """A file's measurements, the columns that it declares to be annotation, and its own table of samples."""
    if _is_gct(records):
        return _gct_parts(records, separator)
    samples, grid = _geo_samples(records), find_grid(records, separator, ragged=False)
    if samples is not None and not grid.rows:
        raise InputError("this series matrix has no values. GEO keeps counts in its supplementary files")
    return grid, range(0), samples


def sample_grid(records: list[Record], separator: str, row_names: bool | None) -> Grid:
    """The sample table that a file is, or holds."""
    if not _is_gct(records):
        return _geo_samples(records) or find_grid(records, separator, ragged=True, row_names=row_names)
    *_, samples = _gct_parts(records, separator)
    if samples is None:
        raise InputError("this GCT file does not describe its samples")
    return samples


def _described(names: list[str], fields: dict[str, list[str]], line: int) -> Grid:
    rows = [Record(line, BREAK.join(cells)) for cells in zip(names, *fields.values(), strict=True)]
    return Grid(["sample", *fields], rows, "\t", [])


def _geo_samples(records: list[Record]) -> Grid | None:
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


def _is_gct(records: list[Record]) -> bool:
    return len(records) > 2 and records[0].cells[0] in ("#1.2", "#1.3")


def _gct_parts(records: list[Record], separator: str) -> tuple[Grid, range, Grid | None]:
    sizes = " ".join(records[1].cells).split()
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)):
        raise InputError("the second line of a GCT file must give its numbers of rows and columns")
    n_rows, n_samples, n_described, n_fields = [*map(int, sizes), 1, 0][:4]
    header, *fields = (record.cells for record in records[2 : 3 + n_fields])
    grid = find_grid([records[2], *records[3 + n_fields :]], separator, ragged=False)
    found = len(grid.rows), len(grid.header) - 1 - n_described
    if found != (n_rows, n_samples):
        raise InputError(
            f"its second line announces {n_rows} features and {n_samples} samples, but it has {found[0]} and "
            f"{found[1]}. Is the file cut short? If it was edited, correct that line"
        )
    part = slice(1 + n_described, 1 + n_described + n_samples)
    columns = {cells[0]: ["" if cell in ("na", "-666") else cell for cell in cells[part]] for cells in fields}
    return grid, range(1, part.start), _described(header[part], columns, records[2].line) if fields else None
