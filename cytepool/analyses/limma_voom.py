"""`limma_voom`: `dream_voom` without random terms."""

from typing import Any, Unpack

from cytepool.analyses.dream_voom import dream_voom_steps
from cytepool.analyses.each_study import for_each_study
from cytepool.analyses.limma import fixed_formula
from cytepool.analyses.shareable import DifferentialExpression
from cytepool.formula import Formula
from cytepool.options import DreamVoomOptions, takes_options


@takes_options
def limma_voom(
    data: Any, formula: str | Formula, **options: Unpack[DreamVoomOptions]
) -> DifferentialExpression:
    """From counts to tests: `voom` and then `limma`.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=200)
    >>> result = limma_voom(study.counts, "~ group", samples=study.samples, block="donor")
    >>> 0 < result.part.correlation < 1
    True
    """
    formula = fixed_formula(formula, "limma_voom", "dream_voom")
    return for_each_study(DifferentialExpression, "limma_voom", dream_voom_steps, data, formula, options)
