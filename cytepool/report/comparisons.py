"""The tests of a page: each one's words, counts and columns of numbers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.options import SignificanceOptions, ThresholdOptions, among
from cytepool.report.genes import Rows
from cytepool.report.packing import Json, Packer, cut_off, decimals_for
from cytepool.results import DifferentialExpression
from cytepool.results.calls import Coef, Threshold, estimates_of, findings, is_joint
from cytepool.results.chosen_tests import why_untested
from cytepool.results.display import minus_log10_p

LEVELS = (0.1, 0.05, 0.01, 0.001)
"""The adjusted p-values by which a reader can filter."""

_MOST_ESTIMATES = 6


class Comparison(NamedTuple):
    """One test.

    Attributes:
        description: What the page's script is told.
        totals: How many genes were tested, and are significant, up and down, in any cell type.
        ranks: Each row's place by its p-value, from zero. It is infinite without one.
    """

    description: Json
    totals: dict[str, int]
    ranks: Floats


def confidence_of(options: ThresholdOptions) -> float:
    """The level of the intervals."""
    return 0.95 if isinstance(options["confint"], bool) else options["confint"]


def comparisons(
    result: DifferentialExpression,
    tests: Mapping[str, Coef],
    rows: Rows,
    columns: Sequence[str],
    options: ThresholdOptions,
    packer: Packer,
) -> list[Comparison]:
    """Each test under a title of its own. `columns` are those of the sample table that the page has."""
    found = [_comparison(result, name, coef, rows, columns, options, packer) for name, coef in tests.items()]
    titles = Counter(each.description["title"] for each in found)
    for each in found:
        if titles[each.description["title"]] > 1:
            each.description["title"] += f" ({each.description['name']})"
    return found


def _comparison(
    result: DifferentialExpression,
    name: str,
    coef: Coef,
    rows: Rows,
    columns: Sequence[str],
    options: ThresholdOptions,
    packer: Packer,
) -> Comparison:
    table = result.top_table(coef, sort_by="none", **among(SignificanceOptions, options))
    threshold, words, skipped = Threshold.of(options), result.describe(coef), why_untested(result, coef)
    places = _places(result, skipped, rows)

    def laid_out(values: Any, absent: Any = np.nan) -> Any:
        return np.append(values, absent)[places]

    estimates = table[estimates_of(table)].to_numpy()
    effect = estimates[np.arange(len(table)), np.nan_to_num(np.abs(estimates), nan=-1).argmax(axis=1)]
    decimals, adjusted, log_p = (
        decimals_for(effect),
        table["adj.P.Val"].to_numpy(),
        laid_out(minus_log10_p(table)),
    )
    flags = {key: laid_out(each, False) for key, each in findings(table, threshold).items()}
    status = laid_out(table["status"].to_numpy(dtype=object), "its cell type has no such test")
    description = {
        "name": name,
        "title": words.title,
        "text": str(words),
        "positive": words.positive,
        "negative": words.negative,
        "isJoint": words.is_joint,
        "columns": [columns.index(each) for each in words.columns],
        "skipped": {place: skipped[key] for place, key in enumerate(result.parts) if key in skipped},
        "counts": {
            key: np.diff(np.append(0, each.cumsum())[rows.starts]).tolist() for key, each in flags.items()
        },
        "effect": packer.numbers(laid_out(effect), decimals),
        "estimates": [],
        "p": packer.numbers(log_p, 3),
        "adjusted": _adjustment(log_p, laid_out(adjusted), packer) if threshold.is_adjusted else None,
        "passed": packer.codes(laid_out(sum(adjusted <= level for level in LEVELS), 0)),
        "call": packer.codes(laid_out(threshold.verdicts(table), 0)),
        "status": notes(status, packer),
    }
    if not is_joint(table):
        error, df = table["SE"].to_numpy(), table["df"].to_numpy()
        margin = stats.confidence_limits(np.zeros(len(table)), error, df, confidence_of(options))[1]
        description["margin"] = packer.numbers(laid_out(margin), decimals - (not options["confint"]))
    elif 1 < estimates.shape[1] <= _MOST_ESTIMATES:
        description["estimates"] = [
            {"title": result.describe(each).title, "values": packer.numbers(laid_out(values), decimals)}
            for each, values in zip(dict.fromkeys(coef), estimates.T, strict=True)
        ]
    ranks = np.empty(len(log_p))
    ranks[np.argsort(-log_p)] = np.arange(len(log_p))
    totals = {key: int(np.count_nonzero(np.bincount(rows.genes[each]))) for key, each in flags.items()}
    return Comparison(description, totals, np.where(np.isnan(log_p), np.inf, ranks))


def _adjustment(log_p: Floats, adjusted: Floats, packer: Packer) -> Json:
    """The adjusted p-value at each p-value that the page can tell apart, which is far less than one a row."""
    order = np.argsort(-log_p)[: np.count_nonzero(~np.isnan(log_p))]
    rows = order[np.unique(cut_off(log_p[order], 3), return_index=True)[1]]
    return {"p": packer.numbers(log_p[rows], 3), "values": packer.probabilities(adjusted[rows])}


def _places(result: DifferentialExpression, skipped: Mapping[str | None, str], rows: Rows) -> Integers:
    """Each row's place in a test's table, or -1 in a cell type that has no such test."""
    is_present = np.repeat([key not in skipped for key in result.parts], np.diff(rows.starts))
    return np.where(is_present, is_present.cumsum() - 1, -1)[rows.order]


def notes(status: Any, packer: Packer) -> Json:
    """The status of each row, without the "ok" that tells a reader nothing."""
    packed = packer.labels(status)
    return packed | {
        "labels": [label.removeprefix("ok").removeprefix(", but ") for label in packed["labels"]]
    }
