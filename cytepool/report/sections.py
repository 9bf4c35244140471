"""What the report says and shows."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cytepool.errors import InputError, listing
from cytepool.files import require_writable, write_files
from cytepool.files.saving import AnyPath
from cytepool.options import SignificanceOptions
from cytepool.plots import standard
from cytepool.report.methods import methods_text
from cytepool.report.packing import packed_fractions, packed_tests
from cytepool.report.page import Picture, Section, render
from cytepool.results import DifferentialExpression, Result, SampleInspection, VariancePartition
from cytepool.results.calls import LEVEL, Coef, overview
from cytepool.results.differential_expression import titled_tests
from cytepool.results.result import dropped_records, stacked, summary_lines
from cytepool.results.summaries import count, dropped_lines, once_each

_MOST_HEAT_MAPS, _MOST_NAMES, _MOST_OPEN_ROWS = 6, 30, 30

_CAPTIONS = {
    "voom-trend": "How noise falls as counts rise. The curve should be smooth. A dip at the left means that "
    "too many features with low counts were kept.",
    "variance-shrinkage": "Each feature's variability, before and after it is drawn towards what all the "
    "features show.",
    "variance-fractions": "The share of each feature's variance that each term explains.",
    "components": "Samples that lie close have similar expression. Named ones are outliers or have a small "
    "library.",
    "mds": "The same, on the features that differ most between samples.",
    "associations": "Dark cells show which columns the main differences between samples follow.",
    "libraries": "The total count of each sample.",
    "distributions": "Each line is a sample. They should have much the same shape.",
}
_DIAGNOSTICS = ("voom-trend", "variance-shrinkage")
_SIGNIFICANT = (
    f"A feature is significant if its adjusted p-value is below {LEVEL}. Up means that the estimate is "
    "positive. For a test named 'b - a' that is higher in b than in a, for a column and one of its levels it "
    "is higher than at the reference level (see Design), and for a number it is a rise with that number."
)


def write_report(
    result: Result[Any],
    path: AnyPath,
    coefs: str | Sequence[Coef],
    terms: str | Sequence[Coef],
    title: str | None,
    options: SignificanceOptions,
) -> None:
    """What `result.report` does."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The name of a report must end in .html, got '{path}'")
    require_writable(path)
    tests: dict[str, Coef] = {}
    if isinstance(result, DifferentialExpression):
        result, tests = titled_tests(result, coefs, terms)
    elif coefs or terms:
        raise InputError("This result has no tests, so its report takes neither coefs nor terms")
    write_files({Path(path): report_html(result, tests, options, title)})


def report_html(
    result: Result[Any],
    tests: Mapping[str, Coef],
    options: SignificanceOptions,
    title: str | None = None,
    drawn: Mapping[str, bytes] | None = None,
) -> bytes:
    """The page of a result and of these tests. `drawn` has any standard figures that are made already."""
    drawings = standard.drawings(result, list(tests.values()), **options)

    def pictures(*names: str) -> list[Picture]:
        pngs = {
            name: (drawn or {}).get(f"{name}.png") or standard.png(drawings[name]())
            for name in names
            if name in drawings
        }
        return [Picture(png, _CAPTIONS[name]) for name, png in pngs.items()]

    lines = [line for line in summary_lines(result) if line[0] != "Dropped"]
    if isinstance(result, SampleInspection):
        sections = [
            Section(
                "Samples", lines=once_each(lines), pictures=pictures(*drawings), folded=_sample_table(result)
            ),
            _left_out(result),
        ]
    else:
        sections = []
        if isinstance(result, DifferentialExpression):
            sections += _tests(result, tests, options)
        elif isinstance(result, VariancePartition):
            sections.append(
                Section("Results", explorer=packed_fractions(result), pictures=pictures("variance-fractions"))
            )
        sections += [Section("Design", lines=once_each(lines)), _left_out(result), _samples(result)]
        if diagnostics := pictures(*_DIAGNOSTICS):
            sections.append(Section("Diagnostics", pictures=diagnostics))
        sections.append(
            Section("Methods", paragraphs=list(filter(None, methods_text(result, options).splitlines())))
        )
    page = render(
        result._title if title is None else title,
        f"Made with cytepool {result.versions['cytepool']}",
        sections,
    )
    return page.encode(errors="replace")


def _tests(
    result: DifferentialExpression, tests: Mapping[str, Coef], options: SignificanceOptions
) -> Iterator[Section]:
    tables = {title: result.top_table(coef, sort_by="none", **options) for title, coef in tests.items()}
    counts = overview(tables)
    totals = (
        counts.drop(columns="cell type", errors="ignore")
        .groupby("test", sort=False)
        .sum(min_count=1)
        .reset_index()
    )
    is_long = len(counts) > _MOST_OPEN_ROWS and len(counts) > len(totals)
    yield Section(
        "Results",
        [_SIGNIFICANT],
        table=totals if is_long else counts,
        explorer=packed_tests(result, tables),
        folded={"Significant features by cell type": counts} if is_long else None,
    )
    tested = [title for title, table in tables.items() if table["P.Value"].notna().any()]
    maps = [
        Picture(standard.png(figure), f"The top features of {title}. Red is high and blue is low.")
        for title in tested[:_MOST_HEAT_MAPS]
        if (figure := standard.top_features(result, tests[title], **options)) is not None
    ]
    if maps:
        yield Section("Top features", pictures=maps)


def _samples(result: Result[Any]) -> Section:
    try:
        inspection = SampleInspection.of(result)
    except InputError as error:
        return Section("Samples", [f"{error}."])
    lines = [
        line
        for line in summary_lines(inspection)
        if line[0] in ("Libraries", "Small library", "Outliers", "Components")
    ]
    drawings = standard.drawings(inspection)
    names = ["components"] if len(result.parts) > 1 else drawings
    pictures = [Picture(standard.png(drawings[name]()), _CAPTIONS[name]) for name in names]
    return Section("Samples", lines=once_each(lines), pictures=pictures, folded=_sample_table(inspection))


def _sample_table(inspection: SampleInspection) -> dict[str, pd.DataFrame]:
    """Of the user's sample table, only the columns of the model are shown."""
    tables = {
        key: pd.concat(
            [part.data.samples[list(part.formula.variables)], part.libraries, part.outliers["outlier"]],
            axis=1,
        )
        for key, part in inspection.parts.items()
    }
    title = "Each sample" + " in each cell type" * bool(inspection.cell_types)
    return {title: stacked(tables).rename_axis("sample").reset_index(allow_duplicates=True)}


def _left_out(result: Result[Any]) -> Section:
    rows = [
        (
            each.cell_type,
            count(len(each.names), each.kind),
            each.rule,
            listing(each.names[:_MOST_NAMES], _MOST_NAMES) + " …" * (len(each.names) > _MOST_NAMES),
        )
        for each in dropped_records(result)
    ]
    if not rows:
        return Section("Left out", ["Nothing was left out."])
    table = pd.DataFrame(rows, columns=["cell type", "what", "why", "names"]).dropna(axis=1, how="all")
    lines = [("", text) for _, text in dropped_lines(dropped_records(result))]
    return Section("Left out", lines=lines, folded={"Their names": table})
