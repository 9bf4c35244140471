"""The steps that every test of expression shares: check the model, then fit it and estimate the prior."""

from collections.abc import Mapping
from dataclasses import dataclass

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError
from cytepool.formula import Design, Formula
from cytepool.options import DreamOptions
from cytepool.results import TestedPart
from cytepool.results.chosen_tests import named_contrasts
from cytepool.results.summaries import tally
from cytepool.stats.mixed_models.fixed_effects import NO_CONTRASTS
from cytepool.study import Dataset
from cytepool.study.blocks import block_codes, block_correlation
from cytepool.study.cell_types.coverage import Coverage
from cytepool.study.comparisons import require_comparisons
from cytepool.study.designs import design_for

_PAST_KENWARD_ROGER = (
    "The model is past the size limit of weighted Kenward-Roger, so the df are Satterthwaite's"
)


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
    ddf = options["ddf"]
    if (
        design.random_terms
        and ddf == "kenward-roger-weighted"
        and not stats.kenward_roger_is_within_limit(design)
    ):
        ddf, data = "satterthwaite", data.with_note(_PAST_KENWARD_ROGER)
    return data, Plan(formula, design, coverage, contrasts, block_codes(data, formula, options), ddf)


def fit_and_test(
    data: Dataset,
    plan: Plan,
    options: DreamOptions,
    min_residual_df: float = 0,
    known: stats.MixedModelFit | None = None,
) -> TestedPart:
    """Fit every feature, unless the fit is `known`.

    Mixed fits with fewer residual df than `min_residual_df` are not moderated.
    """
    design, n_threads, correlation = plan.design, options["n_threads"], None
    tests: stats.LinearTests | stats.FixedEffectTests
    if design.random_terms:
        fit = known or stats.fit_mixed_model(
            data.values, design, data.weights, n_threads=n_threads, start=_start(data, design)
        )
        tests = stats.fixed_effect_tests(fit, NO_CONTRASTS, plan.ddf, n_threads=n_threads)
    else:
        if plan.block is not None:
            correlation, data = block_correlation(data, design, plan.block, options)
        linear = stats.fit_linear_model(
            data.values, design, data.weights, block=plan.block, correlation=correlation, n_threads=n_threads
        )
        tests = stats.linear_tests(linear, design.coefficient_names[0], exact=options["exact_contrasts"])
    if not tests.fit.has_fit.any():
        raise InputError(f"No feature could be fitted: {tally(tests.fit.status)}")
    options = options | {
        "trend": bool(design.random_terms) if options["trend"] is None else options["trend"],
        "robust": bool(design.random_terms) if options["robust"] is None else options["robust"],
    }
    prior = stats.MODERATIONS[options["moderation"]](
        tests.fit,
        trend=options["trend"],
        robust=options["robust"],
        prior_estimator=options["prior_estimator"],
        min_residual_df=min_residual_df,
    )
    fitted = data, plan.formula, design, options, tests.fit
    return TestedPart(*fitted, plan.coverage, plan.contrasts, tests, prior, min_residual_df, correlation)


def _start(data: Dataset, design: Design) -> stats.MixedModelEstimates | None:
    """voom's maximum likelihood fit, if it has these samples and random terms."""
    if data.weighting is None:
        return None
    earlier, later = (
        [(t.name, t.matrix.shape) for t in each.random_terms] for each in (data.weighting.design, design)
    )
    return data.weighting.result.fit if earlier == later else None
