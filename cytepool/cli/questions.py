"""Which tests a command shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cytepool.errors import InputError

if TYPE_CHECKING:
    from cytepool.results import DifferentialExpression

Coef = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="The coefficient or contrast to test. Repeat it to test several together, by an F-test. Without "
        "it, each contrast is tested in turn or, if there are none, each coefficient but the intercept.",
    ),
]


def with_coefs(options: Mapping[str, Any], coef: list[str] | None) -> dict[str, Any]:
    """The options with each `--coef` among the contrasts, so that a wrong one is refused before the fit."""
    contrasts = options.get("contrasts", {})
    contrasts = contrasts | {name: name for name in coef or () if name not in contrasts}
    return {**options, "contrasts": contrasts} if contrasts else dict(options)


def require_pairs_for_by(pairs: str | None, by: list[str] | None) -> None:
    """Refuse `--by` without `--pairs`."""
    if by and pairs is None:
        raise InputError("--by needs --pairs: it names the groups within which the pairs are compared")


@dataclass(frozen=True, kw_only=True)
class Questions:
    """Coefficients or contrasts, terms, or the pairs of a column's levels."""

    coef: Coef = None
    term: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A factor, spline or interaction to test as a whole, by an F-test. Repeat it to test "
            "several together.",
        ),
    ] = None
    pairs: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Test each pair of this column's levels or, if it is numeric, its slope."
        ),
    ] = None
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Make the tests of --pairs within each level of this column."),
    ] = None

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.coef, self.term, self.pairs)) > 1:
            raise InputError("Give only one of --coef, --term and --pairs")
        require_pairs_for_by(self.pairs, self.by)

    def checked(self, formula: str, options: Mapping[str, Any]) -> dict[str, Any]:
        """`with_coefs`, once the formula is seen to have the terms and columns named."""
        from cytepool.formula import parse_formula
        from cytepool.formula.hypotheses import find_terms
        from cytepool.formula.reference_grid import require_fixed

        model = parse_formula(formula)
        for name in self.term or ():
            find_terms(model, name)
        for name in [self.pairs, *(self.by or ())] if self.pairs is not None else ():
            require_fixed(model, name)
        return with_coefs(options, self.coef)

    def chosen_in(
        self, result: "DifferentialExpression"
    ) -> "tuple[DifferentialExpression, str | list[str] | None]":
        """The result with the contrasts needed, and the one test to show. None stands for each in turn."""
        from cytepool.results.chosen_tests import with_term

        if self.term:
            return with_term(result, self.term)
        if self.pairs is not None:
            result = result.with_pairs(self.pairs, by=self.by or ())
        return result, self.coef[0] if self.coef and len(self.coef) == 1 else self.coef
