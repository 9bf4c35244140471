"""`dream`: from log expression to tests."""

from dataclasses import replace
from typing import Any, Unpack

from cytepool import stats
from cytepool.analyses.each_study import for_each_study
from cytepool.analyses.fit_and_test import fit_and_test, plan_tests
from cytepool.analyses.shareable import DifferentialExpression
from cytepool.formula import Formula
from cytepool.options import DreamOptions, VoomOptions, among, resolve, takes_options
from cytepool.results import TestedPart
from cytepool.study import Dataset, usable_samples
from cytepool.study.scales import checked_log_values
from cytepool.study.supplied_weights import multiply_weights
from cytepool.study.weighting import weigh

_AFTER_VOOM = {"quality_weights": False, "quantile_normalize": False}


@takes_options
def dream(data: Any, formula: str | Formula, **options: Unpack[DreamOptions]) -> DifferentialExpression:
    """A mixed model of each feature's log expression, with moderated tests (Hoffman and Roussos 2021).

    This is `dream` and then `eBayes`. Without random terms it is `limma`. A missing value is left out of
    its feature's fit.

    Args:
        data: Log expression, in any form that `voom` takes, or the result of `voom`. A cube holds
            counts, so it first goes through `voom`.
        formula: As in R, such as "~ group + age + (1|donor)".

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, study.formula, samples=study.samples)
    >>> dream(weighted, study.formula).top_table("grouptreated").df_method.iloc[0]
    'kenward-roger-weighted'
    """
    return for_each_study(DifferentialExpression, "dream", dream_steps, data, formula, options)


def dream_steps(data: Dataset, formula: Formula, options: DreamOptions) -> TestedPart:
    """The tests of log expression, or of voom's result, whose blocks carry over."""
    if data.is_pseudobulk_counts:
        voom = resolve(VoomOptions, among(VoomOptions, options) | _AFTER_VOOM)
        data, plan = plan_tests(usable_samples(data, formula, options), formula, options)
        data = weigh(data, formula, plan.design, voom, plan.require_limits)
        options = options | {"weights": None}
    if data.weighting is not None and options["block"] is None and not formula.has_random_terms:
        earlier = data.weighting.options
        correlation = earlier["correlation"] if options["correlation"] is None else options["correlation"]
        options = options | {"block": earlier["block"], "correlation": correlation}
    data = checked_log_values(data, check_scale=options["check_scale"])
    data, plan = plan_tests(usable_samples(data, formula, options), formula, options)
    plan.require_limits(len(data.features))
    if options["quantile_normalize"]:
        data = replace(data, values=stats.quantile_normalize(data.values, n_threads=options["n_threads"]))
        data = data.with_note("The values are quantile normalised")
    if not options["quality_weights"]:
        return fit_and_test(data, plan, options)
    fixed = plan.design.fixed_only()
    quality = stats.array_weights(data.values, fixed, data.weights, n_threads=options["n_threads"])
    data = replace(data, weights=multiply_weights(data.weights, quality))
    return replace(fit_and_test(data, plan, options), sample_weights=quality)
