"""BLAS in kernels, for matrices of one feature, which have no lanes.

The routines are SciPy's. Kernels call them by name, so cached code holds no address.
"""

from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address

from cytepool.runtime.compiled import inline
from cytepool.stats.numerics.lanes import Lanes, View, in_kernels

_ROUTINES = ("daxpy", "ddot", "dsyrk", "dsyr2k", "dsymm", "dtrmm")

LEFT = LOWER = ord("L")
PLAIN, TRANSPOSED = ord("N"), ord("T")
"""BLAS's options. Its matrices are in Fortran's order."""


@cache
def link_blas() -> None:
    """Needed before a kernel that calls BLAS is compiled or loaded."""
    for name in _ROUTINES:
        binding.add_symbol(f"cytepool_{name}", get_cython_function_address("scipy.linalg.cython_blas", name))


@in_kernels
def blas(typing_context: Any, name: Any, arguments: Any) -> Any:
    """In a kernel, call a routine on a tuple of integers, floats and `View`s of floats.

    Code for lanes may hold such a call in a branch that it never takes.
    """
    if not isinstance(name, types.StringLiteral):
        return None
    elements = {getattr(kind, "element", kind) for kind in arguments}
    has_lanes = not all(isinstance(kind, types.Number) for kind in elements)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double, pointers = ir.DoubleType(), []
        if has_lanes:
            return double(0)
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Number):
                stored = (
                    context.cast(builder, value, kind, types.int32)
                    if isinstance(kind, types.Integer)
                    else value
                )
                pointers.append(
                    builder.bitcast(cgutils.alloca_once_value(builder, stored), cgutils.voidptr_t)
                )
            else:
                pointers.append(builder.inttoptr(builder.extract_value(value, 0), cgutils.voidptr_t))
        returns = name.literal_value == "ddot"
        form = ir.FunctionType(double if returns else ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        routine = cgutils.get_or_insert_function(builder.module, form, f"cytepool_{name.literal_value}")
        result = builder.call(routine, pointers)
        return result if returns else double(0)

    return types.float64(name, arguments), lower


@inline
def add_multiple(size: int, factor: Lanes, source: View, target: View) -> None:
    """target += factor source."""
    blas("daxpy", (size, factor, source, 1, target, 1))
