"""What the report of a result says and shows."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError, SharingWarning, joined
from cytepool.files import require_writable, write_files
from cytepool.files.saving import AnyPath
from cytepool.options import ThresholdOptions
from cytepool.report import additions, samples
from cytepool.report.comparisons import LEVELS, comparisons, confidence_of
from cytepool.report.genes import Genes, Rows, sample_values
from cytepool.report.methods import methods_text
from cytepool.report.packing import Json, Packer
from cytepool.report.page import render
from cytepool.results import DifferentialExpression, Result, SampleInspection, VariancePartition
from cytepool.results.calls import Coef, Threshold
from cytepool.results.chosen_tests import main_tests, titled_tests
from cytepool.results.display import change_of, repeated_unit, unit_of
from cytepool.results.marginal_means import listed
from cytepool.results.result import dropped_records, summary_lines
from cytepool.results.summaries import count, dropped_lines, once_each
from cytepool.stats.numerics.validation import switch

_BULK_BYTES, _CUBE_BYTES = 10_000_000, 25_000_000
_BYTES_OF_THE_REST, _BYTES_PER_CELL_TYPE = 300_000, 5_000
_NAMING_LINES = ("Note", "Hint")


@dataclass(frozen=True, eq=False)
class Contents:
    """What the analyst chose for a page beside its tests, as `Result.report` takes it."""

    title: str | None = None
    columns: str | Sequence[str] = ()
    sample_values: bool | None = None
    gene_sets: pd.DataFrame | Sequence[pd.DataFrame] = ()
    variance: Result[Any] | None = None
    proportions: Result[Any] | None = None

    def __post_init__(self) -> None:
        if self.sample_values is not None:
            switch(self.sample_values, "sample_values")
        if not isinstance(self.variance, VariancePartition | None):
            raise InputError(
                f"variance must be what variance_partitioning returns, got {type(self.variance).__name__}"
            )
        given = self.proportions
        if given is not None and not (isinstance(given, Result) and given._first.data.are_cell_ratios):
            raise InputError("proportions must be the result of crumblr, or of dream or limma on that result")

    @property
    def has_samples(self) -> bool:
        return self.sample_values is None or self.sample_values

    @property
    def set_tables(self) -> list[pd.DataFrame]:
        return list(self.gene_sets) if isinstance(self.gene_sets, list | tuple) else [self.gene_sets]


def sharing_notice(name: str, switch_off: str) -> str:
    """What the analyst is told of a page that holds each sample's data."""
    return (
        f"{name} holds data on individuals: the name, the model's columns and the values of each sample. "
        f"To leave them out before you share it, pass {switch_off}"
    )


