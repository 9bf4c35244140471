"""The rows of a model matrix that give adjusted means: the reference grid of Searle et al. (1980)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytepool import limits
from cytepool.arrays import Floats
from cytepool.errors import FormulaError, InputError, LimitError, listing, quoted, suggestion
from cytepool.formula.coding import indicator_factors, term_columns
from cytepool.formula.designs import Design
from cytepool.formula.evaluation import Evaluator
from cytepool.formula.formulas import Formula
from cytepool.formula.syntax import Node, names_in
from cytepool.formula.terms import Term
from cytepool.formula.values import Factor, Numbers, as_factor, from_column, level_label

_CURVE_POINTS = 50
_EPOCH, _DAY = pd.Timestamp(0), pd.Timedelta(days=1)


def require_fixed(formula: Formula, name: str) -> None:
    """Refuse a column that the fixed effects do not use."""
    if name not in (known := names_in(formula.fixed.variables)):
        hint = " It is a random effect." if name in formula.variables else suggestion(name, known)
        raise FormulaError(
            f"The fixed effects use no column {quoted(name)}.{hint} They use {listing(known, 20) or 'none'}"
        )


class ReferenceGrid:
    """The fixed effects of a design at chosen values of some columns, averaged over the others.

    As in emmeans, every level of another factor counts equally, and another number stands at its mean. A
    number that takes only two values counts as a factor.

    Args:
        design: As `Design.from_formula` made it.
        present: The positions of the samples whose levels, means and ranges count. By default, all.

    >>> samples = pd.DataFrame({"time": ["T1", "T2"] * 3, "sex": list("FFFFMM"), "age": [1, 1, 2, 2, 6, 6]})
    >>> points, rows = ReferenceGrid(Design.from_formula("~ time + sex + age", samples)).means(["time"])
    >>> points["time"].tolist(), rows.tolist()
    (['T1', 'T2'], [[1.0, 0.0, 0.5, 3.0], [1.0, 1.0, 0.5, 3.0]])
    """

    def __init__(self, design: Design, present: Any = slice(None)) -> None:
        formula, samples = design.formula, design.samples
        if formula is None or samples is None:
            raise InputError("A reference grid needs a design that was made from a formula")
        self.formula, self.present = formula, np.arange(len(samples))[present]
        self.samples = samples.reset_index(drop=True)
        evaluator = Evaluator(samples)
        variables = {node: evaluator.covariate(node) for node in formula.fixed.variables}
        self.indicators = indicator_factors(formula.fixed, variables)
        self.columns = {name: from_column(self.samples[name]) for name in names_in(variables)}
        declared = names_in(
            node for node, value in variables.items() if isinstance(value, Factor) and value.kind != "logical"
        )
        self.numbers = {
            name: value
            for name, value in self.columns.items()
            if isinstance(value, Numbers) and name not in declared and len(np.unique(value.values)) > 2
        }

    def is_numeric(self, column: str) -> bool:
        """Whether a column has a curve, and not levels."""
        require_fixed(self.formula, column)
        return column in self.numbers

    def means(
        self, columns: Sequence[str], at: Mapping[str, Any] | None = None
    ) -> tuple[pd.DataFrame, Floats]:
        """Every combination of the values of `columns`, the first varying fastest, and a row for each.

        A number in first place runs over its range, and a later one stands at its quartiles. `at` gives a
        column's values instead, or for any other column the values to average over.
        """
        at = {} if at is None else at
        if not isinstance(at, Mapping):
            raise TypeError(f"at must map columns to values, as in {{'age': 50}}, got {type(at).__name__}")
        for name in (*columns, *at):
            require_fixed(self.formula, name)
        if len(set(columns)) < len(columns):
            raise InputError(f"A column is named twice: {listing(columns)}")
        values = {name: self._values(name, at.get(name), columns) for name in self.columns}
        shape = [len(values[name]) for name in columns]
        if math.prod(shape) > limits.GRID_POINTS:
            raise LimitError(
                f"{listing(columns)} have {math.prod(shape):,} combinations, and the limit is "
                f"{limits.GRID_POINTS:,}. Choose some of their values with `at`"
            )
        places = dict(zip(columns, np.indices(shape[::-1]).reshape(len(shape), -1)[::-1], strict=True))
        blocks = [np.ones((math.prod(shape), int(self.formula.fixed.intercept)))]
        for term, full in zip(self.formula.fixed.terms, self.indicators, strict=True):
            names = names_in(term)
            others = tuple(axis for axis, name in enumerate(names) if name not in columns)
            average = self._term_on_grid(term, full, {name: values[name] for name in names}).mean(axis=others)
            block = average[tuple(places[name] for name in names if name in columns)]
            blocks.append(np.broadcast_to(block, (math.prod(shape), block.shape[-1])))
        points = {name: self._shown(name, values[name])[places[name]] for name in columns}
        return pd.DataFrame(points), np.hstack(blocks)

    def _values(self, name: str, given: Any, shown: Sequence[str]) -> Any:
        """A number's values, or for a factor the position of a sample at each level."""
        if given is not None:
            given = list(given) if pd.api.types.is_list_like(given) else [given]
            if not given:
                raise InputError(f"at gives no value of {quoted(name)}")
        if name not in self.numbers:
            return self._levels(name, given)
        if given is not None:
            return self._given_numbers(name, given)
        observed = self.numbers[name].values[self.present]
        if name not in shown:
            return np.array([observed.mean()])
        if name == shown[0]:
            return np.unique(np.linspace(observed.min(), observed.max(), _CURVE_POINTS))
        return np.unique(np.quantile(observed, [0.25, 0.5, 0.75]))

    def _given_numbers(self, name: str, given: list[Any]) -> Floats:
        is_date = self.numbers[name].kind == "date"
        try:
            value = from_column(pd.Series(pd.to_datetime(given) if is_date else given))
        except ValueError:
            value = None
        if not (isinstance(value, Numbers) and np.isfinite(value.values).all()):
            kind = "dates" if is_date else "finite numbers"
            raise InputError(f"at must give {kind} for {quoted(name)}, got {listing(given)}")
        return value.values.astype(np.float64)

    def _levels(self, name: str, given: list[Any] | None) -> Any:
        factor = as_factor(self.columns[name])
        codes, first = np.unique(factor.codes[self.present], return_index=True)
        found = {factor.levels[code]: row for code, row in zip(codes, self.present[first], strict=True)}
        wanted = list(found if given is None else dict.fromkeys(map(level_label, given)))
        for label in wanted:
            if label not in found:
                raise InputError(
                    f"No sample has the level {quoted(label)} of {quoted(name)}.{suggestion(label, found)} "
                    f"Its levels are {listing(found, 20)}"
                )
        return np.array([found[label] for label in wanted])

    def _shown(self, name: str, values: Any) -> Any:
        if name not in self.numbers:
            labels = as_factor(self.columns[name]).labels[values]
            return pd.Categorical(labels, categories=labels)
        return _EPOCH + pd.Index(values) * _DAY if self.numbers[name].kind == "date" else values

    def _term_on_grid(self, term: Term, full: set[Node], values: Mapping[str, Any]) -> Floats:
        """A term's columns, with an axis for each of its variables. The other terms need not be crossed."""
        shape, n_fitted = [len(each) for each in values.values()], len(self.samples)
        table = {}
        for (name, each), places in zip(
            values.items(), np.indices(shape).reshape(len(shape), -1), strict=True
        ):
            if name in self.numbers:
                table[name] = np.append(self.numbers[name].values, each[places])
            else:
                table[name] = self.samples[name].array.take(np.append(np.arange(n_fitted), each[places]))
        labels = [*range(n_fitted), *(f"new point {place + 1}" for place in range(math.prod(shape)))]
        evaluator = Evaluator(pd.DataFrame(table, index=labels), n_fitted)
        block, _ = term_columns(term, full, {node: evaluator.covariate(node) for node in term})
        return block[n_fitted:].reshape(*shape, -1)
