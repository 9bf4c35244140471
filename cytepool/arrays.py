"""Array types, and the base of results whose arrays cannot be changed."""

from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.object_]

Array = TypeVar("Array", bound=NDArray[Any])

_OWN_VIEWS: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()
"""By their ids, the views from `read_only` that are too large to copy without need."""

_LARGE = 2**9


def read_only(array: Array) -> Array:
    """A view of `array` that refuses writes. The caller's own array stays writable."""
    view = array.view()
    view.setflags(write=False)
    if view.size >= _LARGE:
        _OWN_VIEWS[id(view)] = view
    return view


def unchanging(array: Floats, given: Any) -> Floats:
    """`array`, made from `given`, for a fit that reads it again later: a copy if the caller could edit it.

    That an array is read-only proves nothing, since pandas hands out such views of tables that can be edited.
    """
    is_shared = id(given) not in _OWN_VIEWS and np.may_share_memory(array, np.asarray(given))
    return read_only(array.copy() if is_shared else array)


@dataclass(frozen=True, eq=False)
class Frozen:
    """Base of frozen dataclasses: makes every array field, or tuple of arrays, read-only."""

    def __post_init__(self) -> None:
        self.__setstate__(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copied and unpickled arrays are writable until they are frozen again."""
        vars(self).update({name: _frozen(value) for name, value in state.items()})


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return read_only(value)
    if type(value) is tuple and all(isinstance(item, np.ndarray) for item in value):
        return tuple(map(read_only, value))
    return value
