"""A number type for numba that holds one value for each of several features.

Every feature of a study goes through the same operations in the same order, so the solver is written
once, as scalar arithmetic, and each operation is one SIMD instruction over `WIDTH` features. Lanes never
mix: a feature's result does not depend on its neighbours. With plain floats in place of lanes, the same code
compiles for one feature at a time.

A `View` hands a numpy array to a kernel as a bare pointer and shape, without reference counts or index
checks. `view[i]` on several dimensions is the view of row `i`.
"""

import math
import operator
from collections.abc import Callable
from ctypes import addressof, c_char
from functools import reduce, wraps
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import typeof
from numba.core import cgutils, types
from numba.core.typeconv import Conversion
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    overload,
    register_model,
    type_callable,
    unbox,
)
from numpy.typing import NDArray

from cytepool.runtime.compiled import STEP_OPTIONS, kernel

WIDTH = 16
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)

Lanes = Any
"""In annotations, a value per lane. A float stands for the same value in every lane."""


class _LanesType(types.Type):
    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Float) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float) else None


class _ViewType(types.Type):
    def __init__(self, element: Any, ndim: int) -> None:
        self.element, self.ndim = element, ndim
        super().__init__(f"View({element}, {ndim})")


_LANES = _LanesType(f"Lanes{WIDTH}")
_ELEMENTS = {np.dtype(name): getattr(types, name) for name in ("float64", "int32", "int64")}


class View:
    """A C-ordered float64, int32 or int64 array for a kernel. With `lanes`, its last axis is the lanes."""

    def __init__(self, array: NDArray[Any], lanes: bool = False) -> None:
        self.array, self.lanes = np.ascontiguousarray(array), lanes

    @property
    def _numba_type_(self) -> _ViewType:
        return _ViewType(_LANES if self.lanes else _ELEMENTS[self.array.dtype], self.array.ndim - self.lanes)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self.array[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.array[index] = value


def view_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A `kernel` whose arguments always have the same types, which are then looked up only once."""
    dispatcher: Any = kernel(function)
    entry: Any = None

    @wraps(function)
    def call(*arguments: Any) -> None:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(typeof, arguments)))
        entry(*arguments)

    return call


def allocate(*shape: int, width: int = WIDTH) -> View:
    """An uninitialised array of lanes, each element starting a cache line. A `width` of 1 gives floats."""
    if width == 1:
        return View(np.empty(shape))
    size = math.prod(shape) * WIDTH
    memory = np.empty(size + WIDTH)
    skip = -(addressof(c_char.from_buffer(memory.data)) // memory.itemsize) % WIDTH
    return View(memory[skip : skip + size].reshape(*shape, WIDTH), lanes=True)


def in_kernels(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic: kernels call it without its first argument."""
    return cast(Callable[..., Any], intrinsic(definition))


def by_width(for_lanes: Callable[..., None], for_floats: Callable[..., None]) -> Callable[..., None]:
    """A step that is one of these two, as the last field of its first argument holds lanes or floats."""

    def either(*arguments: Any) -> None:
        raise NotImplementedError("only kernels call this")

    options: Any = STEP_OPTIONS | {"forceinline": True}

    @overload(either, jit_options=options)
    def choose(*arguments):  # type: ignore[no-untyped-def]
        chosen = for_lanes if arguments[0][-1].element == _LANES else for_floats
        return lambda *arguments: chosen(*arguments)

    return either


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@register_model(_ViewType)
class _ViewModel(models.PrimitiveModel):
    """The address, then the shape."""

    def __init__(self, manager: Any, kind: _ViewType) -> None:
        super().__init__(manager, kind, ir.ArrayType(cgutils.intp_t, kind.ndim + 1))


@unbox(_ViewType)
def _unbox_view(kind: _ViewType, view: Any, c: Any) -> Any:
    is_lanes, array = kind.element == _LANES, c.pyapi.object_getattr_string(view, "array")
    array_type = types.Array(types.float64 if is_lanes else kind.element, kind.ndim + is_lanes, "C")
    native = c.unbox(array_type, array)
    c.context.nrt.decref(c.builder, array_type, native.value)  # The View keeps the array alive.
    c.pyapi.decref(array)
    fields = c.context.make_helper(c.builder, array_type, native.value)
    shape = cgutils.unpack_tuple(c.builder, fields.shape)[: kind.ndim]
    value = cgutils.pack_array(c.builder, [c.builder.ptrtoint(fields.data, cgutils.intp_t), *shape])
    return NativeValue(value, is_error=native.is_error)


@lower_cast(types.Float, _LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))


