"""Which tests a user means: by name, by expression, by term, or by saying nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any, TypeVar

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import FormulaError, InputError, listing, suggestion
from cytepool.formula import INTERCEPT, Design, contrast_matrix, term_contrasts
from cytepool.formula.descriptions import DONOR_COLUMN
from cytepool.results.calls import Coef, title_of
from cytepool.results.marginal_means import listed
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.results.result import Result

Tested = Result[ModeratedFit]
AnyTested = TypeVar("AnyTested", bound=Tested)
Contrasts = Mapping[str | None, Mapping[str, Floats]]
"""For each cell type, weights on the coefficients by name."""


def whole_design(result: Tested) -> Design:
    """The design with every coefficient, including any that some cell type cannot estimate."""
    return result._first.coverage.whole


def default_tests(result: Tested) -> tuple[str, ...]:
    """The contrasts, or else every coefficient that is a difference or a slope.

    Without an intercept, coefficients may be mean expression levels, and testing those against zero
    would call every feature significant.
    """
    design, contrasts = whole_design(result), result._first.contrasts
    if contrasts:
        return tuple(contrasts)
    names = tuple(name for name in design.coefficient_names if name != INTERCEPT)
    if not names:
        raise InputError(f"The model has only an intercept. To test it, name it: {INTERCEPT!r}")
    if INTERCEPT not in design.coefficient_names:
        example = f", such as '{names[1]} - {names[0]}'" if len(names) > 1 else ""
        raise InputError(
            "Name what to test. The formula has no intercept, so its coefficients are group means and not "
            f"differences. Give a contrast{example}, or use with_pairs or test_term (--pairs, --term). The "
            f"coefficients are {listing(names, 20)}"
        )
    return names


def chosen_tests(part: ModeratedFit, coef: Any) -> dict[str, Floats]:
    """The weights of each name or expression in `coef`, which is one of them or a list."""
    design, contrasts = part.coverage.whole, part.contrasts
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


def default_coef(result: Tested) -> str | tuple[str, ...]:
    """What `top_table` tests by default: the only one of `default_tests`, or all of them jointly."""
    names = default_tests(result)
    columns = {column for variable in whole_design(result).variables for column in variable.columns}
    if len(names) > 1 and len(columns) > 1 and not (result._first.contrasts or result.options.get("like_r")):
        raise InputError(
            f"Name what to test, as in top_table({names[0]!r}). One test of all coefficients would call a "
            f"gene significant if any of {listing(sorted(columns))} changed it. The coefficients are "
            f"{listing(names, 20)}, and test_term takes the terms "
            f"{listing(whole_design(result).term_names, 20)}"
        )
    return names if len(names) > 1 else names[0]


def names_to_test(result: Tested, coef: str | Sequence[str] | None) -> list[str]:
    """The names in `coef` or, for None, the `default_tests` that some cell type can make."""
    if coef is not None:
        return list(chosen_tests(result._first, coef))
    names, able = default_tests(result), set[str]()
    for part in result.parts.values():
        able.update(part.coverage.estimable(chosen_tests(part, names)))
    return [name for name in names if name in able or not able]


def why_untested(result: Tested, coef: Coef) -> dict[str | None, str]:
    """The cell types that cannot make a test, each with the reason."""
    reasons = {}
    for key, part in result.parts.items():
        _, why_not = part.coverage.restrict(as_matrix(chosen_tests(part, coef)))
        if any(why_not):
            reasons[key] = next(filter(None, why_not))
    return reasons


def main_tests(result: Tested, tests: Mapping[str, Coef]) -> dict[str, Coef]:
    """The tests but for the donors' own coefficients, as of `~ donor + group`, unless there are no others."""
    design = whole_design(result)
    terms = [place for place, name in enumerate(design.term_names) if DONOR_COLUMN.fullmatch(name)]
    own = set(np.array(design.coefficient_names)[np.isin(design.column_terms, terms)])
    return {
        name: coef for name, coef in tests.items() if not (isinstance(coef, str) and coef in own)
    } or dict(tests)


def usual_tests(result: Tested) -> list[str]:
    """The tests that are made if none is named. A model without an intercept has none."""
    try:
        return names_to_test(result, None)
    except InputError:
        return []


def titled_tests(
    result: AnyTested, coefs: str | Sequence[Coef] = (), terms: str | Sequence[Coef] = ()
) -> tuple[AnyTested, dict[str, Coef]]:
    """The result with the contrasts that the terms need, and by its title what `top_table` takes for each.

    If no test is named, they are those of `all_tables`.
    """
    coefs, terms = ([each] if isinstance(each, str) else list(each) for each in (coefs, terms))
    tests = {title_of(coef): coef for coef in (coefs if coefs or terms else names_to_test(result, None))}
    for term in terms:
        result, tests[title_of(listed(term))] = with_term(result, term)
    return result, tests


def with_term(result: AnyTested, term: str | Sequence[str]) -> tuple[AnyTested, list[str]]:
    """The result with the contrasts that test a term, and their names."""
    contrasts = contrasts_of_term(result, term)
    return with_part_contrasts(result, contrasts), list(next(iter(contrasts.values())))


def contrasts_of_term(result: Tested, term: str | Sequence[str]) -> Contrasts:
    """The contrasts that test a term in each cell type, under the same names in all."""
    grids = {key: part.reference_grid() for key, part in result.parts.items()}
    found = {key: term_contrasts(grid.design, term, grid.present) for key, grid in grids.items()}
    names = next(iter(found.values()))
    return {key: dict(zip(names, each.values(), strict=True)) for key, each in found.items()}


def with_part_contrasts(result: AnyTested, contrasts: Contrasts) -> AnyTested:
    """The result with each cell type's own further contrasts."""
    parts = {
        key: replace(part, contrasts={**part.contrasts, **contrasts[key]})
        for key, part in result.parts.items()
    }
    return replace(result, parts=parts)
