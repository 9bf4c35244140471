"""Between `lanes` and arrays with a row for each feature, a square of `WIDTH` elements at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numpy.typing import NDArray

from cytepool.arrays import Floats
from cytepool.runtime.compiled import step
from cytepool.runtime.threads import for_feature_blocks
from cytepool.stats.numerics.lanes import WIDTH, View, after, by_lane, flat, in_kernels, width_of

_CACHED_STRIP = 2048


@in_kernels
def _swap_square(typing_context: Any, rows: Any, chosen: Any, length: Any, lanes: Any, is_load: Any) -> Any:
    """Copy `rows[chosen[lane] * length + i]` to that lane of `lanes[i]`, or back, for all i < WIDTH."""
    if not isinstance(is_load, types.BooleanLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index, vector = cgutils.intp_t, ir.VectorType(ir.DoubleType(), WIDTH).as_pointer()
        floats, numbers, vectors = (
            builder.inttoptr(builder.extract_value(values[k], 0), kind)
            for k, kind in ((0, ir.DoubleType().as_pointer()), (1, cgutils.int32_t.as_pointer()), (3, vector))
        )
        in_rows, in_lanes = [], [builder.gep(vectors, [index(i)]) for i in range(WIDTH)]
        for lane in range(WIDTH):
            row = builder.sext(builder.load(builder.gep(numbers, [index(lane)])), index)
            in_rows.append(builder.bitcast(builder.gep(floats, [builder.mul(row, values[2])]), vector))
        sources, targets = (in_rows, in_lanes) if is_load.literal_value else (in_lanes, in_rows)
        square, half = [builder.load(source, align=8) for source in sources], WIDTH // 2
        masks = [[low + i // 2 + i % 2 * WIDTH for i in range(WIDTH)] for low in (0, half)]
        for _ in range(half.bit_length()):  # So many perfect shuffles make a transposition.
            square = [
                builder.shuffle_vector(
                    square[i], square[half + i], ir.VectorType(cgutils.int32_t, WIDTH)(mask)
                )
                for i in range(half)
                for mask in masks
            ]
        for value, target in zip(square, targets, strict=True):
            builder.store(value, target, align=8)
        return context.get_dummy_value()

    return types.none(rows, chosen, types.intp, lanes, is_load), lower


@step
def load_rows(source: View, rows: View, lanes: View) -> None:
    """Give each lane its row of `source`. A source of one row serves them all."""
    if len(source) == 1:
        for element in range(len(lanes)):
            lanes[element] = source[0, element]
        return
    size, by_squares = len(lanes), min(len(lanes), width_of(lanes)) == WIDTH
    for low in range(0, size if by_squares else 0, WIDTH):
        first = min(low, size - WIDTH)
        _swap_square(after(flat(source), first), rows, size, after(lanes, first), True)
    for lane in range(0 if by_squares else width_of(lanes)):
        row = source[rows[lane]]
        for element in range(size):
            by_lane(lanes)[element, lane] = row[element]


@step
def store_rows(lanes: View, size: int, rows: View, target: View) -> None:
    """Put the first `size` elements of each lane in its row of the flattened matrix `target`."""
    by_squares = min(size, width_of(lanes)) == WIDTH
    for low in range(0, size if by_squares else 0, WIDTH):
        first = min(low, size - WIDTH)
        _swap_square(after(target, first), rows, size, after(lanes, first), False)
    for element in range(0 if by_squares else size):
        for lane in range(width_of(lanes)):
            target[rows[lane] * size + element] = by_lane(lanes)[element, lane]


def transposed(matrix: Floats) -> Floats:
    """A C-ordered copy of `matrix.T`. Strips stay in the cache, which makes it several times faster."""
    result, rows = np.empty(matrix.shape[::-1]), max(2 * WIDTH, _CACHED_STRIP // max(matrix.shape[1], 1))
    for low in range(0, len(matrix), rows):
        result[:, low : low + rows] = matrix[low : low + rows].T
    return result


def c_ordered(matrix: NDArray[Any], n_threads: int | None) -> NDArray[Any]:
    """`np.ascontiguousarray` of a large matrix of samples by features."""
    if matrix.flags.c_contiguous:
        return matrix
    result = np.empty(matrix.shape, matrix.dtype)
    for_feature_blocks(lambda some: np.copyto(result[:, some], matrix[:, some]), matrix.shape, n_threads)
    return result
