"""The reference grid of Searle et al. (1980): where the other variables stand while some are compared.

Marginal means, pairs, the tests of terms and their removal all average over this one grid.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import limits
from cytepool.arrays import Floats, Integers
from cytepool.errors import FormulaError, InputError, LimitError, listing, quoted, suggestion
from cytepool.formula.coding import indicator_factors, products, variable_columns
from cytepool.formula.designs import Design
from cytepool.formula.evaluation import Evaluator
from cytepool.formula.formulas import Formula
from cytepool.formula.spelling import squeezed
from cytepool.formula.syntax import Node, names_in
from cytepool.formula.terms import Term
from cytepool.formula.values import Factor, Numbers, as_factor, from_column, level_label

_CURVE_POINTS = 50
_EPOCH, _DAY = pd.Timestamp(0), pd.Timedelta(days=1)


def require_fixed(formula: Formula, name: str) -> None:
    """Refuse what is neither a column that the fixed effects use nor one of their variables."""
    known = names_in(formula.fixed.variables)
    if name not in known and squeezed(name) not in map(squeezed, formula.fixed.variables):
        hint = " It is a random effect." if name in formula.variables else suggestion(name, known)
        raise FormulaError(
            f"The fixed effects use no column {quoted(name)}.{hint} They use {listing(known, 20) or 'none'}"
        )


class ReferenceGrid:
    """The fixed effects of a design at chosen values of some columns, averaged over the others.

    As in emmeans, every level of another factor counts equally, and any other numeric column is held at its
    mean. A numeric column that takes only two values counts as a factor, and so does a computed one such as
    `I(age > 50)`.

    Args:
        design: As `Design.from_formula` made it.
        present: The positions of the samples that were fitted, such as one cell type's. By default, all.
            Numeric columns are held at the means of those samples. A level that they lack is left out of an
            average, unless its factor interacts with what is compared, because that would change the
            comparison.

    >>> samples = pd.DataFrame({"time": ["T1", "T2"] * 3, "sex": list("FFFFMM"), "age": [1, 1, 2, 2, 6, 6]})
    >>> points, rows = ReferenceGrid(Design.from_formula("~ time + sex + age", samples)).means(["time"])
    >>> points["time"].tolist(), rows.tolist()
    (['T1', 'T2'], [[1.0, 0.0, 0.5, 3.0], [1.0, 1.0, 0.5, 3.0]])
    """

    def __init__(self, design: Design, present: Any = slice(None)) -> None:
        formula, samples = design.formula, design.samples
        if formula is None or samples is None:
            raise InputError("A reference grid needs a design that was made from a formula")
        self.design, self.formula, self.samples = design, formula, samples.reset_index(drop=True)
        self.all_rows = np.arange(len(samples))
        self.present = self.all_rows[present]
        evaluator = Evaluator(samples, before_dropping=design.before_dropping)
        self.variables = evaluator.covariates(formula.fixed.variables, design.codings)
        self.factors = {node: value for node, value in self.variables.items() if isinstance(value, Factor)}
        self.indicators = indicator_factors(formula.fixed, self.variables)
        columns = {name: from_column(self.samples[name]) for name in names_in(self.variables)}
        self.numbers = {
            name: value
            for name, value in columns.items()
            if isinstance(value, Numbers) and self._is_continuous(name, len(np.unique(value.values)))
        }
        computed = {str(node): value for node, value in self.factors.items() if node.kind != "name"}
        self.columns = {**computed, **columns}

    def _is_continuous(self, name: str, n_values: int) -> bool:
        """Whether a numeric column has more than two values, and no factor has a level for each of them."""
        own = (factor for node, factor in self.factors.items() if names_in([node]) == (name,))
        return n_values > 2 and all(len(factor.levels) < n_values for factor in own)

    def axis(self, name: str, at: Mapping[str, Any] | None = None) -> str:
        """Which of `columns` a name means. "age" means `I(age > 50)` if the model has it in no other form.

        Args:
            name: A column or a variable of the fixed effects.
            at: Values that were chosen for some columns, as for `means`.

        Returns:
            Its key in `columns`.

        >>> grid = ReferenceGrid(Design.from_formula("~ I(age > 50)", pd.DataFrame({"age": [30, 40, 80]})))
        >>> grid.axis("age")
        'I(age > 50)'
        """
        require_fixed(self.formula, name)
        uses = [node for node in self.variables if name in names_in([node])]
        if not uses:
            node = next(node for node in self.variables if squeezed(node) == squeezed(name))
            if node not in self.factors and node.kind != "name":
                raise InputError(
                    f"{quoted(name)} is computed from the sample table. Name its column instead: "
                    f"{listing(names_in([node]))}"
                )
            return node.text if node.kind == "name" else str(node)
        if len(uses) == 1 and uses[0] in self.factors and name not in (at or {}):
            n_values = self.samples[name].nunique()
            if names_in(uses) == (name,) and len(self.factors[uses[0]].observed().levels) < n_values:
                return str(uses[0])
        return name

    def is_numeric(self, column: str, at: Mapping[str, Any] | None = None) -> bool:
        """Whether a column is fitted as a slope or a curve, and not as levels.

        Args:
            column: A column of the fixed effects.
            at: Values that were chosen for some columns, as for `means`.

        Returns:
            True for a number with more than two values that the formula does not make a factor.

        >>> grid = ReferenceGrid(Design.from_formula("~ age", pd.DataFrame({"age": [30, 40, 80]})))
        >>> grid.is_numeric("age")
        True
        """
        return self.axis(column, at) in self.numbers

    def means(
        self, columns: Sequence[str], at: Mapping[str, Any] | None = None
    ) -> tuple[pd.DataFrame, Floats]:
        """The rows of the model matrix that give marginal means.

        Args:
            columns: Columns of the fixed effects. A numeric column gets points over its whole range if it
                comes first, and otherwise its quartiles.
            at: The values of a column to use instead or, for any other column, to average over.

        Returns:
            A table of every combination of the values of `columns`, the first varying fastest, and for each
            a row of weights on the coefficients.

        >>> grid = ReferenceGrid(Design.from_formula("~ age", pd.DataFrame({"age": [30, 40, 60]})))
        >>> grid.means(["age"], {"age": [35, 45]})[1].tolist()
        [[1.0, 35.0], [1.0, 45.0]]
        """
        at = {} if at is None else at
        if not isinstance(at, Mapping):
            raise TypeError(f"at must map columns to values, as in {{'age': 50}}, got {type(at).__name__}")
        shown, given = [self.axis(name, at) for name in columns], {self.axis(k, at): v for k, v in at.items()}
        if not shown:
            raise InputError("Name a column of the fixed effects, such as the group, to give the means of")
        if len(set(shown)) < len(shown):
            raise InputError(f"A column is named twice: {listing(columns)}. Name each once")
        values = {name: self._values(name, given.get(name), shown) for name in (*shown, *given)}
        shape = [len(values[name]) for name in shown]
        if math.prod(shape) > limits.GRID_POINTS:
            raise LimitError(
                f"{listing(columns)} have {math.prod(shape):,} combinations, and the limit is "
                f"{limits.GRID_POINTS:,}. Choose some of their values with `at`"
            )
        places = dict(zip(shown, np.indices(shape[::-1]).reshape(len(shape), -1)[::-1], strict=True))
        terms = self.formula.fixed.terms
        interacting = {node for term in terms if self._axes(term, shown) for node in term}
        blocks = [np.ones((math.prod(shape), int(self.formula.fixed.intercept)))]
        for term, full in zip(terms, self.indicators, strict=True):
            own = {name: values[name] for name in self._axes(term, values)}
            crossed = products([self._on_grid(node, node in full, own, node in interacting) for node in term])
            others = tuple(axis for axis, name in enumerate(own) if name not in shown)
            block = crossed.reshape(*map(len, own.values()), -1).mean(axis=others)
            block = block[tuple(places[name] for name in own if name in shown)]
            blocks.append(np.broadcast_to(block, (math.prod(shape), block.shape[-1])))
        points = [self._shown(name, values[name])[places[name]] for name in shown]
        return pd.DataFrame(dict(zip(columns, points, strict=True))), np.hstack(blocks)

    def average(self, variable: Node, every_level: bool) -> Floats:
        """A variable's columns where it is not compared.

        Args:
            variable: One of the formula's fixed variables.
            every_level: Whether a factor gets a column for every level, the reference level included.

        Returns:
            The average of each of its columns in the model matrix.

        >>> grid = ReferenceGrid(Design.from_formula("~ age", pd.DataFrame({"age": [30, 40, 80]})))
        >>> grid.average(grid.formula.fixed.variables[0], False).tolist()
        [50.0]
        """
        return self._on_grid(variable, every_level, {}, True)[0]

    def _axes(self, term: Term, names: Collection[str]) -> list[str]:
        """Those of `names` that some variable of the term is, or is computed from."""
        own = {*map(str, term), *names_in(term)}
        return [name for name in names if name in own]

    def _on_grid(self, node: Node, every_level: bool, values: Mapping[str, Any], interacts: bool) -> Floats:
        """A variable's columns at each combination of `values`, the last varying fastest."""
        pool, value = self.all_rows if interacts else self.present, self.variables[node]
        own = {name: values[name] for name in self._axes((node,), values)}
        if isinstance(value, Factor) and (not own or str(node) in own or node.kind == "name"):
            own = {str(node): own[str(node)]} if str(node) in own else own
            rows = next(iter(own.values())) if own else self._rows_of_levels(node, pool)
            columns = variable_columns("", replace(value, codes=value.codes[rows]), every_level)[0]
        else:
            others = {name: self._usual(name, pool) for name in names_in([node]) if name not in own}
            columns = self.evaluated(node, every_level, own | others)
        sizes = [len(each) if name in own else 1 for name, each in values.items()]
        average = columns.reshape(*sizes, -1, columns.shape[1]).mean(axis=-2)
        whole = np.broadcast_to(average, (*map(len, values.values()), columns.shape[1]))
        return whole.reshape(-1, columns.shape[1])

    def _rows_of_levels(self, node: Node, pool: Integers) -> Integers:
        """A sample at each level of a factor, or at each combination with others of the same columns."""
        columns = set(names_in([node]))
        linked = [each.codes[pool] for other, each in self.factors.items() if columns & {*names_in([other])}]
        return pool[np.unique(np.column_stack(linked), axis=0, return_index=True)[1]]

    def _usual(self, name: str, pool: Integers) -> Any:
        if name in self.numbers:
            return self.numbers[name].values[self.present].mean(keepdims=True)
        return self._levels(name, None, pool)

    def evaluated(self, node: Node, every_level: bool, values: Mapping[str, Any]) -> Floats:
        """A variable at each combination of values of its columns. The samples fix its knots and levels.

        Args:
            node: One of the formula's fixed variables.
            every_level: Whether a factor gets a column for every level, the reference level included.
            values: For each column that it uses: numbers or, for a factor, the positions of samples with the
                levels wanted.

        Returns:
            Its columns of the model matrix, with a row for each combination.

        >>> grid = ReferenceGrid(Design.from_formula("~ I(age/10)", pd.DataFrame({"age": [30, 40, 80]})))
        >>> grid.evaluated(grid.formula.fixed.variables[0], False, {"age": np.array([20.0, 60.0])}).tolist()
        [[2.0], [6.0]]
        """
        shape, n_fitted = [len(each) for each in values.values()], len(self.samples)
        table = {}
        for (name, each), places in zip(
            values.items(), np.indices(shape).reshape(len(shape), -1), strict=True
        ):
            if name in self.numbers:
                table[name] = np.append(self.numbers[name].values, each[places])
            else:
                table[name] = self.samples[name].array.take(np.append(self.all_rows, each[places]))
        labels = [*range(n_fitted), *(f"new point {place + 1}" for place in range(math.prod(shape)))]
        evaluator = Evaluator(pd.DataFrame(table, labels), n_fitted, self.design.before_dropping)
        value = evaluator.covariates([node], self.design.codings)[node]
        return variable_columns(str(node), value, every_level)[0][n_fitted:]

    def _values(self, name: str, given: Any, shown: Sequence[str]) -> Any:
        """A number's values, or for a factor the position of a sample at each level.

        Quartiles are those of all samples, so that a comparison has one name in every cell type.
        """
        if given is not None:
            given = list(given) if pd.api.types.is_list_like(given) else [given]
            if not given:
                raise InputError(f"at gives no value of {quoted(name)}. List at least one")
        if name not in self.numbers:
            return self._levels(name, given, self.all_rows)
        if given is not None:
            return self._given_numbers(name, given)
        observed = self.numbers[name].values
        if name not in shown:
            return self._usual(name, self.present)
        if name != shown[0]:
            return np.unique(np.quantile(observed, [0.25, 0.5, 0.75]))
        observed = observed[self.present] if np.ptp(observed[self.present]) else observed
        return np.unique(np.linspace(observed.min(), observed.max(), _CURVE_POINTS))

    def _given_numbers(self, name: str, given: list[Any]) -> Floats:
        is_date = self.numbers[name].kind == "date"
        try:
            value = from_column(pd.Series(pd.to_datetime(given) if is_date else given))
        except ValueError:
            value = None
        if not (isinstance(value, Numbers) and np.isfinite(value.values).all()):
            kind = "dates" if is_date else "finite numbers"
            raise InputError(f"at must give {kind} for {quoted(name)}, got {listing(given)}")
        return pd.unique(value.values.astype(np.float64))

    def _levels(self, name: str, given: list[Any] | None, pool: Integers) -> Any:
        factor = as_factor(self.columns[name])
        codes, first = np.unique(factor.codes[pool], return_index=True)
        found = {factor.levels[code]: row for code, row in zip(codes, pool[first], strict=True)}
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
