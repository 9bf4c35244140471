"""`dream_voom`: from counts to tests."""

from typing import Any, Unpack

from cytepool.analyses.each_study import for_each_study
from cytepool.analyses.fit_and_test import fit_and_test, plan_tests
from cytepool.analyses.shareable import DifferentialExpression
from cytepool.formula import Formula
from cytepool.options import DreamVoomOptions, takes_options
from cytepool.results import TestedPart
from cytepool.study import Dataset, usable_samples
from cytepool.study.weighting import weigh


@takes_options
def dream_voom(
    data: Any, formula: str | Formula, **options: Unpack[DreamVoomOptions]
) -> DifferentialExpression:
    """From counts to tests: `voom` and then `dream`.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("paired", n_features=200)
    >>> result = dream_voom(study.counts, "~ group + (1|donor)", samples=study.samples)
    >>> list(result.top_table("grouptreated"))[:7]
    ['logFC', 'AveExpr', 't', 'P.Value', 'adj.P.Val', 'B', 'z.std']
    """
    return for_each_study(DifferentialExpression, "dream_voom", dream_voom_steps, data, formula, options)


def dream_voom_steps(
    data: Dataset, formula: Formula, options: DreamVoomOptions, min_residual_df: float = 0
) -> TestedPart:
    """The tests of one study's counts."""
    data, plan = plan_tests(usable_samples(data, formula, options), formula, options)
    data = weigh(data, formula, plan.design, options, plan.require_limits)
    return fit_and_test(data, plan, options, min_residual_df)
