"""What a contrast compares: which samples, and whether it compares anything at all."""

import re
from collections.abc import Mapping
from itertools import product
from math import prod

import numpy as np

from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError, listing, quoted
from cytepool.formula import INTERCEPT, Design
from cytepool.runtime.threads import serial_blas
from cytepool.study.coverage import term_variables
from cytepool.study.dataset import Dataset
from cytepool.study.scales import OVERRIDE, are_ratios

_ROUNDING = 1e-7

LevelWeights = list[tuple[dict[str, str], float]]
"""Combinations of levels, each by variable, with their weights."""


@serial_blas()
def require_comparisons(data: Dataset, design: Design, contrasts: Mapping[str, Floats]) -> None:
    """Refuse a contrast that tests a level of expression against zero, which every feature would pass.

    Such an estimate moves when a constant is added to all values. Log-ratios may be tested so, and so may
    any log values under a model with nothing but an intercept, where nothing else can be meant.
    """
    if not contrasts:
        return
    shift = _shift(design)
    levels = [name for name, weights in contrasts.items() if _is_level(weights, shift)]
    from_counts = data.weighting is not None or not data.is_log
    if not levels or (
        not from_counts and (design.coefficient_names == (INTERCEPT,) or are_ratios(data.values))
    ):
        return
    raise InputError(
        f"{quoted(levels[0])} is a level of expression, not a comparison, so nearly every {data.noun} would "
        f"differ from zero. {_meant(design, shift, [contrasts[name] for name in levels])} If the values are "
        f"log-ratios or differences, {OVERRIDE}"
    )


def _shift(design: Design) -> Floats:
    """How far each coefficient moves when 1 is added to all values."""
    if INTERCEPT in design.coefficient_names:
        return np.array([float(name == INTERCEPT) for name in design.coefficient_names])
    scales = np.abs(design.matrix).max(axis=0)
    shift = np.linalg.lstsq(design.matrix / scales, np.ones(design.n_samples), rcond=None)[0]
    return np.where(np.abs(shift) > _ROUNDING, shift, 0) / scales


def _is_level(weights: Floats, shift: Floats) -> bool:
    return bool(abs(weights @ shift) > _ROUNDING * (np.abs(weights) @ np.abs(shift)))


def _meant(design: Design, shift: Floats, contrasts: list[Floats]) -> str:
    """The comparison that was probably meant by these tests of means."""
    names = np.array(design.coefficient_names)
    means, asked = names[np.isclose(shift, 1)].tolist(), names[np.any(contrasts, axis=0)].tolist()
    if INTERCEPT in means and len(names) > 1:
        return f"The other coefficients are differences from the intercept: test {listing(names[1:])}."
    if len(means) < 2:
        return "Give the formula an intercept and a term to compare, and test that term."
    asked = [name for name in means if name in asked] or means
    base = asked[0] if len(contrasts) > 1 else next(name for name in means if name != asked[-1])
    differences = [f"{name} - {base}" for name in (asked[1:] if len(contrasts) > 1 else asked[-1:])]
    return f"Test a contrast whose weights on the means sum to zero, such as {listing(differences)}."


@serial_blas()
def samples_compared(design: Design, contrasts: Floats) -> Flags:
    """The samples that some contrast sets against each other.

    They are those that count in its estimate once the terms that only adjust it are left out: the terms
    that share no variable with its own, directly or through an interaction.
    """
    terms, compared = term_variables(design), np.zeros(design.n_samples, dtype=bool)
    scales, shift = np.abs(design.matrix).max(axis=0), _shift(design)
    for weights in contrasts:
        linked = _linked_variables(design, weights)
        columns = np.array([term < 0 or terms[term] <= linked for term in design.column_terms])
        matrix, wanted = (design.matrix / scales)[:, columns], (weights / scales)[columns]
        if not _is_level(weights, shift):
            matrix, wanted = np.column_stack([matrix, np.ones(len(matrix))]), np.append(wanted, 0)
        influence = np.abs(np.linalg.lstsq(matrix.T, wanted, rcond=1e-10)[0])
        compared |= influence > _ROUNDING * influence.max()
    return compared


def _linked_variables(design: Design, weights: Floats) -> set[str]:
    """The variables of a contrast's own terms, and those that they interact with."""
    terms = term_variables(design)
    own = set().union(*(terms[term] for term in design.column_terms[weights != 0] if term >= 0))
    return own.union(*(names for names in terms if names & own))


def level_weights(design: Design, weights: Floats) -> LevelWeights:
    """A contrast as weights on combinations of levels, which say the same under any coding of the factors.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ group", pd.DataFrame({"group": ["mild", "severe"]}))
    >>> level_weights(design, np.array([0.0, 1.0]))
    [({'group': 'severe'}, 1.0), ({'group': 'mild'}, -1.0)]
    """
    linked = _linked_variables(design, weights)
    first_levels = {
        each.name: each.levels[0]
        for each in design.variables
        if each.name in linked and each.levels and each.kind != "ordered"
    }
    found = []
    for column in np.flatnonzero(weights).tolist():
        factors = _coded_levels(design, column)
        for levels in product(*factors.values()):
            cell = first_levels | {name: level for name, (level, _) in zip(factors, levels, strict=True)}
            found.append((cell, float(weights[column]) * prod(sign for _, sign in levels)))
    return found


def _coded_levels(design: Design, column: int) -> dict[str, list[tuple[str, int]]]:
    """For each variable of a coefficient, its level with the sign 1, and any reference with the sign -1."""
    if (term := design.column_terms[column]) < 0:
        return {}
    assert design.formula is not None
    name, known = design.coefficient_names[column], {each.name: each for each in design.variables}
    variables = [known[str(node)] for node in design.formula.fixed.terms[term]]
    parts = re.fullmatch(":".join(f"{re.escape(each.name)}(.*)" for each in variables), name, re.DOTALL)
    assert parts is not None
    coded = {}
    for place, variable in enumerate(variables, 1):
        level = parts[place]
        if variable.kind == "ordered" or not variable.levels:
            coded[variable.name] = [(" ".join([level or "slope", *variable.levels]), 1)]
            continue
        at_first = name[: parts.start(place)] + variable.levels[0] + name[parts.end(place) :]
        has_reference = at_first not in design.coefficient_names
        coded[variable.name] = [(level, 1), *[(variable.levels[0], -1)] * has_reference]
    return coded
