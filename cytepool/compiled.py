"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_STEP_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = {"forceinline": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: on first use, cached on disk, with the GIL released."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # No folder is writable, so every process compiles for itself.
        compiled.enable_caching()
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a function that only kernels call. Without a wrapper for Python it compiles faster."""
    return cast(Function, numba.njit(function, **_STEP_OPTIONS))


def inline(function: Function) -> Function:
    """Compile a small step that allocates nothing into each of its callers."""
    return cast(Function, numba.njit(function, **_STEP_OPTIONS, **_INLINE_OPTIONS))
