"""Whatever the text, the outcome is a result or one of our own errors."""

import random
import warnings
from collections import Counter

import numpy as np

from cytepool.errors import ContrastWarning, InputError
from cytepool.formula import Design, contrast_matrix, require_estimable
from cytepool.formula.functions import FUNCTIONS

SEED = 0
ROUNDS = 3000
CONSTANTS = [
    "0",
    "1",
    "2",
    "3",
    ".5",
    "1e308",
    "1e-320",
    "TRUE",
    "'x'",
    "c(1, 2)",
    "c(30, 1e308)",
    "''",
    "2L",
]
OPERATORS = [*"++++--**//::^|&<>", "||", "%in%", "=="]
KEYWORDS = [
    "df",
    "degree",
    "knots",
    "Boundary.knots",
    "levels",
    "labels",
    "ref",
    "raw",
    "scale",
    "x",
    "first",
]
NOISE = "()`'\"\\,=~ \n\0%!.$;#[{_é²\u0663\ud800\U0001f9ec"


def expression(rng, names, depth):
    def inner():
        return expression(rng, names, depth - 1)

    draw = rng.random()
    if depth == 0 or draw < 0.25:
        return rng.choice(names if rng.random() < 0.7 else CONSTANTS)
    if draw < 0.55:
        return inner() + rng.choice(OPERATORS) + inner()
    if draw < 0.7:
        return rng.choice(["({})", "({})", "-{}", "!{}", "(1|{})", "({}|b)"]).format(inner())
    options = (
        rng.choice(["", rng.choice(KEYWORDS) + "="]) + rng.choice([inner(), *CONSTANTS])
        for _ in range(rng.choice([0, 0, 1, 1, 2]))
    )
    return f"{rng.choice(list(FUNCTIONS))}({', '.join([inner(), *options])})"


def texts(names):
    """Expressions of the grammar, some damaged, and plain noise."""
    rng = random.Random(SEED)
    for _ in range(ROUNDS):
        characters = list(expression(rng, names, rng.randint(1, 4)))
        for _ in range(rng.choice([0, 0, 0, 1, 20])):
            start = rng.randrange(len(characters) + 1)
            noise = rng.choice([*NOISE, "", chr(rng.randrange(0x3000))])
            characters[start : start + rng.randint(0, 2)] = noise
        yield "".join(characters)


def test_formulas(samples):
    outcomes = Counter()
    for text in texts([f"`{name}`" for name in samples]):
        try:
            with warnings.catch_warnings(action="error"):
                design = Design.from_formula("~" + text, samples)
                again = Design.from_formula(str(design.formula), samples)
                assert np.isfinite(design.matrix).all(), text
                assert again.coefficient_names == design.coefficient_names, text
                assert np.array_equal(again.matrix, design.matrix), text
                require_estimable(design)
            outcomes["design"] += 1
        except InputError:
            outcomes["error"] += 1
    assert min(outcomes["design"], outcomes["error"]) > ROUNDS / 10


def test_contrasts(samples):
    design = Design.from_formula("~ a * b + `cell type` + poly(x, 2)", samples)
    outcomes = Counter()
    for text in texts(design.coefficient_names):
        try:
            with warnings.catch_warnings(action="error"):
                warnings.simplefilter("ignore", ContrastWarning)
                names, matrix = contrast_matrix(design, text)
                assert np.isfinite(matrix).all(), text
            outcomes["contrast"] += len(names)
        except InputError:
            outcomes["error"] += 1
    assert min(outcomes["contrast"], outcomes["error"]) > ROUNDS / 10
