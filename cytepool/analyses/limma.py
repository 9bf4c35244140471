"""`limma`: `dream` without random terms."""

from typing import Any, Unpack

from cytepool.analyses.dream import dream_steps
from cytepool.analyses.each_study import for_each_study
from cytepool.analyses.shareable import DifferentialExpression
from cytepool.errors import DesignError
from cytepool.formula import Formula, parse_formula
from cytepool.options import DreamOptions, takes_options


@takes_options
def limma(data: Any, formula: str | Formula, **options: Unpack[DreamOptions]) -> DifferentialExpression:
    """A linear model of each feature's log expression: `lmFit`, `contrasts.fit` and `eBayes` (Smyth 2004).

    It takes no random terms, so the options for mixed models have no effect. For repeated measures,
    `block` names the column for `duplicateCorrelation`.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, "~ 0 + group", samples=study.samples)
    >>> result = limma(weighted, "~ 0 + group", contrasts={"effect": "grouptreated - groupcontrol"})
    >>> len(result.top_table("effect"))
    200
    """
    formula = fixed_formula(formula, "limma", "dream")
    return for_each_study(DifferentialExpression, "limma", dream_steps, data, formula, options)


def fixed_formula(formula: str | Formula, function: str, alternative: str) -> Formula:
    """The formula, unless it has random terms, which `alternative` takes and `function` does not."""
    formula = parse_formula(formula)
    if formula.has_random_terms:
        raise DesignError(
            f"{function} fits no random terms, but the formula has {formula.random[0]}. Use {alternative}, "
            f"or the formula '{formula.fixed_only()}' with the column {formula.random[0].group} as block"
        )
    return formula