def _define(function: Any, emit: Callable[..., Any], arity: int = 2) -> None:
    """Let `function` take lanes, or lanes and a float. `emit(builder, *vectors)` is its code."""

    def result(*kinds: Any) -> Any:
        return _LANES if _LANES in kinds and set(kinds) <= {_LANES, types.float64} else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, value, kind, _LANES) for value, kind in pairs))

    type_callable(function)(lambda _: (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b)))
    mixed = [(_LanesType, types.Float), (types.Float, _LanesType)] if arity == 2 else []
    for kinds in [(_LanesType,) * arity, *mixed]:
        lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, *vectors: getattr(builder, instruction)(*vectors, flags=("contract",))


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        signature = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, vectors)

    return emit


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
_define(operator.neg, _arithmetic("fneg"), arity=1)
for _name, _arity in {"log": 1, "sqrt": 1, "copysign": 2}.items():
    _define(getattr(math, _name), _llvm_function(_name), _arity)


def _indexed(view: Any, index: Any) -> Any:
    """The type of `view[index]`."""
    if not isinstance(view, _ViewType):
        return None
    remaining = view.ndim - (len(index) if isinstance(index, types.BaseTuple) else 1)
    return _ViewType(view.element, remaining) if remaining else view.element


def _locate(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """The pointer to `view[index]`, and the shape that remains."""
    builder.function.attributes.add("optsize")  # These loops are short: unrolling only slows the compiler.
    (kind, index_kind), (view, index) = signature.args[:2], values[:2]
    address, *shape = cgutils.unpack_tuple(builder, view, kind.ndim + 1)
    indices = [(index, index_kind)]
    if isinstance(index_kind, types.Tuple | types.UniTuple):
        indices = list(
            zip(cgutils.unpack_tuple(builder, index, len(index_kind)), index_kind.types, strict=True)
        )
    offset = cgutils.intp_t(0)
    for axis, length in enumerate(shape):
        offset = builder.mul(offset, length)
        if axis < len(indices):
            offset = builder.add(offset, context.cast(builder, *indices[axis], types.intp))
    first = builder.inttoptr(address, context.get_value_type(kind.element).as_pointer())
    return builder.gep(first, [offset], inbounds=True), shape[len(indices) :]


type_callable(operator.getitem)(lambda _: lambda view, index: _indexed(view, index))
type_callable(operator.setitem)(lambda _: lambda view, index, value: _indexed(view, index) and types.none)
type_callable(len)(lambda _: lambda view: types.intp if isinstance(view, _ViewType) else None)


@lower_builtin(operator.getitem, _ViewType, types.Any)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, shape = _locate(context, builder, signature, values)
    if shape:
        return cgutils.pack_array(builder, [builder.ptrtoint(pointer, cgutils.intp_t), *shape])
    return builder.load(pointer, align=4)


@lower_builtin(operator.setitem, _ViewType, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, _ = _locate(context, builder, signature, values)
    builder.store(context.cast(builder, values[2], signature.args[2], signature.args[0].element), pointer, 4)
    return context.get_dummy_value()


@lower_builtin(len, _ViewType)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


def _flattened(builder: Any, kind: _ViewType, view: Any) -> list[Any]:
    address, *shape = cgutils.unpack_tuple(builder, view, kind.ndim + 1)
    return [address, reduce(builder.mul, shape)]


@in_kernels
def flat(typing_context: Any, view: Any) -> Any:
    """In a kernel, all the elements as one vector."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, _flattened(builder, view, values[0]))

    return _ViewType(view.element, 1)(view), lower


def _width(kind: _ViewType) -> Any:
    return cgutils.intp_t(WIDTH if kind.element == _LANES else 1)


@in_kernels
def width_of(typing_context: Any, view: Any) -> Any:
    """In a kernel, how many features an element holds: `WIDTH` or 1."""
    return types.intp(view), lambda context, builder, signature, values: _width(view)


@in_kernels
def by_lane(typing_context: Any, view: Any) -> Any:
    """In a kernel, an array of lanes as floats: a row for each element, a column for each lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [*_flattened(builder, view, values[0]), _width(view)])

    return _ViewType(types.float64, 2)(view), lower


@in_kernels
def after(typing_context: Any, view: Any, skipped: Any) -> Any:
    """In a kernel, `view[skipped:]` of a vector."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, _ = _locate(context, builder, signature, values)
        length = builder.sub(builder.extract_value(values[0], 1), values[1])
        return cgutils.pack_array(builder, [builder.ptrtoint(pointer, cgutils.intp_t), length])

    return view(view, types.intp), lower


@in_kernels
def address_of(typing_context: Any, view: Any) -> Any:
    """In a kernel, where a view starts: a number that a table can hold."""
    return types.intp(view), lambda context, builder, signature, values: builder.extract_value(values[0], 0)


@in_kernels
def vector_at(typing_context: Any, address: Any, like: Any) -> Any:
    """In a kernel, the vector at `address`, with elements as in `like`. It does not know its length."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [values[0], cgutils.intp_t(0)])

    return _ViewType(like.element, 1)(types.intp, like), lower


@in_kernels
def is_zero(typing_context: Any, value: Any) -> Any:
    """In a kernel, whether every lane is zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        others = builder.fcmp_unordered("!=", values[0], values[0].type(None))
        return cgutils.is_null(builder, builder.bitcast(others, ir.IntType(WIDTH if value == _LANES else 1)))

    return types.boolean(value), lower
