"""Run a case through cytepool's labelled functions, as a user would, on the genes that R kept."""

from typing import Any

import pandas as pd

import cytepool
from cytepool.arrays import Flags
from cytepool.files import Expression
from rparity.comparison.ledger import Ledger
from rparity.comparison.weights import recorded_weights, resolved_span


def run_labelled(ledger: Ledger, kept: Flags) -> Any:
    """cytepool's result for the case. Only the genes in `kept` go into the last step."""
    case, options, weighted = ledger.case, ledger.options, recorded_weights(ledger).kept
    shared: dict[str, Any] = {"samples": case.samples, "check_scale": False, "like_r": True}
    preparing = _named(options, "quality_weights", "quantile_normalize", "block", "correlation")
    testing = _named(options, "contrasts", "exact_contrasts", "trend", "robust", "prior_estimator")
    if case.mixed:
        testing["ddf"] = options.ddf
    is_partition = case.analysis.startswith("variance")
    if not case.from_counts:
        data, weights = _inputs(ledger, ledger.genes[kept])
        extra = {} if is_partition else preparing | testing
        return getattr(cytepool, case.analysis)(data, case.formula, weights=weights, **shared, **extra)
    counts, voom_options = _counts(ledger, weighted)
    if not is_partition and (kept == weighted).all():
        voom_options["voom_formula"] = options.voom_formula
        return getattr(cytepool, case.analysis)(
            counts, case.formula, **shared, **preparing, **voom_options, **testing
        )
    voomed = cytepool.voom(counts, case.voom_model, **shared, **preparing, **voom_options)
    analyse = getattr(cytepool, case.analysis.removesuffix("_voom"))
    genes, extra = ledger.genes[kept], {} if is_partition else testing
    return analyse(
        voomed.log_cpm.loc[genes], case.formula, weights=voomed.weights.loc[genes], **shared, **extra
    )


def _named(options: object, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def _inputs(ledger: Ledger, genes: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame | pd.Series | None]:
    data, weights = ledger.case.data, ledger.case.weights
    assert data is not None
    if weights is None:
        return data.loc[genes], None
    if weights.ndim == 1:
        return data.loc[genes], pd.Series(weights, index=data.columns)
    return data.loc[genes], pd.DataFrame(weights, index=data.index, columns=data.columns).loc[genes]


def _counts(ledger: Ledger, weighted: Flags) -> tuple[Any, dict[str, Any]]:
    """All the counts if R's trend had every gene that passes the filter, or else its genes and libraries."""
    options = ledger.options
    settings = _named(options, "filter_features", "normalization") | {"span": resolved_span(ledger, weighted)}
    if weighted.all() and (options.features, options.library_sizes, options.norm_factors) == (
        None,
        None,
        None,
    ):
        counts, weights = _inputs(ledger, ledger.data.index)
        return counts, settings | {"weights": weights}
    counts, weights = _inputs(ledger, ledger.genes[weighted])
    samples = ledger.data.columns
    expression = Expression(
        counts[samples],
        counts[[]],
        library_sizes=pd.Series(ledger["normalisation/library_sizes"], index=samples),
        norm_factors=pd.Series(ledger["normalisation/factors"], index=samples),
    )
    # Under the default method an Expression's own factors are used, unless they are all 1.
    normalization = "none" if (ledger["normalisation/factors"] == 1).all() else "TMM"
    return expression, settings | {
        "weights": weights,
        "filter_features": False,
        "normalization": normalization,
    }
