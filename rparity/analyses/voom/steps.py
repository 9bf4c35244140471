"""From a case's data to weighted log expression, by the array functions that are compared with R."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import Design
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.voom.centering import check_low_counts, checked_factors
from rparity.analyses.voom.uneven_depths import biasing_factors, fitted_without, shrunk


@dataclass(frozen=True, eq=False)
class Weighted:
    """Log expression and its weights, (n_samples, n_genes).

    Attributes:
        kept: The genes that have weights. The others hold ones.
        start: The fits behind a mixed model's weights, from which cytepool starts its next.
        quality: Each sample's quality weight, if it was estimated.
        libraries: The library sizes and the factors, if the values were made from counts.
    """

    genes: pd.Index
    values: Floats
    weights: Floats | None
    kept: Flags
    start: stats.MixedModelEstimates | None = None
    quality: Floats | None = None
    libraries: dict[str, Floats] = field(default_factory=dict)


def own_libraries(case: StudyCase, keep: Flags, ledger: StudyLedger) -> dict[str, Any]:
    """The library sizes and factors, as arguments of voom, once the filter has kept these genes."""
    sizes, factors = case.given("library_sizes"), case.given("norm_factors")
    if factors is not None:
        keep = np.ones(len(keep), dtype=bool)
    counts = case.values_of(case.data.index[keep])
    if sizes is None or case.counts_again:
        sizes = counts.sum(axis=1)
    method = case.options.normalization
    if (
        factors is None
        and case.options.centering
        and method != "none"
        and not case.options.quantile_normalize
    ):
        factors = checked_factors(ledger, counts, sizes, case.voom_design, method)
    elif factors is None:
        factors = stats.normalization_factors(counts, method, library_sizes=sizes)
    return {"library_sizes": sizes, "norm_factors": factors}


def voom_pass(
    case: StudyCase, genes: pd.Index, correlation: float | None, **settings: Any
) -> stats.VoomResult:
    """One run of the voom that the case asks for. `settings` has the libraries, and may have a span."""
    options, design = case.options, case.voom_design
    settings = {"span": options.span, "weights": case.weights_of(genes)} | settings
    settings["correct_low_counts"] = options.centering
    if design.random_terms:
        return stats.voom_with_dream_weights(
            case.values_of(genes), design, depth_correction=options.depth_correction, **settings
        )
    voom: Any = stats.voom_with_quality_weights if options.quality_weights else stats.voom
    blocks = {} if correlation is None else {"block": case.block, "correlation": correlation}
    return voom(
        case.values_of(genes), design, quantile_normalize=options.quantile_normalize, **settings, **blocks
    )


def own_correlation(case: StudyCase, design: Design, values: Floats, weights: Floats | None) -> float | None:
    """The correlation within blocks, as given or as estimated."""
    if case.block is None or case.options.correlation is not None:
        return case.options.correlation
    return stats.duplicate_correlation(values, design, case.block, weights).consensus


def own_weights(case: StudyCase, ledger: StudyLedger) -> Weighted:
    """What cytepool must go on to fit. What R cannot check of it is checked here."""
    genes, options = case.fitted_genes(), case.options
    everyone = np.ones(len(genes), dtype=bool)
    if case.from_counts:
        libraries = own_libraries(case, case.passing_filter(), ledger)
        found = voom_pass(case, genes, None, **libraries)
        if options.centering:
            counts, sizes = case.values_of(genes), libraries["library_sizes"] * libraries["norm_factors"]
            check_low_counts(ledger, counts, sizes, genes)
            if not options.quantile_normalize:
                plain = stats.log_cpm(counts, library_sizes=sizes, correct_low_counts=True)
                pair = found.log_cpm.T, shrunk(case.voom_design, sizes, counts, plain).T
                ledger.compare("log expression corrected for depth", "closed form", *pair, genes=genes)
        if options.centering and found.trend.used.any():
            _check_floor(ledger, found.trend)
        _check_reading(ledger, case, genes, found, libraries)
        if case.block is not None:
            correlation = own_correlation(case, case.voom_design, found.log_cpm, found.weights)
            found = voom_pass(case, genes, correlation, **libraries)
        return Weighted(
            genes, found.log_cpm, found.weights, everyone, found.fit, found.sample_weights, libraries
        )
    values = case.values_of(genes)
    values = stats.quantile_normalize(values) if options.quantile_normalize else values
    weighted = Weighted(genes, values, case.weights_of(genes), everyone)
    if not options.quality_weights:
        return weighted
    quality = stats.array_weights(values, case.design.fixed_only(), weighted.weights)
    prior = np.ones(values.shape) if weighted.weights is None else weighted.weights
    return replace(weighted, weights=prior * quality[:, None], quality=quality)


def _check_floor(ledger: StudyLedger, trend: stats.MeanVarianceTrend) -> None:
    """The trend is nowhere below the first percentile of its points, and is cut off only there."""
    least, floor = trend.curve_y.min(), np.percentile(trend.sqrt_sd[trend.used], 1)
    is_cut_off = (trend.curve_y == least).sum() > 1
    expected = floor if is_cut_off else max(least, floor)
    ledger.compare("floor of the trend", "closed form", [least], [expected], labels=["trend"])


def _check_reading(
    ledger: StudyLedger, case: StudyCase, genes: pd.Index, found: Any, libraries: dict[str, Any]
) -> None:
    """Where on R's trend the weights are read.

    That is further right by log2(geometric / harmonic mean library) - 0.25, and without the effects of any
    factors that would bias them.
    """
    design, options, prior = case.voom_design, case.options, case.weights_of(genes)
    sizes, is_mixed = libraries["library_sizes"] * libraries["norm_factors"], bool(design.random_terms)
    plain: Any = found
    if options.depth_correction and is_mixed:
        plain = voom_pass(case.with_options(depth_correction=False), genes, None, **libraries)
    left_out = biasing_factors(design, sizes) if options.centering else []
    if left_out or found.left_out:
        ledger.compare_names("factors left out of the weights", found.left_out, left_out)
    if not left_out and plain is found:
        return
    if left_out:
        fitted = fitted_without(design, left_out, plain.log_cpm)
    else:
        fitted = np.where(np.isnan(plain.fit.fitted_values), plain.log_cpm, plain.fit.fitted_values)
    prior = np.ones((len(sizes), 1)) if prior is None else prior / (prior.mean(axis=0) if is_mixed else 1)
    sizes = np.log2(sizes + 1)
    shift = max(np.log2(np.average(np.exp2(sizes.mean() - sizes), weights=prior.mean(axis=1))) - 0.25, 0)
    places = fitted + (sizes - np.log2(1e6))[:, None] + shift * (plain is not found)
    quality = 1 if found.sample_weights is None else found.sample_weights[:, None]
    expected = prior * quality / np.interp(places, plain.trend.curve_x, plain.trend.curve_y) ** 4
    ledger.compare("weights corrected for depth", "mixed fit", found.weights.T, expected.T, genes=genes)
