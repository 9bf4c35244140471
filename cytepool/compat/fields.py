"""R's named lists, with their fields as attributes, and those of them that are subset like a matrix."""

from copy import deepcopy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cytepool.arrays import Integers
from cytepool.compat.arguments import as_table, per_value, table_of
from cytepool.compat.labels import is_labelled, positions, require_order
from cytepool.files import Expression

ROWS, COLUMNS = 0, 1
GENES, BOTH, PER_COLUMN = (ROWS,), (ROWS, COLUMNS), (COLUMNS,)


class Deferred(partial[Any]):
    """A field that costs time and is seldom read: a call that makes it then, from frozen results."""

    @classmethod
    def table(cls, result: Any, name: str, *labels: pd.Index, transposed: bool = False) -> Self:
        """An array of a result, as a Series or DataFrame with these labels."""
        return cls(_labelled, result, name, transposed, labels)


def _unlabelled(result: Any, name: str, transposed: bool) -> Any:
    return getattr(result, name).T if transposed else getattr(result, name)


def _labelled(result: Any, name: str, transposed: bool, labels: tuple[pd.Index, ...]) -> Any:
    kind = (pd.Series, pd.DataFrame)[len(labels) - 1]
    return kind(_unlabelled(result, name, transposed), *labels, copy=True)


class Fields:
    """A named list of R's. Its fields are attributes, with `_` for R's `.`.

    Assigning None removes a field. A field that R documents and this object lacks reads as None.

    Args:
        fields: The fields, by name.

    >>> Fields(df_prior=4.0).df_prior
    4.0
    """

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        """An object that has exactly these fields, unchecked.

        Args:
            fields: The fields, by name.

        Returns:
            The object.

        >>> Fields.from_fields(cor=0.5).fields()
        {'cor': 0.5}
        """
        result = cls.__new__(cls)
        Fields.__init__(result, **fields)
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        if value is None:
            vars(self).pop(name, None)
        else:
            vars(self)[name] = value

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if isinstance(value, Deferred):
            value = vars(self)[name] = value()
        return value

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} has no field {name!r}. It has {', '.join(vars(self))}")

    def _has(self, name: str) -> bool:
        """Whether the object has a field, which is not computed for that."""
        return name in vars(self)

    def _array(self, name: str) -> Any:
        """A field's numbers, to be read only. No table is made of those that have not been read yet."""
        field = vars(self).get(name)
        if isinstance(field, Deferred) and field.func is _labelled:
            return _unlabelled(*field.args[:3])
        field = getattr(self, name)
        return field.to_numpy() if isinstance(field, pd.DataFrame | pd.Series) else np.asarray(field)

    def fields(self) -> dict[str, Any]:
        """The fields that the object has.

        Returns:
            Each field's value, by its name.

        >>> list(Fields(x=1, y=None).fields())
        ['x']
        """
        return {name: getattr(self, name) for name in list(vars(self)) if not name.startswith("_")}

    def copy(self, **changes: Any) -> Self:
        """A copy that shares no table with this object, as R's `b <- a` gives.

        Args:
            changes: Fields to replace in the copy. None removes one.

        Returns:
            The copy.

        >>> Fields(x=1, y=2).copy(x=None, z=3).fields()
        {'y': 2, 'z': 3}
        """
        kept = {name: None if name in changes else _copied(name, each) for name, each in vars(self).items()}
        return self.from_fields(**kept | changes)

    def __repr__(self) -> str:
        def described(value: Any) -> str:
            shape = getattr(value, "shape", ())
            if shape:
                return f"{type(value).__name__} of {' x '.join(map(str, shape))}"
            return type(value).__name__ if isinstance(value, Fields | list | dict) else repr(value)

        lines = (f"\n  {name}: {described(value)}" for name, value in self.fields().items())
        return type(self).__name__ + "".join(lines)


_OWN_COPIES = (pd.DataFrame, pd.Series, Fields)


