"""What is compared of a result: each of R's fields, under Python's name for it."""

from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from rparity.analyses.calls.runs import RCall
from rparity.analyses.calls.tables import tables_of
from rparity.analyses.calls.values import fields_of, python_name

_INTERNAL = ("qr", "assign")
"""R's working notes, which no function of `cytepool.compat` needs or gives."""

_results: "WeakKeyDictionary[RCall, Any]" = WeakKeyDictionary()


def r_result(call: RCall) -> Any:
    """R's result in the form of Python's."""
    if call not in _results:
        _results[call] = _in_pythons_terms(call, call.result)
    return _results[call]


def _in_pythons_terms(call: RCall, result: Any) -> Any:
    if call.name == "model.matrix" and (renamed := dict(call.arguments).get("renamed")):
        return result.rename(columns=lambda name: with_plain_variables(name, renamed))
    return result


def with_plain_variables(name: str, renamed: dict[str, str]) -> str:
    """A coefficient's name once each part such as `y$samples$group` has become a variable of its own."""
    for code in sorted(renamed, key=len, reverse=True):
        name = name.replace(code, renamed[code])
    return name


def r_tables(call: RCall) -> dict[str, pd.DataFrame]:
    """The tables of R's result."""
    return tables_of_result(r_result(call))


def tables_of_result(result: Any) -> dict[str, pd.DataFrame]:
    """Each table of a result, of R's or of Python's, by its name."""
    if (fields := fields_of(result)) is not None:
        result = {name: value for name, value in fields.items() if name not in _INTERNAL}
    return {python_name(name): table for name, table in tables_of(result)}
