"""A call on both sides, from which an explanation takes its evidence."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from cytepool.arrays import Flags
from rparity.analyses.calls.results import r_tables, tables_of_result
from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.tables import Comparer, Difference, title
from rparity.analyses.calls.translation import PythonCall
from rparity.analyses.calls.values import Described

Result = TypeVar("Result")


@dataclass(eq=False)
class Replayed:
    """A call on both sides, and Python's model for each of R's.

    Attributes:
        ours: What is compared of Python's result. For variancePartition, it lacks the genes that R dropped.
        whole: There, the result with every gene.
    """

    call: RCall
    python: PythonCall
    ours: Any
    models: Mapping[int, Any]
    whole: Any = None
    _done: dict[Any, Any] = field(default_factory=dict)

    def once(self, calculate: Callable[["Replayed"], Result]) -> Result:
        """A calculation that serves several of the result's fields."""
        if calculate not in self._done:
            self._done[calculate] = calculate(self)
        return self._done[calculate]

    @property
    def source(self) -> "Replayed":
        """The call that has the data: this one, or the `fitVarPartModel` whose models it was given."""
        lists = (each.source for _, each in self.call.arguments if isinstance(each, Described))
        return next(lists, None) or self

    @cached_property
    def given(self) -> dict[str, Any]:
        """The arguments of Python's call."""
        return dict(self.python.arguments)

    def rerun(self, **changes: Any) -> Any:
        """Python's result with some arguments replaced."""
        return self.python.run([changes.get(name, value) for name, value in self.python.arguments])

    def gives_r(self, other: Any, difference: Difference, *, is_column_alone: bool = False) -> Flags:
        """The rows in which another result has R's values, in a difference's table or in its column."""
        table = {difference.table: r_tables(self.call)[difference.table]}
        comparer = Comparer("", self.python.tolerance)
        comparer.compare(tables_of_result(self.call.name, other), table)
        if not all(check.per_gene for check in comparer.checks):
            return np.zeros(len(difference.rows), dtype=bool)
        own = {title(difference.table, name) for name in (difference.column, "rows", "order")}
        checks = (check for check in comparer.checks if check.quantity in own or not is_column_alone)
        return ~difference.rows.isin([row[0] for check in checks for row in check.differing])
