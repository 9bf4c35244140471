"""Sums over the samples of each block."""

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.numerics.lanes import View, allocate, view_kernel
from cytepool.stats.numerics.small_matrices import from_lanes, to_lanes


def block_sums(blocks: Integers, columns: Floats, scales: Floats) -> View:
    """(sets, n_blocks, p) lanes: the sums of (n, p) `columns`, times each column of (n, g) `scales`."""
    lanes, ends = to_lanes(scales), np.append(0, np.cumsum(np.bincount(blocks)))
    sums, order = allocate(len(lanes), len(ends) - 1, columns.shape[1]), np.argsort(blocks, kind="stable")
    _sum_blocks(View(order.astype(np.int32)), View(ends.astype(np.int32)), View(columns), lanes, sums)
    return sums


def block_totals(blocks: Integers, values: Floats) -> Floats:
    """(n_blocks, g) the sums of (n, g) values."""
    return from_lanes(block_sums(blocks, np.ones((len(blocks), 1)), values), values.shape[1])[:, 0]


@view_kernel
def _sum_blocks(samples: View, ends: View, columns: View, scales: View, sums: View) -> None:
    for s in range(len(sums)):
        for block in range(len(ends) - 1):
            for k in range(len(columns[0])):
                total = 0.0
                for at in range(ends[block], ends[block + 1]):
                    total += scales[s, samples[at]] * columns[samples[at], k]
                sums[s, block, k] = total
