"""The other analyses that a page can show: gene sets, a variance partition and cell proportions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool.errors import InputError, listing, quoted
from cytepool.options import ThresholdOptions
from cytepool.report.comparisons import comparisons, notes
from cytepool.report.genes import Genes
from cytepool.report.packing import Json, Packer, short_list, texts
from cytepool.report.samples import packed_samples, shown_columns
from cytepool.results import CellProportions, DifferentialExpression, Result, VariancePartition
from cytepool.results.calls import VERDICTS, Coef, Threshold
from cytepool.results.chosen_tests import usual_tests
from cytepool.results.summaries import count

_SET_COLUMNS = ("NGenes", "Direction", "PValue", "FDR", "Genes")
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def tests_of_sets(result: Result[Any], tables: Sequence[pd.DataFrame]) -> list[str]:
    """The test behind each table of gene sets. Anything but such a table of this result is refused."""
    for table in tables:
        if not (isinstance(table, pd.DataFrame) and {*_SET_COLUMNS} <= {*table} and "coef" in table.attrs):
            raise InputError(
                "gene_sets must be the tables that zenith, camera or fry return for a result, which say "
                f"what they tested, got {type(table).__name__}"
            )
        if not isinstance(result, DifferentialExpression):
            raise InputError("This result has no tests, so its report takes no gene_sets. Leave them out")
        if others := set(table.get("cell_type", [None])) - set(result.parts):
            where = "a bulk study" if None in others else f"the cell types {listing(sorted(others))}"
            raise InputError(
                f"The gene sets of {quoted(table.attrs['coef'])} are from another result: {where}. Test them "
                "on the result that you report"
            )
    return [table.attrs["coef"] for table in tables]


def packed_sets(table: pd.DataFrame, tests: Sequence[Json], level: float, packer: Packer) -> Json:
    """One table of gene sets. `tests` are the page's, among which is the one behind it."""
    place = [test["name"] for test in tests].index(table.attrs["coef"])
    is_significant, n_sets = table["FDR"].to_numpy() <= level, table.index.nunique()
    rival = "no change at all" if "PValue.Mixed" in table else "the other genes"
    text = (
        f"{tests[place]['text']} Each set is compared with {rival}. Of {count(n_sets, 'set')}, "
        f"{table.index[is_significant].nunique():,} had a false discovery rate (FDR) of at most {level:g}"
        f"{' in some cell type' * ('cell_type' in table)}."
    )
    directions = table["Direction"].map({"Down": VERDICTS.index("down"), "Up": VERDICTS.index("up")})
    cell_types = None
    if "cell_type" in table:
        codes, labels = pd.factorize(table["cell_type"], sort=True)
        cell_types = {"labels": texts(labels), "codes": packer.codes(codes)}
    return {
        "title": f"{tests[place]['title']}: {count(n_sets, 'set')} against {rival}",
        "text": text,
        "test": place,
        "names": packer.labels(table.index),
        "cellTypes": cell_types,
        "sizes": packer.numbers(table["NGenes"], 0),
        "direction": {"labels": VERDICTS, "codes": packer.codes(directions.fillna(0).to_numpy(dtype=int))},
        "p": packer.probabilities(table["PValue"]),
        "adjusted": packer.probabilities(table["FDR"]),
        "isSignificant": packer.codes(is_significant),
        "genes": packer.labels(table["Genes"]),
    }


def packed_variance(partition: VariancePartition, genes: Genes, packer: Packer) -> Json:
    """Each term's percentage of each gene's variance, and its quantiles in each cell type."""
    rows, table = genes.rows(partition, packer), partition.table().iloc[:, 1 if partition.cell_types else 0 :]
    shares = 100 * table.iloc[:, :-1].to_numpy(dtype=np.float64)[rows.order]
    known = [[term[~np.isnan(term)] for term in own.T] for own in np.split(shares, rows.starts[1:-1])]
    return {
        "rows": rows.description,
        "terms": [
            {"title": str(name), "values": packer.numbers(values, 2)}
            for name, values in zip(table.columns, shares.T, strict=False)
        ],
        "status": notes(table.iloc[rows.order, -1], packer),
        "quantiles": [
            [short_list(np.quantile(term, _QUANTILES)) if len(term) else None for term in own]
            for own in known
        ],
    }


def packed_proportions(
    result: Result[Any],
    columns: Sequence[str],
    options: ThresholdOptions,
    packer: Packer,
    *,
    each_sample: bool,
) -> Json:
    """Each cell type's mean share and any tests of it and, with `each_sample`, its share in each sample.

    `columns` are those that the page shows. The thresholds on size are for genes, and do not apply.
    """
    data = result.part.data
    if isinstance(result, CellProportions):
        shares = result.proportions.to_numpy()
    else:  # The log-ratios give back the shares, but for crumblr's half a cell.
        shares = np.exp(data.values.T) / np.exp(data.values.T).sum(axis=0)
    columns = shown_columns(result, [name for name in columns if name in data.samples])
    tests: list[Json] = []
    if isinstance(result, DifferentialExpression):
        names: Mapping[str, Coef] = {name: name for name in usual_tests(result)}
        rows, own = (
            Genes([result], "cell type").rows(result, packer),
            options | {"lfc": None, "treat_lfc": None},
        )
        rule = Threshold.of(own).in_words()
        for each in comparisons(result, names, rows, columns, own, packer):
            tests.append(each.description | {"text": f"{each.description['text']} Significant means {rule}."})
    described = {
        "names": texts(data.features),
        "shares": packer.numbers(100 * shares.mean(axis=1), 3),
        "tests": tests,
        "columns": list(range(len(columns)))[:1],
        "adjustedTitle": "adjusted p" if Threshold.of(options).is_adjusted else None,
    }
    if each_sample:
        described["samples"] = packed_samples(result, columns, packer)
        described["percentages"] = packer.numbers(100 * shares, 2)
    return described
