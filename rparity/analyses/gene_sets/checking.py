"""Check a user's own test of gene sets. The fit behind it has a check of its own."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import cytepool
from cytepool import stats
from cytepool.errors import InputError
from cytepool.files import read_gene_sets
from cytepool.formula import level_label
from rparity.analyses.gene_sets.cases import Fry, RankedCamera, SetCase, Zenith
from rparity.analyses.gene_sets.default_tests import DefaultTests
from rparity.analyses.gene_sets.tables import check_table, comparable
from rparity.analyses.study.cases import seeded_choice
from rparity.analyses.study.checking import RESULT, chosen_types
from rparity.analyses.study.results import distinct_names
from rparity.engine import Call, Ledger, Verdict, compare, own_size

_OF_THE_TEST = ("correlation", "ranks", "min_size")
_LEVEL = 0.05


def check_sets(kind: type[SetCase], call: Call) -> Verdict:
    """The verdict on a call of `kind` with the result `call.data`."""
    test = getattr(cytepool, kind.analysis)
    table = test(call.data, **call.options)
    given = call.options["gene_sets"]
    sets = given if isinstance(given, Mapping) else read_gene_sets(given)
    options = {name: call.options[name] for name in _OF_THE_TEST if call.options.get(name) is not None}
    if isinstance(call.data, pd.Series):
        statistics = call.data.dropna().rename(level_label)
        ranked = RankedCamera(
            call.name, statistics, _among(sets, statistics.index, statistics.index), options
        )
        return Verdict((compare(call.run(ranked), partial(_against_r, table, "closed form")),))
    comparisons, types = [], chosen_types(call, call.data) if call.data.cell_types else [None]
    for name in (each for each in types if each not in table.attrs["skipped"]):
        study = _Study(kind, call, name, table, sets)
        comparisons.append(compare(call.run(study.case(options)), study.check_result))
    notes = [
        "This checks only the test of gene sets. To check the fit that it starts from, run `rparity check` "
        "on your counts"
    ]
    if not call.options.get("like_r"):
        in_r = test(call.data, **{**call.options, "like_r": True})
        counts = [(each["FDR"] < _LEVEL).sum() for each in (table, in_r)]
        notes.append("At an FDR of 5%, the default finds {:,} sets and R's method {:,}".format(*counts))
    return Verdict(tuple(comparisons), tuple(notes))


def _among(sets: Mapping[Any, Any], labels: Any, genes: pd.Index) -> dict[str, list[str]]:
    """The genes whose label is in each set, for the sets that have any."""
    rows = pd.Series(genes).groupby([level_label(each) for each in labels]).indices
    found = {
        str(name): sorted({row for member in members for row in rows.get(level_label(member), ())})
        for name, members in sets.items()
    }
    return {name: genes[places].tolist() for name, places in found.items() if places}


def _rounded(values: Any, genes: pd.Index, samples: pd.Index) -> pd.DataFrame:
    """To six digits, so that a recording does not hang on the last bits of voom."""
    digits = 10.0 ** (5 - np.floor(np.log10(np.abs(values) + 1e-30)))
    return pd.DataFrame((np.round(values * digits) / digits).T, genes, samples.map(str))


def _against_r(table: pd.DataFrame, tolerance: str, ledger: Ledger[Any]) -> None:
    ledger.stage = RESULT
    check_table(ledger, table, tolerance)


class _Study:
    """A bulk study or one cell type of the user's result, with its rows of the user's table."""

    def __init__(
        self, kind: type[SetCase], call: Call, name: str | None, table: pd.DataFrame, sets: Any
    ) -> None:
        self.kind, self.call, self.name, self.whole = kind, call, name or call.name, table
        self.part, coef = call.data.parts[name], table.attrs["coef"]
        self.tests = call.data.tests_of(coef)[name]
        top = (call.data if name is None else call.data[name]).top_table(coef, sort_by="none")
        self.genes, self.is_mixed = distinct_names(top.index), bool(self.part.design.random_terms)
        self.z = pd.Series(stats.z_scores(top["t"], top["df"]), self.genes).dropna()
        column = call.options.get("feature_column")
        self.sets = _among(
            sets, top.index if column is None else self.part.data.annotation[column], self.genes
        )
        self.is_complete = ~np.isnan(self.part.data.values).any(axis=0)
        self.rows = table if name is None else table[table["cell_type"] == name]

    def case(self, options: Mapping[str, Any]) -> SetCase:
        """R's method on the result's values and weights. Of a mixed model, R fits only some genes."""
        part, data, block = self.part, self.part.data, self.part.options.get("block")
        if (self.is_mixed and self.kind is not Zenith) or (block and self.kind is not Fry):
            raise InputError(
                f"R's {self.kind.analysis} cannot test this model, so there is nothing to check against. "
                "R has zenith for mixed models, and fry for blocks"
            )
        genes = self.genes[self.genes.isin(self.z.index) & self.is_complete]
        if self.is_mixed and self.call.genes is not None and self.call.genes < len(genes):
            genes = genes[genes.isin(self._some_genes(genes, self.call.genes))]
        values, samples = _rounded(data.values, self.genes, data.samples.index).loc[genes], data.samples.index
        weights = None
        if data.weights is not None:
            spread = np.broadcast_to(data.weights.reshape(len(samples), -1), data.values.shape)
            weights = _rounded(spread, self.genes, samples).loc[genes]
        columns = [*dict.fromkeys([*part.design.formula.variables, *filter(None, [block])])]
        fitting = {"trend": True} if part.options["trend"] and not self.is_mixed else {}
        fitting |= {"block": block, "correlation": round(part.correlation, 6)} if block else {}
        contrast = dict(zip(part.design.coefficient_names, self.tests.contrasts[0].tolist(), strict=True))
        study = values, weights, data.samples[columns].rename(index=str), str(part.design.formula)
        return self.kind(self.name, *study, contrast, _among(self.sets, genes, genes), options, fitting)

    def _some_genes(self, genes: pd.Index, count: int) -> list[str]:
        """Half are members of the smallest sets that were tested, and half are drawn at random."""
        smallest = self.rows["NGenes"].rename(str).sort_index().sort_values(kind="stable").index
        members = list(dict.fromkeys(gene for name in smallest for gene in self.sets[name] if gene in genes))
        members = members[: max(count // 2, self.rows["NGenes"].min())]
        return [*members, *seeded_choice(genes.drop(members), max(count - len(members), 3), self.call.seed)]

    def check_result(self, ledger: Ledger[Any]) -> None:
        """The user's rows against R's if they are the same test, or else against the formulas."""
        ledger.stage, rows = RESULT, self.rows.drop(columns="cell_type", errors="ignore")
        like_r = self.call.options.get("like_r", False)
        for column in self.whole.columns.intersection(["FDR", "FDR.Mixed"]):
            adjusted = stats.adjust_p_values(self.whole[column.replace("FDR", "PValue")])
            labels = self.whole.index.map(str)
            ledger.compare(
                f"{column} over all rows", "closed form", self.whole[column], adjusted, labels=labels
            )
        is_same = not self.is_mixed and len(self.z) == self.part.fit.has_fit.sum() == len(ledger.case.values)
        if self.kind is Zenith:
            is_plain = np.count_nonzero(self.tests.contrasts) == 1 or not self.part.options["exact_contrasts"]
            is_same &= is_plain and not self.part.options["robust"]
        if like_r and is_same:
            check_table(ledger, rows.drop(columns=["FDR", "FDR.Mixed"], errors="ignore"), "statistic")
        elif self.kind is Fry and not like_r:
            left = self._check_residuals(ledger, rows, "PValue")
            ledger.not_checked[RESULT] = "; ".join([*left, "PValue.Mixed was taken as it stands"])
        elif like_r and not self.is_mixed:
            ledger.not_checked[RESULT] = "R has no equal of this call: only R's method was compared"
        else:
            self._check_formulas(ledger, rows, like_r)

    def _check_formulas(self, ledger: Ledger[Any], rows: pd.DataFrame, like_r: bool) -> None:
        """Each set on its own, from the table of genes."""
        options, names = self.call.options, rows.index.map(str)
        is_estimated = options.get("correlation") == "estimate" or (
            options.get("correlation") is None and not like_r
        )
        inside = [self.z.index.isin(self.sets[name]) for name in names]
        ledger.compare("NGenes", "identical", rows["NGenes"], [each.sum() for each in inside], labels=names)
        if options.get("ranks"):
            df, noise_only = rows["df"].iloc[0], is_estimated and not like_r
            sets = [np.flatnonzero(each) for each in inside]
            p = stats.competitive_tests(
                self.z, sets, rows["Correlation"], df=df, ranks=True, noise_only=noise_only
            ).p_value
        else:
            each_set = zip(inside, rows["Correlation"], rows["df"], strict=True)
            p = np.array(
                [_dense_p(self.z.to_numpy(), *each, is_estimated and not like_r) for each in each_set]
            )
        ours, expected = comparable("PValue", rows["PValue"]), comparable("PValue", p)
        ledger.compare("PValue", "closed form", ours, expected, scale=own_size(expected), labels=names)
        if is_estimated and like_r:
            ledger.not_checked[RESULT] = "the correlations in your table were taken as they stand"
        elif is_estimated and (left := self._check_residuals(ledger, rows, "Correlation")):
            ledger.not_checked[RESULT] = left[0]

    def _check_residuals(self, ledger: Ledger[Any], rows: pd.DataFrame, column: str) -> list[str]:
        sets = {name: self.genes.get_indexer(members) for name, members in self.sets.items()}
        dense = DefaultTests(self.part, self.tests, is_weighted=self.kind is not Zenith)
        return dense.compare(ledger, rows, sets, column)


def _dense_p(z: np.ndarray, inside: np.ndarray, correlation: float, df: float, noise_only: bool) -> float:
    groups, m = (z[inside], z[~inside]), inside.sum()
    if inside.all():
        return np.nan
    pooled = sum(np.square(each - each.mean()).sum() for each in groups) / (len(z) - 2)
    excess = (m - 1) * max(np.nan_to_num(correlation), 0) / m
    error = np.sqrt(pooled * (1 / m + 1 / (len(z) - m)) + excess * (1 if noise_only else pooled))
    return float(2 * special.stdtr(df, -abs(groups[0].mean() - groups[1].mean()) / error))
