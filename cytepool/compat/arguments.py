"""Turn the arguments of R's functions into tables and arrays, checked against the data's labels."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.compat.labels import is_labelled, labels_of, require_order
from cytepool.errors import InputError, listing, quoted
from cytepool.formula import level_label
from cytepool.formula.spelling import collation_order

Function = TypeVar("Function", bound=Callable[..., Any])


def as_table(value: Any, name: str) -> pd.DataFrame:
    """A matrix of numbers as a DataFrame, without a copy if it is one. A vector is one column, as in R."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} must not be a masked array. Use NaN for the values that are missing")
    if not isinstance(value, pd.DataFrame | pd.Series | np.ndarray | list | tuple):
        raise TypeError(f"{name} must be a DataFrame or an array of numbers, got {type(value).__name__}")
    table = value if isinstance(value, pd.DataFrame) else pd.DataFrame(value)
    if 0 in table.shape:
        raise InputError(f"{name} has {len(table)} rows and {table.shape[1]} columns, so it is empty")
    if holds_numbers(table):
        return table
    table = table.infer_objects()
    text = [label for label, dtype in table.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]
    if text:
        raise InputError(
            f"{name} must hold numbers, but its columns {listing(text)} do not. If they name the "
            "rows, make them the index with set_index. Otherwise leave them out"
        )
    return table.astype(np.float64)


def field_table(value: Any, name: str) -> pd.DataFrame:
    """`as_table` for a field of an object, which is nearly always one array and then quick to check."""
    is_plain = isinstance(value, pd.DataFrame) and 0 not in value.shape and _is_real(value.to_numpy().dtype)
    return value if is_plain else as_table(value, name)


def holds_numbers(table: pd.DataFrame) -> bool:
    """Whether every column has one of numpy's types of integers or floats."""
    return all(map(_is_real, set(table.dtypes.values)))


