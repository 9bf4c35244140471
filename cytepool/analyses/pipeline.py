"""The one pipeline behind `limma`, `dream`, their forms that start from counts, and `dreamlet`.

`run_pipeline` reads as the analysis. The steps that concern the model follow it, and those that prepare the
data are in `cytepool.study`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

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
from cytepool.study.weighting import (
    adjust_log_values,
    default_voom_options,
    has_low_counts,
    most_prior_df,
    voom_weights,
    weights_design,
)

_PAST_KENWARD_ROGER = (
    "The model is past the size limit of weighted Kenward-Roger, so the degrees of freedom are "
    "Satterthwaite's"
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
    has_counts = from_counts or data.is_pseudobulk_counts
    if not has_counts:
        data = checked_log_values(data, check_scale=options["check_scale"])
    data = usable_samples(data, formula, options)  # Those that have every variable.
    data, plan = plan_tests(data, formula, options, min_residual_df)  # model.matrix and makeContrasts
    if has_counts:
        voom = plan.options if from_counts else default_voom_options(plan.options)
        data, voom_design = weights_design(data, plan.formula, plan.design, voom)
        data = filter_features(data, voom_design, voom)  # filterByExpr
        plan.require_limits(len(data.features))
        data = normalize_libraries(data, voom_design, voom)  # calcNormFactors
        data = voom_weights(data, plan.formula, voom_design, voom)  # voom, or voomWithDreamWeights
    quality = None
    if not from_counts:
        plan.require_limits(len(data.features))
        data, quality = adjust_log_values(data, plan.design, options)  # normalizeQuantiles and arrayWeights
    data, correlation = block_correlation(data, plan.design, plan.block, plan.options)  # duplicateCorrelation
    tests = fit_models(data, plan, correlation)  # lmFit, or dream
    return moderate(data, plan, tests, correlation, quality)  # eBayes


@dataclass(frozen=True)
class Plan:
    """A model with its contrasts and methods, known to be usable before anything is fitted.

    Attributes:
        formula: The model, with any `block` that is fitted as a random intercept.
        design: What these samples can fit of it.
        coverage: Which contrasts of the whole study's coefficients that can test.
        contrasts: The user's contrasts, as weights on those coefficients.
        options: The options, with the defaults that depend on the model filled in.
        block: Each sample's block, if the blocks share one correlation.
        ddf: The method for a mixed model's degrees of freedom.
        min_residual_df: Fits with fewer residual degrees of freedom are not tested.
        has_random_block: Whether the formula's random term stands for `block`.
    """

    formula: Formula
    design: Design
    coverage: Coverage
    contrasts: Mapping[str, Floats]
    options: DreamVoomOptions
    block: Integers | None
    ddf: str
    min_residual_df: float
    has_random_block: bool = False

    def require_limits(self, n_features: int) -> None:
        """Refuse a fit of this many features if it is past a limit."""
        if self.design.random_terms:
            stats.require_mixed_model_limits(
                self.design, n_features, kenward_roger=self.ddf == "kenward-roger"
            )


def plan_tests(
    data: Dataset, asked: Formula, options: DreamVoomOptions, min_residual_df: float
) -> tuple[Dataset, Plan]:
    """The data with any dropped terms on record, and the plan."""
    data, formula, options = with_random_block(data, asked, options)
    data, design, coverage = design_for(data, formula)
    contrasts = named_contrasts(coverage.whole, options["contrasts"])
    if options["check_scale"]:
        require_comparisons(data, design, coverage.estimable(contrasts))
    is_mixed, ddf = bool(design.random_terms), "residual"
    options = options | {
        "trend": is_mixed if options["trend"] is None else options["trend"],
        "robust": is_mixed if options["robust"] is None else options["robust"],
    }
    if is_mixed:  # limma's functions have no options for a mixed model, which their `block` may make.
        options = among(MixedModelOptions, resolve(DreamOptions, {"like_r": options["like_r"]})) | options
        ddf, min_residual_df = options["ddf"], max(min_residual_df, 0 if options["test_unreliable"] else 1)
    if ddf == "kenward-roger-weighted" and not stats.kenward_roger_is_within_limit(design):
        ddf, data = "satterthwaite", data.with_note(_PAST_KENWARD_ROGER)
    block = block_codes(data, formula, options)
    return data, Plan(
        formula, design, coverage, contrasts, options, block, ddf, min_residual_df, formula is not asked
    )


def fit_models(
    data: Dataset, plan: Plan, correlation: float | None, saved: stats.MixedModelFit | None = None
) -> Tests:
    """Fit every feature, unless its fit was `saved`. Any other tests are made from the ones returned."""
    design, options, n_threads = plan.design, plan.options, plan.options["n_threads"]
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
        raise InputError(f"No {data.noun} could be fitted: {label_counts(tests.fit.status)}")
    return tests


def moderate(
    data: Dataset, plan: Plan, tests: Tests, correlation: float | None, sample_weights: Floats | None
) -> ModeratedFit:
    """The fits with the prior of their variances. `top_table` then moderates whichever test is asked for."""
    options = plan.options
    if options["low_count_moderation"] is None:
        options = options | {"low_count_moderation": has_low_counts(data)}
    if plan.has_random_block and isinstance(tests.fit, stats.MixedModelFit):
        correlation = median_correlation(tests.fit)
    prior = stats.MODERATIONS[options["moderation"] if plan.design.random_terms else "residual"](
        tests.fit,
        trend=options["trend"],
        robust=options["robust"],
        prior_estimator=options["prior_estimator"],
        min_residual_df=plan.min_residual_df,
        low_counts=options["low_count_moderation"],
        most_df=most_prior_df(data, plan.design) if options["low_count_moderation"] else inf,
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
        min_residual_df=plan.min_residual_df,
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
