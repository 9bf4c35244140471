"""Random formulas."""

from random import Random

import pandas as pd

from rparity.analyses.designs.cases import ModelMatrix
from rparity.analyses.designs.catalogue import awkward_table
from rparity.engine.choices import chance, some

_FACTORS = (
    "group",
    "visit",
    "treated",
    "dose",
    "arm",
    "batch",
    "strain",
    "factor(time)",
    "as.factor(sex)",
    'relevel(factor(site), ref = "site2")',
)
_NUMBERS = ("rin", "age", "`cell count`", "rna.conc")
_POSITIVE = ("log({})", "log2({})", "log10({})", "sqrt({})", "I({}^2)", "I(2 * {} + 1)", "I({}/rin)")
_OUTERMOST = ("scale({})", "scale({}, scale = FALSE)", "poly({}, 2)", "ns({}, df = 2)", "bs({}, df = 4)")
_RANDOM = ("(1|donor)", "(1|batch:sex)", "(1|site/group)", "(rin|visit)", "(0 + arm|strain)", "(time||sex)")


def random_formula_case(rng: Random, n_features: int = 0) -> ModelMatrix:
    """A formula of every operator, function and random term, on some rows of a table of awkward columns.

    >>> random_formula_case(Random(1)).analysis
    'model_matrix'
    """
    pieces = [_expression(rng, rng.randint(0, 2)) for _ in range(rng.randint(1, 3))]
    pieces += some(rng, _RANDOM, 0, 2) if chance(rng, 30) else []
    if chance(rng, 40):
        pieces.insert(rng.randint(0, len(pieces)), rng.choice(("0", "-1", "1")))
    text = "~ " + " + ".join(pieces).replace("+ -1", "- 1")
    if chance(rng, 20):
        text += f" - {_expression(rng, 1)}"
    samples = awkward_table()
    return ModelMatrix("formula", pd.DataFrame(), samples.iloc[: len(samples) - rng.randint(0, 12)], text)


def _expression(rng: Random, depth: int) -> str:
    if depth == 0:
        return _variable(rng)
    left, right = _expression(rng, depth - 1), _expression(rng, rng.randint(0, depth - 1))
    operator = rng.choice((" + ", ":", " * ", "/", " %in% ", "^"))
    if operator == "^":
        return f"({left} + {right})^2"
    return f"({left}{operator}{right})" if chance(rng, 50) else f"{left}{operator}{right}"


def _variable(rng: Random) -> str:
    if not chance(rng, 50):
        return rng.choice(_FACTORS)
    text = rng.choice(_NUMBERS)
    for templates, percent in ((_POSITIVE, 40), (_OUTERMOST, 40)):
        if chance(rng, percent):
            text = rng.choice(templates).format(text)
    return text