def write_report(
    result: Result[Any],
    path: AnyPath,
    coefs: str | Sequence[Coef],
    terms: str | Sequence[Coef],
    contents: Contents,
    options: ThresholdOptions,
) -> None:
    """What `result.report` does."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The name of a report must end in .html, got '{path}'")
    require_writable(path, kind="report")
    if isinstance(result, DifferentialExpression):
        result, tests = titled_tests(result, coefs, terms)
    else:
        result, tests = result._with_tests(coefs, terms)
    write_files({Path(path): report_html(result, tests, contents, options)})
    if contents.sample_values is None:
        notice = sharing_notice(
            Path(path).name, "sample_values=False. To keep them without this warning, pass sample_values=True"
        )
        warnings.warn(notice, SharingWarning, stacklevel=4)


def report_html(
    result: Result[Any], tests: Mapping[str, Coef], contents: Contents, options: ThresholdOptions
) -> bytes:
    """The page of a result and of these tests."""
    of_sets = {name: name for name in additions.tests_of_sets(result, contents.set_tables)}
    page = _Page(result, contents, options)
    page.add_samples()
    page.add_others()
    if isinstance(result, DifferentialExpression):
        page.add_tests(result, tests := main_tests(result, tests) | of_sets)
    payload, start = page.packer.finished(page.data)
    return render(payload, start=start, **page.words(tests))


class _Page:
    """Gathers the data that the page's script draws from, and the words that stand in the page itself."""

    def __init__(self, result: Result[Any], contents: Contents, options: ThresholdOptions) -> None:
        self.result, self.contents, self.options, self.packer = result, contents, options, Packer()
        self.noun = result._first.data.noun
        self.columns = samples.shown_columns(result, listed(contents.columns))
        self.variance: Any = contents.variance or (result if isinstance(result, VariancePartition) else None)
        self.genes = Genes([result] if contents.variance is None else [result, contents.variance], self.noun)
        self.data: Json = {"noun": self.noun}
        self.findings: list[Json] = []
        self.no_inspection = ""

    def add_samples(self) -> None:
        each_sample = self.contents.has_samples
        if each_sample:
            self.data["samples"] = samples.packed_samples(self.result, self.columns, self.packer)
        try:
            self.data["inspection"] = samples.packed_inspection(
                self.result, self.columns, self.packer, each_sample=each_sample
            )
        except InputError as error:
            self.no_inspection = str(error)
        self.data["trends"] = samples.packed_trends(self.result, self.packer)

    def add_others(self) -> None:
        if self.variance is not None or isinstance(self.result, DifferentialExpression):
            self.data["genes"] = self.packer.described(self.genes.description())
        if self.variance is not None:
            self.data["variance"] = additions.packed_variance(self.variance, self.genes, self.packer)
        if self.contents.proportions is not None:
            self.data["proportions"] = additions.packed_proportions(
                self.contents.proportions,
                self.columns,
                self.options,
                self.packer,
                each_sample=self.contents.has_samples,
            )

    def add_tests(self, result: DifferentialExpression, tests: Mapping[str, Coef]) -> None:
        """Last, since the samples' values get the room that is left."""
        packer, data, threshold = self.packer, result._first.data, Threshold.of(self.options)
        rows = self.genes.rows(result, packer)
        found = comparisons(result, tests, rows, self.columns, self.options, packer)
        described = [each.description for each in found]
        for each in found:
            length = max(each.totals["significant"], each.totals.get("up", 0) + each.totals.get("down", 0))
            self.findings.append(each.description | each.totals | {"length": length})
        means = np.concatenate([part.fit.mean_values for part in result.parts.values()])[rows.order]
        self.data |= {
            "rows": rows.description | {"mean": packer.numbers(means)},
            "tests": described,
            "geneSets": [
                additions.packed_sets(table, described, threshold.level, packer)
                for table in self.contents.set_tables
            ]
            or None,
            "levels": LEVELS,
            "confidence": f"{100 * confidence_of(self.options):g}%",
            "showsLimits": bool(self.options["confint"]),
            "words": {
                "change": change_of(data),
                "unit": unit_of(data),
                "mean": f"mean {unit_of(data)}".replace("counts per million", "CPM"),
                "adjusted": "adjusted p" if threshold.is_adjusted else None,
            },
            "valuesHeld": "This page was made without the values of individual samples.",
        }
        if self.contents.has_samples:
            self._add_values(rows, np.min([each.ranks for each in found], axis=0))

    def _add_values(self, rows: Rows, ranks: Any) -> None:
        parts = self.result.parts
        room = (_CUBE_BYTES if len(parts) > 1 else _BULK_BYTES) - self.packer.size
        room -= _BYTES_OF_THE_REST + _BYTES_PER_CELL_TYPE * len(parts)
        self.data["values"], most = sample_values(self.result, rows, ranks, room, self.packer)
        which = (
            "rows of each comparison, over all cell types"
            if len(parts) > 1
            else f"{self.noun}s of each comparison"
        )
        self.data["valuesHeld"] = most and (
            f"To keep this file small, it has the samples' values for only the {most:,} most significant "
            f"{which}."
        )

    def words(self, tests: Mapping[str, Coef]) -> Json:
        """What the template is given."""
        result, data, has_samples = self.result, self.data, self.contents.has_samples
        has_methods = not isinstance(result, SampleInspection)
        paragraph, *works = methods_text(result, tests, self.options).splitlines() if has_methods else [""]
        hidden = ("Dropped", "Compares", *(() if has_samples else _NAMING_LINES))
        privacy = "This page holds data on individuals: the names, columns and values of the samples."
        return {
            "title": result._title if self.contents.title is None else self.contents.title,
            "noun": self.noun,
            "sizes": self._sizes(),
            "sections": self._sections(has_methods),
            "findings": self.findings,
            "rule": self._rule(),
            "change": change_of(result._first.data),
            "is_treat": self.options["treat_lfc"] is not None,
            "has_samples": has_samples,
            "has_values": "values" in data,
            "has_libraries": "sizes" in data.get("inspection", ()),
            "has_trends": data["trends"] is not None,
            "no_inspection": self.no_inspection,
            "variance_formula": self.variance and self.variance.formula,
            **self._left_out(),
            "methods": [paragraph, *self._added_methods()],
            "references": list(filter(None, works)),
            "design": once_each([line for line in summary_lines(result) if line[0] not in hidden]),
            "privacy": f"{privacy} {data.get('valuesHeld') or ''}"
            if has_samples
            else "This page holds no values of individual samples.",
            "version": result.versions["cytepool"],
        }

    def _sections(self, has_methods: bool) -> dict[str, str]:
        data = self.data
        sections = [
            ("cell-types", "Cell types", self.findings and len(self.result.parts) > 1),
            ("findings", "Findings", self.findings),
            ("genes", f"{self.noun.capitalize()}s", self.findings),
            ("gene-sets", "Gene sets", data.get("geneSets")),
            ("proportions", "Cell proportions", "proportions" in data),
            ("variance", "Sources of variation", "variance" in data),
            ("samples", "Samples", True),
            ("checks", "Checks", self.findings or data["trends"]),
            ("left-out", "Left out", True),
            ("methods", "Methods", has_methods),
        ]
        return {key: title for key, title, is_present in sections if is_present}

    def _sizes(self) -> list[tuple[str, str]]:
        parts = list(self.result.parts.values())
        donor = repeated_unit(parts[0])
        table = samples.sample_table(self.result, listed(donor))
        features = set().union(*(part.data.features.to_numpy(dtype=object) for part in parts))
        n_samples = table.index.nunique() if len(parts) > 1 else len(table)
        sizes = [count(n_samples, "sample")]
        if donor is not None:
            n_donors = table[donor].nunique()
            sizes.append(
                count(n_donors, donor)
                if donor.isalpha() and donor[-1] not in "shxy"
                else f"{n_donors:,} levels of {donor}"
            )
        sizes += [count(len(parts), "cell type")] * (len(parts) > 1)
        n_features = len(features) if len(parts) > 1 else len(parts[0].data.features)
        sizes.append(f"{count(n_features, self.noun)} analysed")
        return [tuple(text.split(" ", 1)) for text in sizes]  # type: ignore[misc]

    def _rule(self) -> str:
        change, size = change_of(self.result._first.data), self.options["treat_lfc"]
        threshold = Threshold.of(self.options)
        text = f"A {self.noun} is significant if it has {threshold.in_words(change)}."
        if size is not None:
            text += f" The p-values test for a {change} beyond {size:g} in size, and not for any change."
        if not threshold.is_adjusted:
            text += (
                f" No allowance is made for the number of {self.noun}s tested, so many can pass by chance."
            )
        if change == "log2 fold change":
            text += " A log2 fold change of 1 is a doubling, and one of -1 a halving."
        return text

    def _added_methods(self) -> list[str]:
        added = {
            "Sources of variation": self.contents.variance,
            "Cell proportions": self.contents.proportions,
        }
        return [
            f"{title}: the model was {result.formula}."
            for title, result in added.items()
            if isinstance(result, VariancePartition | DifferentialExpression)
        ]

    def _left_out(self) -> Json:
        records = dropped_records(self.result)
        unnamed = () if self.contents.has_samples else ("sample",)
        lines = [text for _, text in dropped_lines(records, self.noun, unnamed)]
        names = [
            (
                f"{each.kind}s" + f" of {each.cell_type}" * bool(each.cell_type),
                f"{joined(each.names)}: {each.rule}",
            )
            for each in records
            if each.kind == "sample" and not unnamed
        ]
        return {"left_out": lines, "left_out_names": names}
