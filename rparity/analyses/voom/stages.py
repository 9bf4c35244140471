"""The stages before any fit, which every analysis of a study's data starts with."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.design import check_design
from rparity.analyses.study.options import Options
from rparity.analyses.voom.mixed_weights import check_mixed_voom
from rparity.analyses.voom.steps import Weighted, own_libraries, own_weights
from rparity.analyses.voom.weights import (
    check_linear_voom,
    check_quality,
    r_libraries,
    r_span,
    recorded_weights,
)
from rparity.engine import NothingLeft, own_size

PREPARATION = ("design", "filter", "normalisation", "weights")


def check_preparation(ledger: StudyLedger) -> Weighted:
    """Check the stages of `PREPARATION`, and return what R went on to fit."""
    case, start = ledger.case, None
    check_design(ledger)
    if ledger.has_failed() or "genes" not in ledger:
        raise NothingLeft("the designs differ")
    if case.from_counts:
        ledger.stage = "filter"
        ledger.compare(
            "kept", "identical", case.passing_filter(), ledger["filter/keep"], genes=case.data.index
        )
        ledger.stage = "normalisation"
        libraries, samples = own_libraries(case, ledger["filter/keep"], ledger), ledger["design/samples"]
        for name, reference in r_libraries(ledger).items():
            ledger.compare(name.replace("_", " "), "closed form", libraries[name], reference, labels=samples)
    ledger.stage = "weights"
    values, recorded = case.values_of(ledger.genes), recorded_weights(ledger)
    if case.from_counts:
        values = stats.log_cpm(values, **r_libraries(ledger))
    if case.options.quantile_normalize:
        values = stats.quantile_normalize(values)
    ledger.compare(
        "log expression", "closed form", values.T, recorded.values.T, scale=own_size(recorded.values.T)
    )
    if case.from_counts and case.voom_model.has_random_terms:
        start = check_mixed_voom(ledger)
    elif case.from_counts:
        check_linear_voom(ledger)
    elif case.options.quality_weights:
        prior = case.weights_of(ledger.genes)
        check_quality(ledger, stats.array_weights(recorded.values, case.design.fixed_only(), prior))
    return replace(recorded, start=start)


def as_r_ran(ledger: StudyLedger, tested: Flags) -> StudyCase:
    """The case on the genes that R weighted, whose last step has only those that R `tested`."""
    case, weighted = ledger.case, recorded_weights(ledger).kept
    if case.options.features is not None or not weighted.all():
        case = _of_genes(case, ledger.genes[weighted]).with_options(features=None)
        if case.from_counts:
            libraries = r_libraries(ledger)
            # cytepool takes factors that come with the data in place of TMM's, unless they are all 1.
            method = "none" if (libraries["norm_factors"] == 1).all() else "TMM"
            span = r_span(ledger, weighted)
            case = case.with_options(**libraries, filter_features=False, normalization=method, span=span)
    if (tested == weighted).all():
        return case
    own, genes = own_weights(case, ledger), ledger.genes[tested]
    columns, samples = own.genes.get_indexer(genes), case.samples.loc[case.complete]
    done = (
        "quality_weights",
        "quantile_normalize",
        "voom_formula",
        "library_sizes",
        "norm_factors",
        "min_residual_df",
    )
    options = Options(**{name: value for name, value in case.options.changed().items() if name not in done})
    weights = None if own.weights is None else own.weights[:, columns].T
    values = pd.DataFrame(own.values[:, columns].T, genes, samples.index)
    return (case.on_values or type(case))(case.name, values, samples, case.formula, options, weights)


def _of_genes(case: StudyCase, genes: pd.Index) -> StudyCase:
    """The case with the data of these genes and of the complete samples alone."""
    weights, samples = case.weights_of(genes), case.samples.loc[case.complete]
    options = Options(**case.options.changed() | dict.fromkeys(("library_sizes", "norm_factors")))
    data, weights = case.data.loc[genes, case.complete], None if weights is None else np.array(weights.T)
    return replace(case, data=data, samples=samples, options=options, weights=weights)
