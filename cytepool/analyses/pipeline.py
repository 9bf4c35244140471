"""The one pipeline behind `limma`, `dream`, their forms that start from counts, and `dreamlet`.

`run_pipeline` reads as the analysis. The steps that concern the model follow it, and those that prepare the
data are in `cytepool.study`.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError
from cytepool.formula import Design, Formula
from cytepool.options import DreamOptions, DreamVoomOptions, MixedModelOptions, among, resolve
from cytepool.results import ModeratedFit
from cytepool.results.chosen_tests import named_contrasts
from cytepool.results.summaries import label_counts
from cytepool.results.tables import Tests
from cytepool.stats.mixed_models.fixed_effects import NO_CONTRASTS
from cytepool.study import Dataset, usable_samples
from cytepool.study.comparisons import require_comparisons
from cytepool.study.coverage import Coverage
from cytepool.study.designs import (
    block_codes,
    block_correlation,
    design_for,
    median_correlation,
    with_random_block,
)
from cytepool.study.libraries import filter_features, normalize_libraries
from cytepool.study.scales import checked_log_values
from cytepool.study.weighting import adjust_log_values, default_voom_options, voom_weights, weights_design

_PAST_KENWARD_ROGER = (
    "The model is past the size limit of weighted Kenward-Roger, so the df are Satterthwaite's"
)


def run_pipeline(
    data: Dataset,
    formula: Formula,
    options: DreamVoomOptions,
    *,
    from_counts: bool,
    min_residual_df: float = 0,
) -> ModeratedFit:
    """Test every feature of a bulk study, or of one cell type of a cube.

    Args:
        data: The values, matched to a checked sample table by `for_each_study`.
        formula: The model. Without random terms the fits are limma's, and with them dream's.
        options: Those of the public function. A step that is left out needs none.
        from_counts: Whether to filter, normalise and weight. A cube's counts always are.
        min_residual_df: Fits with fewer residual degrees of freedom are not tested, as in dreamlet.
    """
    if not (from_counts or data.is_pseudobulk_counts):
        data = checked_log_values(data, check_scale=options["check_scale"])
    data = usable_samples(data, formula, options)  # Those that have every variable.
    asked = formula
    data, formula, options = with_random_block(data, formula, options)
    if formula is not asked:  # limma's functions have no options for a mixed model.
        options = among(MixedModelOptions, resolve(DreamOptions, {"like_r": options["like_r"]})) | options
    data, plan = plan_tests(data, formula, options)  # model.matrix and makeContrasts
    if from_counts or data.is_pseudobulk_counts:
        voom = options if from_counts else default_voom_options(options)
        data, voom_design = weights_design(data, formula, plan.design, voom)
        data = filter_features(data, voom_design, voom)  # filterByExpr
        plan.require_limits(len(data.features))
        data = normalize_libraries(data, voom_design, voom)  # calcNormFactors
        data = voom_weights(data, formula, voom_design, voom)  # voom, or voomWithDreamWeights
    quality = None
    if not from_counts:
        plan.require_limits(len(data.features))
        data, quality = adjust_log_values(data, plan.design, options)  # normalizeQuantiles and arrayWeights
    data, correlation = block_correlation(data, plan.design, plan.block, options)  # duplicateCorrelation
    tests = fit_models(data, plan, correlation, options)  # lmFit, or dream
    if formula is not asked and isinstance(tests.fit, stats.MixedModelFit):
        correlation = median_correlation(tests.fit)
    if plan.design.random_terms and not options["test_unreliable"]:
        min_residual_df = max(min_residual_df, 1)
    return moderate(data, plan, tests, options, min_residual_df, correlation, quality)  # eBayes


@dataclass(frozen=True)
class Plan:
    """A model and its contrasts, known to be usable before anything is fitted."""

    formula: Formula
    design: Design
    coverage: Coverage
    contrasts: Mapping[str, Floats]
    block: Integers | None
    ddf: str

    def require_limits(self, n_features: int) -> None:
        """Refuse a fit of this many features if it is past a limit."""
        if self.design.random_terms:
            stats.require_mixed_model_limits(
                self.design, n_features, kenward_roger=self.ddf == "kenward-roger"
            )


def plan_tests(data: Dataset, formula: Formula, options: DreamOptions) -> tuple[Dataset, Plan]:
    """The data with any dropped terms on record, and the plan."""
    data, design, coverage = design_for(data, formula)
    contrasts = named_contrasts(coverage.whole, options["contrasts"])
    if options["check_scale"]:
        require_comparisons(data, design, coverage.estimable(contrasts))
    ddf = options["ddf"] if design.random_terms else "residual"
    if ddf == "kenward-roger-weighted" and not stats.kenward_roger_is_within_limit(design):
        ddf, data = "satterthwaite", data.with_note(_PAST_KENWARD_ROGER)
    return data, Plan(formula, design, coverage, contrasts, block_codes(data, formula, options), ddf)


def fit_models(
    data: Dataset,
    plan: Plan,
    correlation: float | None,
    options: DreamOptions,
    saved: stats.MixedModelFit | None = None,
) -> Tests:
    """Fit every feature, unless its fit was `saved`. Any other tests are made from the ones returned."""
    design, n_threads = plan.design, options["n_threads"]
    tests: Tests
    if design.random_terms:
        fit = saved or stats.fit_mixed_model(
            data.values, design, data.weights, n_threads=n_threads, start=_start(data, design)
        )
        tests = stats.fixed_effect_tests(fit, NO_CONTRASTS, plan.ddf, n_threads=n_threads)
    else:
        linear = stats.fit_linear_model(
            data.values, design, data.weights, block=plan.block, correlation=correlation, n_threads=n_threads
        )
        tests = stats.linear_tests(linear, design.coefficient_names[0], exact=options["exact_contrasts"])
    if not tests.fit.has_fit.any():
        raise InputError(f"No feature could be fitted: {label_counts(tests.fit.status)}")
    return tests


def moderate(
    data: Dataset,
    plan: Plan,
    tests: Tests,
    options: DreamOptions,
    min_residual_df: float,
    correlation: float | None,
    sample_weights: Floats | None,
) -> ModeratedFit:
    """The fits with the prior of their variances. `top_table` then moderates whichever test is asked for."""
    is_mixed = bool(plan.design.random_terms)
    options = options | {
        "trend": is_mixed if options["trend"] is None else options["trend"],
        "robust": is_mixed if options["robust"] is None else options["robust"],
    }
    prior = stats.MODERATIONS[options["moderation"] if is_mixed else "residual"](
        tests.fit,
        trend=options["trend"],
        robust=options["robust"],
        prior_estimator=options["prior_estimator"],
        min_residual_df=min_residual_df,
    )
    return ModeratedFit(
        data=data,
        formula=plan.formula,
        design=plan.design,
        options=options,
        fit=tests.fit,
        coverage=plan.coverage,
        contrasts=plan.contrasts,
        first_tests=tests,
        prior=prior,
        min_residual_df=min_residual_df,
        correlation=correlation,
        sample_weights=sample_weights,
    )


def _start(data: Dataset, design: Design) -> stats.MixedModelEstimates | None:
    """voom's maximum likelihood fit, if it has these samples and random terms."""
    if data.weighting is None:
        return None
    earlier, later = (
        [(t.name, t.matrix.shape) for t in each.random_terms] for each in (data.weighting.design, design)
    )
    return data.weighting.result.fit if earlier == later else None
