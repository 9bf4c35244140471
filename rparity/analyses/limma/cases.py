"""`limma` and `limma_voom`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats
from rparity.analyses.limma.end_to_end import check_end_to_end
from rparity.analyses.limma.fits import check_linear_fit
from rparity.analyses.limma.joint_tests import check_linear_joint_test, has_joint_test
from rparity.analyses.limma.priors import check_prior
from rparity.analyses.limma.result_tables import R_TABLE_OPTIONS, check_shown_tables
from rparity.analyses.limma.sandwich import SandwichModeration
from rparity.analyses.limma.steps import (
    Moderation,
    Tables,
    Tests,
    columns_of,
    own_prior,
    own_tests,
    tables_of,
)
from rparity.analyses.limma.tables import check_tables
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.defaults import what_defaults_change
from rparity.analyses.voom.stages import PREPARATION, check_preparation
from rparity.analyses.voom.steps import Weighted, own_correlation, own_weights
from rparity.engine import Call


class Limma(StudyCase):
    """`lmFit`, `contrasts.fit`, `eBayes` and the tables."""

    analysis, r_function, function_name = "limma", "run_limma", "cytepool.limma"
    stages = (*PREPARATION, "fit", "df", "prior", "table", "end to end")

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        function, arguments = super().r_call(installed)
        arguments["options"] |= R_TABLE_OPTIONS
        return function, arguments

    def compare(self, ledger: StudyLedger) -> None:
        recorded = check_preparation(ledger)
        ledger.stage = "fit"
        correlation = None if self.block is None else float(ledger["correlation/consensus"][0])
        tests: Any = own_tests(self, recorded, correlation)
        fitted = check_linear_fit(ledger, tests, recorded)
        squeezed = check_prior(ledger, fitted)
        tables = check_tables(ledger, fitted)
        if has_joint_test(ledger):
            check_linear_joint_test(ledger, fitted)
        check_end_to_end(ledger, fitted, squeezed, tables)

    @classmethod
    def remarks(cls, call: Call, result: Any) -> list[str]:
        return what_defaults_change(call, result)

    def moderation(self, ledger: StudyLedger, weighted: Weighted, tests: Tests) -> Moderation:
        """That of these tests."""
        return Moderation(own_prior(self, tests.fit))

    def check_result(
        self, ledger: StudyLedger, result: Any, cell_type: str | None = None
    ) -> tuple[Tests, Tables]:
        weighted, data = own_weights(self, ledger), result.parts[cell_type].data
        values = self.values_of(weighted.genes)
        detected = values > 0 if self.from_counts else _above_floor(values)
        if not self.from_counts and data.weighting is not None:  # The data are voom's result.
            weighted, detected = replace(weighted, start=data.weighting.result.fit), data.detected
        tests = own_tests(
            self, weighted, own_correlation(self, self.design, weighted.values, weighted.weights)
        )
        case, means = self, tests.fit.mean_values
        if self.options.low_count_moderation is None:
            case = self.with_options(low_count_moderation=_has_low_counts(weighted, data.weighting))
        if case.options.low_count_moderation and _are_uneven(self, data.library_sizes):
            case = case.with_options(most_prior_df=40)
        moderation = case.moderation(ledger, weighted, tests)
        if self.options.sandwich and self.block is None:
            sandwich = stats.Sandwich(tests.fit, fixed_clusters=self.options.fixed_clusters)
            moderation = SandwichModeration(moderation.prior, moderation, ledger, sandwich, weighted.genes)
        own = tables_of(self, lambda names: columns_of(self, tests, names, detected), moderation, means)
        return tests, check_shown_tables(ledger, self, result, cell_type, weighted.genes, tests, own)


class LimmaVoom(Limma):
    """The same, after `voom`."""

    analysis, function_name, on_values = "limma_voom", "cytepool.limma_voom", Limma


def _has_low_counts(weighted: Weighted, voom: Any) -> bool:
    """Whether voom made the values, and over a fifth of the genes have a geometric mean count below 10."""
    if voom is None:
        return False
    counts = 2**weighted.values * (voom.result.library_sizes[:, None] + 1) / 1e6
    return bool((np.exp(np.log(counts).mean(axis=0)) < 10).mean() > 0.2)


def _are_uneven(case: StudyCase, library_sizes: Floats | None) -> bool:
    """Whether the fixed effects explain more than a sixfold range of the library sizes."""
    if library_sizes is None:
        return False
    basis = np.linalg.qr(case.design.matrix)[0]
    explained = np.exp(basis @ basis.T @ np.log(library_sizes))
    return bool(explained.max() > 6 * explained.min())


def _above_floor(values: Floats) -> Flags | None:
    """In a table of log values, a sample's least value counts as zero if several genes share it."""
    is_least = values == np.where(np.isnan(values), np.inf, values).min(axis=1, keepdims=True)
    is_zero = is_least & (is_least.sum(axis=1, keepdims=True) > 1)
    return ~(is_zero | np.isnan(values)) if is_zero.any() else None
