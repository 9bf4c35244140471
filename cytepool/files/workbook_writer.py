"""Write tables as an Excel workbook, in which text stays text.

The XML (ECMA-376) is written here, a column at a time, because openpyxl takes longer over the cells than
the models take to fit.
"""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pandas as pd

from cytepool.errors import InputError, LimitError, quoted
from cytepool.files.saving import AnyPath, Content, write_files
from cytepool.formula import level_label

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _LONGEST_NAME = 1_048_576, 16_384, 32_767, 31
_ROWS_PER_BLOCK = 10_000
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_NOT_IN_NAME = re.compile(r"[\[\]:*?/\\'\x00-\x1f\ud800-\U0010ffff]")

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATION = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-"
_TEXT, _HEADING = 1, 2
_STYLES = (
    f'<styleSheet {_MAIN}><fonts><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>'
    "</fills><borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs>"
    '<cellXfs><xf xfId="0"/><xf xfId="0" numFmtId="49" applyNumberFormat="1"/>'
    '<xf xfId="0" numFmtId="49" fontId="1" applyNumberFormat="1" applyFont="1"/></cellXfs>'
    '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)


def sheet_names(titles: Iterable[str]) -> list[str]:
    """Distinct names that Excel allows, as like the titles as may be.

    >>> sheet_names(["a:b", "A/B", "History"])
    ['a_b', 'A_B 2', 'History 2']
    """
    names, taken = [], {"history"}
    for title in titles:
        name = stem = _NOT_IN_NAME.sub("_", title)[:_LONGEST_NAME].strip() or "_"
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem[: _LONGEST_NAME - 1 - len(str(number))]} {number}"
        taken.add(name.casefold())
        names.append(name)
    return names


def write_workbook(
    sheets: Mapping[str, pd.DataFrame],
    path: AnyPath,
    *,
    inputs: Iterable[AnyPath] = (),
) -> None:
    """Write each table's columns, without its index, to a sheet named by `sheet_names`.

    Numbers keep every digit, and missing values are empty. Text is formatted as text, so that Excel makes
    neither a date of SEPT2 nor a formula of =A1. The file appears whole or not at all.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_workbook({"genes": pd.DataFrame({"gene": ["SEPT2"]})}, f"{folder}/genes.xlsx")
    ...     pd.read_excel(f"{folder}/genes.xlsx")["gene"].tolist()
    ['SEPT2']
    """
    if not os.fspath(path).lower().endswith(".xlsx"):
        raise InputError(f"The name of a workbook must end in .xlsx, got '{path}'")
    write_files({Path(path): workbook_content(sheets)}, inputs=inputs)


def workbook_content(sheets: Mapping[str, pd.DataFrame]) -> Content:
    """What `write_workbook` puts in the file, for `write_files` to write among other files."""
    for title, table in sheets.items():
        if len(table) >= _MOST_ROWS or table.shape[1] > _MOST_COLUMNS:
            raise LimitError(
                f"{quoted(title)} has {len(table):,} rows and {table.shape[1]:,} columns, and a sheet of "
                f"Excel holds {_MOST_ROWS - 1:,} and {_MOST_COLUMNS:,}. Write it as text, or in parts"
            )
    return partial(_write, sheets)


def _write(sheets: Mapping[str, pd.DataFrame], stream: BinaryIO) -> None:
    strings: dict[str, int] = {}
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, text in _package(sheet_names(sheets)).items():
            archive.writestr(name, text)
        for number, table in enumerate(sheets.values(), start=1):
            with archive.open(f"xl/worksheets/sheet{number}.xml", "w") as file:
                file.writelines(text.encode() for text in _sheet(table, strings))
        archive.writestr("xl/sharedStrings.xml", f"<sst {_MAIN}>{''.join(map(_string, strings))}</sst>")


def _package(names: list[str]) -> dict[str, str]:
    """The parts that say what the archive holds."""
    parts = [(f"worksheets/sheet{number + 1}.xml", "worksheet") for number in range(len(names))]
    parts += [("styles.xml", "styles"), ("sharedStrings.xml", "sharedStrings")]
    types = "".join(
        f'<Override PartName="/xl/{part}" ContentType="{_TYPE}officedocument.spreadsheetml.{kind}+xml"/>'
        for part, kind in [("workbook.xml", "sheet.main"), *parts]
    )
    sheets = "".join(
        f'<sheet name={quoteattr(name)} sheetId="{number}" r:id="rId{number}"/>'
        for number, name in enumerate(names, start=1)
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{_TYPE}package.relationships+xml"/>{types}</Types>',
        "_rels/.rels": _relationships([("xl/workbook.xml", "officeDocument")]),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATION}"><bookViews><workbookView/></bookViews>'
        f"<sheets>{sheets}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _relationships(parts),
        "xl/styles.xml": _STYLES,
    }


def _relationships(parts: list[tuple[str, str]]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATION}/{kind}" Target="{part}"/>'
        for number, (part, kind) in enumerate(parts, start=1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _sheet(table: pd.DataFrame, strings: dict[str, int]) -> Iterator[str]:
    """The heading stays in view as the rows scroll."""
    yield (
        f'<worksheet {_MAIN}><sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        '<sheetFormatPr defaultColWidth="16" defaultRowHeight="15"/><sheetData>'
    )
    yield f"<row>{''.join(_text_cell(name, strings, _HEADING) for name in table.columns)}</row>"
    for start in range(0, len(table), _ROWS_PER_BLOCK):
        block = table.iloc[start : start + _ROWS_PER_BLOCK]
        columns = [_cells(column, strings) for _, column in block.items()]
        yield "".join([f"<row>{''.join(cells)}</row>" for cells in zip(*columns, strict=True)])
    yield "</sheetData></worksheet>"


def _cells(column: pd.Series, strings: dict[str, int]) -> list[str]:
    if column.dtype.kind not in "iuf":
        codes, distinct = pd.factorize(column)
        known = [*(_text_cell(value, strings) for value in distinct), "<c/>"]
        return [known[code] for code in codes.tolist()]
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    cells = [f"<c><v>{value!r}</v></c>" for value in values.tolist()]
    for place in np.flatnonzero(~np.isfinite(values)):
        cells[place] = "<c/>" if np.isnan(values[place]) else _text_cell(values[place], strings)
    return cells


def _text_cell(value: object, strings: dict[str, int], style: int = _TEXT) -> str:
    return f'<c t="s" s="{style}"><v>{strings.setdefault(level_label(value), len(strings))}</v></c>'


def _string(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        raise LimitError(f"A cell of Excel holds {_LONGEST_TEXT:,} characters, too few for {quoted(text)}")
    text = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    return f'<si><t xml:space="preserve">{escape(text)}</t></si>'
