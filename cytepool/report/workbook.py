"""The sheets of a result's Excel workbook."""

from collections.abc import Mapping

import pandas as pd

from cytepool.files import sheet_names
from cytepool.options import SignificanceOptions, TableOptions, among
from cytepool.report.methods import methods_text
from cytepool.results import DifferentialExpression
from cytepool.results.calls import Coef, Threshold, overview
from cytepool.results.result import summary_lines


def sheets(
    result: DifferentialExpression, tests: Mapping[str, Coef], options: TableOptions
) -> dict[str, pd.DataFrame]:
    """An overview that names each test's sheet, those sheets, and how the analysis was made."""
    tables = {title: result.top_table(coef, **options) for title, coef in tests.items()}
    first, last, *names = sheet_names(["Overview", "Analysis", *tables])
    threshold, every_row = Threshold.of(options), among(SignificanceOptions, options)
    whole = {title: result.top_table(coef, sort_by="none", **every_row) for title, coef in tests.items()}
    counts = overview(whole, threshold).rename(columns={"significant": f"significant ({threshold})"})
    counts["what it compares"] = counts["test"].map({key: str(result.describe(tests[key])) for key in tests})
    counts.insert(0, "sheet", counts["test"].map(dict(zip(tables, names, strict=True))))
    methods = [("Methods", line) for line in methods_text(result, tests, options).splitlines() if line]
    features = (table.rename_axis("feature").reset_index(allow_duplicates=True) for table in tables.values())
    return {
        first: counts,
        **dict(zip(names, map(_names_as_text, features), strict=True)),
        last: pd.DataFrame([*summary_lines(result), *methods], columns=["item", "text"]),
    }


def _names_as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Identifiers that are numbers are names too."""
    table.isetitem(0, table.iloc[:, 0].astype(object))
    return table
