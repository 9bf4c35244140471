"""The steps that `zenith`, `camera` and `fry` share: match the sets, test each cell type, make one table."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats, Labels
from cytepool.errors import InputError, listing
from cytepool.options import CompetitiveSetOptions, SetOptions, declared
from cytepool.results import DifferentialExpression
from cytepool.results.chosen_tests import default_coef
from cytepool.stats.gene_sets.membership import Membership, leading_members
from cytepool.study.gene_sets import Collection, GeneSets, feature_labels

_LEADING_GENES = 10

Columns = dict[str, Any]
"""What a test gives for each set, under R's names. `Direction` is still a signed number, and an FDR None."""


class Ranking(NamedTuple):
    """The features of one study or cell type.

    Attributes:
        labels: What the sets call them.
        annotation: What else is known of them.
        statistics: One for each, or NaN, by which a set's leading genes are chosen.
        test: Tests sets of them.
    """

    labels: Labels
    annotation: pd.DataFrame
    statistics: Floats
    test: Callable[[Membership], Columns]


def result_set_table(
    test: Callable[..., Columns],
    result: DifferentialExpression,
    gene_sets: GeneSets,
    coef: str | None,
    options: SetOptions,
) -> pd.DataFrame:
    """The table of `test(tests, moderated, sets, part=, options=)` in each cell type that has `coef`."""
    if not isinstance(result, DifferentialExpression):
        raise TypeError(
            f"result must be what dream, limma or dreamlet returns, got {type(result).__name__}. A table of "
            "genes will not do: the correlation within a set is read from the fit's residuals"
        )
    coef = default_coef(result) if coef is None else coef  # type: ignore[assignment]
    if not isinstance(coef, str):
        several = listing(coef, 20) if isinstance(coef, list | tuple) else repr(coef)
        raise InputError(f"Sets are tested in one coefficient or contrast at a time. Name one, not {several}")
    rankings = {}
    for key, tests in result.tests_of(coef).items():
        part = result.parts[key]
        labels = feature_labels(part.data, options["feature_column"])
        moderated = part.moderated(tests)
        run = partial(test, tests, moderated, part=part, options=options)
        rankings[key] = Ranking(labels, part.data.annotation, moderated.t[:, 0], run)
    table = set_table(rankings, gene_sets, options)
    untested = {name: "it cannot test this: see result.dropped" for name in result if name not in rankings}
    table.attrs |= {
        "coef": coef,
        "comparison": result.describe(coef).title,
        "skipped": untested | table.attrs["skipped"],
    }
    return table


def set_table(
    rankings: Mapping[str | None, Ranking], gene_sets: GeneSets, options: SetOptions
) -> pd.DataFrame:
    """A row for each set that is large enough in each cell type, the most significant first."""
    sets, least = Collection.of(gene_sets), options["min_size"]
    sets.require_matches(*zip(*((each.labels, each.annotation) for each in rankings.values()), strict=True))
    tables, skipped, largest = {}, {}, 0
    for key, ranking in rankings.items():
        positions, tested = sets.positions(ranking.labels), np.isfinite(ranking.statistics)
        members, names = sets.members[:, positions], np.append(sets.genes, "")[positions]
        sizes = members @ tested
        largest = max(largest, int(sizes.max()))
        (kept,) = np.nonzero(sizes >= least)
        if len(kept) and tested.sum() > 2:
            tables[key] = pd.DataFrame(_columns(ranking, members[kept], names, key), index=sets.names[kept])
        else:
            skipped[key] = f"no set has {least} of its {tested.sum():,} tested genes"
    if not tables:
        raise InputError(
            f"No set can be tested: the largest has {largest} of the genes with a test, and min_size is "
            f"{least}. Lower min_size, or use larger sets. At least three genes must have a test"
        )
    table = pd.concat(tables.values())
    for name in table.columns.intersection(["FDR", "FDR.Mixed"]):
        table[name] = stats.adjust_p_values(table[name.replace("FDR", "PValue")].to_numpy())
    table = table.take(np.lexsort((-table["NGenes"].to_numpy(), table["PValue"].to_numpy())))
    table.attrs = {"options": dict(options), "skipped": skipped}
    return table


def _columns(ranking: Ranking, members: Membership, names: Labels, cell_type: str | None) -> Columns:
    """The test's columns, with the direction in words, the FDR within a cell type and the leading genes."""
    columns = ranking.test(members)
    signs = np.where(np.isnan(columns["PValue"]), np.nan, np.where(columns["Direction"] < 0, -1, 1))
    columns["Direction"] = np.array(["Down", None, "Up"], dtype=object)[np.nan_to_num(signs).astype(int) + 1]
    if cell_type is not None:
        columns = {"cell_type": cell_type, **columns, "FDR.within": stats.adjust_p_values(columns["PValue"])}
    leading = leading_members(members, ranking.statistics, signs, _LEADING_GENES)
    names = np.append(", " + names, "")
    return columns | {"Genes": ["".join(row)[2:] for row in names[leading].tolist()]}


def competitive_keywords(options: CompetitiveSetOptions) -> dict[str, Any]:
    """The options as the array level takes them, where a correlation of None is to be estimated."""
    chosen = options["correlation"]
    if chosen is None:
        chosen = declared(CompetitiveSetOptions)["correlation"].default_for(options["like_r"])
    correlation = None if chosen == "estimate" else chosen
    return {"correlation": correlation, "ranks": options["ranks"], "like_r": options["like_r"]}
