"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from cytepool.runtime.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit  # Its annotations leave out several options.
_compile = partial(_njit, error_model="numpy", no_cfunc_wrapper=True)


class _StepLibrary(JITCodeLibrary):
    """A step's code, which is optimised and made into machine code only as a part of the kernels that use it.

    numba would also do both for each step alone, with all the steps below it: a third of a first run.
    """

    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)  # A step uses no Python objects.

    def _optimize_final_module(self) -> None:
        """The kernel does this."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _StepCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


STEP_OPTIONS: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": _StepCompiler}
"""numba's options for a function that only kernels call."""


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls: on first use, cached on disk, with the GIL released."""
    compiled = _compile(function, nogil=True, **options)
    with suppress(RuntimeError):  # No folder is writable, so every process compiles for itself.
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def summing_kernel(function: Function) -> Function:
    """A `kernel` that may add its terms in any order, so that its sums use SIMD instructions."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})


def step(function: Function) -> Function:
    """Compile a function that only kernels call. Without a wrapper for Python it compiles faster."""
    return cast(Function, _compile(function, **STEP_OPTIONS))


def inline(function: Function) -> Function:
    """Compile a small step that allocates nothing into each of its callers."""
    return cast(Function, _compile(function, **STEP_OPTIONS, forceinline=True, _nrt=False))


def pasted(function: Function) -> Function:
    """Paste a large step into its only caller, so that it and its own steps are optimised once less."""
    return cast(Function, _compile(function, inline="always"))
