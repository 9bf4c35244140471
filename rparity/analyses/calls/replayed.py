"""A call on both sides, from which an explanation takes its evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cytepool.arrays import Flags
from rparity.analyses.calls.results import r_tables, tables_of_result
from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.tables import Comparer, Difference
from rparity.analyses.calls.translation import PythonCall


@dataclass(eq=False)
class Replayed:
    """A call on both sides, and Python's model for each of R's."""

    call: RCall
    python: PythonCall
    ours: Any
    models: Mapping[int, Any]

    @cached_property
    def given(self) -> dict[str, Any]:
        """The arguments of Python's call."""
        return dict(self.python.arguments)

    def rerun(self, **changes: Any) -> Any:
        """Python's result with some arguments replaced."""
        return self.python.run([changes.get(name, value) for name, value in self.python.arguments])

    def gives_r(self, other: Any, difference: Difference) -> Flags:
        """The rows in which another result has R's values of a quantity."""
        table = {difference.table: r_tables(self.call)[difference.table]}
        comparer = Comparer("", self.python.tolerance)
        comparer.compare(tables_of_result(self.call.name, other), table)
        if not all(check.per_gene for check in comparer.checks):
            return np.zeros(len(difference.rows), dtype=bool)
        return ~difference.rows.isin([row[0] for check in comparer.checks for row in check.differing])