def _copied(name: str, value: Any) -> Any:
    """Private and deferred fields hold frozen results, which copies can share."""
    if name.startswith("_") or isinstance(value, Deferred):
        return value
    return value.copy() if isinstance(value, _OWN_COPIES) else deepcopy(value)


class GeneTables(Fields):
    """Fields with a row for each gene, which are subset together by `[rows, columns]`."""

    AXES: ClassVar[dict[str, tuple[int, ...]]] = {}
    """For each field that is subset, what its axes follow. The first field has the object's labels."""

    COLUMNS_ARE: ClassVar[str] = "samples"

    genes: Any = None
    design: Any = None

    @property
    def _main(self) -> pd.DataFrame:
        name = next(iter(self.AXES))
        value = getattr(self, name)
        return value if isinstance(value, pd.DataFrame) else as_table(value, name)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns: R's `dim`."""
        return self._main.shape

    @property
    def index(self) -> pd.Index:
        """The names of the genes: R's `rownames`. Assigning them renames every field's."""
        return self._main.index

    @property
    def columns(self) -> pd.Index:
        """The names of the columns: R's `colnames`. Assigning them renames every field's."""
        return self._main.columns

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("index", "columns"):
            super().__setattr__(name, value)
            return
        renamed = ROWS if name == "index" else COLUMNS
        for field, axes in self.AXES.items():
            table = getattr(self, field, None)
            if isinstance(table, pd.DataFrame | pd.Series):
                for axis, follows in enumerate(axes[: table.ndim]):
                    table = table.set_axis(pd.Index(value), axis=axis) if follows == renamed else table
                setattr(self, field, table)

    def __getitem__(self, key: Any) -> Self:
        if not isinstance(key, tuple) or len(key) != 2:
            raise TypeError(
                f"Subset a {type(self).__name__} by rows and columns, as in x[keep, :], and read a field "
                "as an attribute, as in x.genes"
            )
        chosen = [
            None if isinstance(each, slice) and each == slice(None) else positions(each, labels, what)
            for each, labels, what in zip(key, self._main.axes, ("genes", self.COLUMNS_ARE), strict=True)
        ]
        return self._take(*chosen)

    def _take(self, rows: Integers | None, columns: Integers | None, **changes: Any) -> Self:
        """The rows and columns at these positions, where None keeps all. `changes` replace whole fields."""
        chosen, labels, whats = (rows, columns), self._main.axes, ("genes", self.COLUMNS_ARE)
        for name in [name for name in vars(self) if name in self.AXES and name not in changes]:
            for axis, follows in enumerate(self.AXES[name]):
                if (taken := chosen[follows]) is not None:
                    value: Any = changes.get(name, getattr(self, name))
                    if axis < np.ndim(value):
                        changes[name] = _taken(value, axis, taken, labels[follows], name, whats[follows])
        return self.copy(**changes)

    def _expression(self, samples: Any, name: str) -> Expression:
        values = self._main
        genes = table_of(self.genes, values.index, "genes", "genes")
        return Expression(
            values,
            genes,
            table_of(samples, values.columns, name, "samples"),
            weights=self._by_value("weights"),
        )

    def _by_value(self, name: str) -> pd.DataFrame | None:
        """Weights or offsets with the labels of the values."""
        if (numbers := per_value(getattr(self, name), self._main, name)) is None:
            return None
        return pd.DataFrame(np.broadcast_to(numbers.T, self.shape), *self._main.axes)


def _taken(value: Any, axis: int, chosen: Integers, labels: pd.Index, name: str, what: str) -> Any:
    if not isinstance(value, pd.DataFrame | pd.Series):
        require_order(pd.RangeIndex(np.shape(value)[axis]), labels, name, what)
        return value.take(chosen) if isinstance(value, pd.Categorical) else np.take(value, chosen, axis=axis)
    require_order(value.axes[axis], labels, name, what)
    result = value.take(chosen, axis=axis)
    if not is_labelled(value.axes[axis]):
        setattr(result, ("index", "columns")[axis], pd.RangeIndex(len(chosen)))
    return result
