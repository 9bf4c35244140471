"""Which tests a user means: by name, by expression, or by saying nothing."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import FormulaError, InputError, listing, suggestion
from cytepool.formula import INTERCEPT, Design, contrast_matrix


def default_tests(design: Design, contrasts: Mapping[str, Floats]) -> tuple[str, ...]:
    """The contrasts, or else every coefficient that is a difference or a slope.

    Without an intercept, coefficients may be mean expression levels, and testing those against zero
    would call every feature significant.
    """
    if contrasts:
        return tuple(contrasts)
    names = tuple(name for name in design.coefficient_names if name != INTERCEPT)
    if not names:
        raise InputError(f"The model has only an intercept. To test it, name it: {INTERCEPT!r}")
    if INTERCEPT not in design.coefficient_names:
        example = f", such as '{names[1]} - {names[0]}'" if len(names) > 1 else ""
        raise InputError(
            f"Name what to test. The formula has no intercept, so a comparison of groups needs a "
            f"contrast{example}, or with_pairs or test_term (--pairs, --term). The coefficients "
            f"are {listing(names, 20)}"
        )
    return names


def chosen_tests(design: Design, contrasts: Mapping[str, Floats], coef: Any) -> dict[str, Floats]:
    """The weights of each name or expression in `coef`, which is one of them or a list."""
    wanted: list[Any] = [coef] if isinstance(coef, str | Number) else list(coef)
    if not wanted or not all(isinstance(name, str) for name in wanted):
        raise TypeError(
            f"coef must be a name or a list of names, got {coef!r}. "
            f"Choose from {listing([*contrasts, *design.coefficient_names], 20)}"
        )
    chosen = {}
    for name in wanted:
        try:
            chosen[name] = contrasts[name] if name in contrasts else contrast_matrix(design, name)[1][0]
        except FormulaError as error:
            if not contrasts:
                raise
            known = f"{error}. The contrasts are {listing(contrasts, 20)}.{suggestion(name, contrasts)}"
            raise FormulaError(known) from None
    return chosen


def as_matrix(chosen: Mapping[str, Floats]) -> Floats:
    """The contrasts as the rows of a matrix."""
    return np.array(list(chosen.values()))


def named_contrasts(design: Design, contrasts: Any) -> dict[str, Floats]:
    """Contrasts in any form, as weights by name."""
    if contrasts is None or (isinstance(contrasts, Mapping | list | tuple) and not contrasts):
        return {}
    return dict(zip(*contrast_matrix(design, contrasts), strict=True))