def _is_real(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def by_sample(table: pd.DataFrame) -> Floats:
    """A table of genes by samples as the array of samples by genes that `cytepool.stats` takes."""
    return np.ascontiguousarray(table.to_numpy().T, np.float64)


def like(table: pd.DataFrame, values: Floats) -> pd.DataFrame:
    """An array of samples by genes, which nothing else holds, as a table with the labels of `table`."""
    return pd.DataFrame(writable(values).T, table.index, table.columns, copy=False)


def writable(values: Floats) -> Floats:
    """A result of `cytepool.stats` that nothing else holds, for users to edit."""
    values = values.view()
    try:
        values.flags.writeable = True
    except ValueError:
        return values.copy()
    return values if all(values.strides) else values.copy()


def per_label(value: Any, labels: pd.Index, name: str, what: str) -> Floats:
    """A number for each of the genes or samples. One number stands for all."""
    if isinstance(value, int | float | np.integer) and not isinstance(value, bool):
        return np.full(len(labels), value, dtype=np.float64)
    if not (type(value) in (np.ndarray, pd.Series) and value.ndim == 1 and _is_real(value.dtype)):
        table = as_table(np.full(len(labels), value) if np.ndim(value) == 0 else value, name)
        if table.shape[1] != 1:
            raise InputError(f"{name} must have one number for each of the {what}, got shape {table.shape}")
        value = table.iloc[:, 0]
    require_order(labels_of(value), labels, name, what)
    return np.array(getattr(value, "values", value), dtype=np.float64)


def per_value(value: Any, table: pd.DataFrame, name: str) -> Any:
    """Weights or offsets as (n_samples,) or (n_samples, n_genes), or None for None.

    As in R, a vector that could be either the genes' or the samples' is the genes', unless its labels decide.
    """
    if value is None:
        return None
    if np.ndim(value) == 0:
        return per_label(value, table.columns, name, "samples")
    given = field_table(value, name)
    if given.shape == table.shape:
        require_order(given.index, table.index, name, "genes")
        require_order(given.columns, table.columns, name, "samples")
        return by_sample(given)
    given = given.T if len(given) == 1 else given
    if given.shape[1] > 1 or len(given) not in table.shape:
        raise InputError(
            f"{name} must have the data's shape, {table.shape}, or one value for each gene or each sample, "
            f"got shape {np.shape(value)}"
        )
    names_samples = is_labelled(given.index) and given.index.isin(table.columns).all()
    if len(given) == table.shape[1] and (len(given) != len(table) or names_samples):
        return per_label(given, table.columns, name, "samples")
    return np.tile(per_label(given, table.index, name, "genes"), (table.shape[1], 1))


def table_of(value: Any, labels: pd.Index, name: str, what: str) -> pd.DataFrame:
    """A copy of a table of annotation, under the data's labels. A vector is one column, called `name`."""
    if value is None:
        return pd.DataFrame(np.empty((len(labels), 0)), labels, copy=False)
    require_order(labels_of(value), labels, name, what)
    if np.ndim(value) == 1:
        return pd.DataFrame({name: pd.Series(value).array}, index=labels, copy=True)
    return pd.DataFrame(value).set_axis(labels).copy()


def per_sample_labels(value: Any, labels: pd.Index, name: str, what: str = "samples") -> Any:
    """A label, such as a donor, for each sample: an array of numpy's or pandas's, which may be the user's."""
    if np.ndim(value) != 1:
        raise InputError(f"{name} must be a vector with a label for each of the {what}")
    require_order(labels_of(value), labels, name, what)
    column = value if isinstance(value, pd.Series | pd.Index) else pd.Series(value)
    return column.to_numpy() if isinstance(column.array, pd.arrays.NumpyExtensionArray) else column.array


def blocks(block: Any, correlation: float | None, samples: pd.Index) -> dict[str, Any]:
    """The arguments of `cytepool.stats` for a block. As in R, a correlation alone applies to nothing."""
    if block is None:
        return {}
    return {"block": per_sample_labels(block, samples, "block"), "correlation": correlation}


def as_factor(value: Any, labels: pd.Index, name: str) -> pd.Categorical:
    """R's `factor` of a label for each sample: the levels that occur, in their own order or else in R's."""
    column = per_sample_labels(value, labels, name)
    if isinstance(column, pd.Categorical):
        return column.remove_unused_categories()
    codes, distinct = pd.factorize(column)
    names = [level_label(each) for each in distinct]
    order = distinct.argsort() if pd.api.types.is_numeric_dtype(column) else collation_order(names)
    levels = {name: code for code, name in enumerate(dict.fromkeys(names[place] for place in order))}
    return pd.Categorical.from_codes(
        np.array([*map(levels.get, names), -1])[codes], list(levels), validate=False
    )


def as_design(design: Any, samples: pd.Index, name: str = "design", what: str = "samples") -> pd.DataFrame:
    """A copy of a design matrix, with a row for each sample. By default, one mean for all."""
    if isinstance(design, str):
        raise TypeError(f"{name} must be a matrix. Make it with model_matrix({design!r}, samples)")
    if design is None:
        return pd.DataFrame(np.ones((len(samples), 1)), copy=False)
    given = field_table(design, name)
    table = pd.DataFrame(given.to_numpy(np.float64, copy=True), given.index, given.columns, copy=False)
    table.attrs = given.attrs
    require_order(table.index, samples, name, what)
    if not np.isfinite(table.to_numpy()).all():
        row = table.index[~np.isfinite(table.to_numpy()).all(axis=1)][0]
        raise InputError(f"{name} has a missing or infinite value in its row {quoted(row)}")
    return table


def option(value: Any, name: str, options: Iterable[str]) -> str:
    """R's `match.arg`: the option that `value` spells, or is the start of."""
    known = list(options)
    found = [each for each in known if isinstance(value, str) and value and each.startswith(value)]
    if value not in found and len(found) != 1:
        raise InputError(f"{name} must be one of {listing(known, 20)}, got {value!r}")
    return value if value in found else found[0]


def refuse(reason: str, **arguments: Any) -> None:
    """Refuse any of these arguments that is not None, since it would otherwise be ignored."""
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{name} {reason}")


def other_order(kind: type, *names: str) -> Callable[[Function], Function]:
    """For a function whose R method for `kind` takes the arguments after the first in the order `names`."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def call(*arguments: Any, **named: Any) -> Any:
            if len(arguments) < 2 or not isinstance(arguments[0], kind):
                return function(*arguments, **named)
            if len(arguments) > len(names) + 1:
                raise TypeError(f"For a {kind.__name__}, {function.__name__} takes {', '.join(names)}")
            return function(arguments[0], **dict(zip(names, arguments[1:], strict=False)), **named)

        return cast(Function, call)

    return decorate
