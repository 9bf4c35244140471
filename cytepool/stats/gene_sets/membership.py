"""Which features are in which sets: a sparse matrix, so that memory grows with the members alone."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Flags, Floats, Integers
from cytepool.errors import InputError
from cytepool.runtime.compiled import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Membership: TypeAlias = "csr_array"
"""(n_sets, n_features) with a 1 for each member."""

Sets: TypeAlias = "Membership | Iterable[ArrayLike]"
"""For each set the positions of its features, or a sparse matrix of sets by features."""


def from_runs(members: Integers, sizes: ArrayLike, n_features: int) -> Membership:
    """The sets whose positions follow one another in `members`. A repeated member counts once."""
    from scipy.sparse import csr_array

    starts = np.append(0, np.cumsum(sizes, dtype=np.int64))
    matrix = csr_array((np.ones(len(members)), members, starts), shape=(len(starts) - 1, n_features))
    if matrix.has_canonical_format:
        return matrix
    matrix = matrix.tocsc()  # Going there and back sorts in linear time.
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix.tocsr()


def among(sets: Sets, tested: Flags) -> Membership:
    """The sets' members among the features that have a test, numbered among those."""
    from scipy.sparse import csr_array, issparse

    given: Any = sets
    matrix = csr_array(given != 0, dtype=np.float64) if issparse(given) else _listed(given, len(tested))
    if matrix.shape[1] != len(tested):
        raise InputError(f"sets has {matrix.shape[1]} columns, but there are {len(tested)} features")
    return matrix if tested.all() else matrix[:, np.flatnonzero(tested)]


def _listed(sets: Iterable[ArrayLike], n_features: int) -> Membership:
    runs = list(map(np.asarray, sets))
    for number, run in enumerate(runs):
        if run.ndim != 1 or (run.dtype.kind not in "iu" and run.size):
            raise TypeError(f"Each set must be a list of its features' positions, but set {number} is not")
    members = np.concatenate([[], *runs], dtype=np.int64, casting="unsafe")
    if not 0 <= members.min(initial=0) <= members.max(initial=0) < max(n_features, 1):
        outside = members[(members < 0) | (members >= n_features)]
        raise InputError(f"sets holds the position {outside[0]}, but there are {n_features} features")
    return from_runs(members, np.fromiter(map(len, runs), np.int64, len(runs)), n_features)


def sizes_of(sets: Membership) -> Integers:
    """(n_sets,) the numbers of members."""
    return np.diff(sets.indptr).astype(np.int64)


def squared_sums(sets: Membership, rows: Floats) -> Floats:
    """(n_sets,) the squared length of the sum of each set's rows of an (n_features, k) array."""
    rows, step = np.ascontiguousarray(rows), max(1, 2**20 // rows.shape[1])
    sums = (sets[start : start + step] @ rows for start in range(0, sets.shape[0], step))
    return np.concatenate([[], *(np.einsum("sk,sk->s", each, each) for each in sums)])


def leading_members(sets: Membership, statistics: Floats, signs: Floats, most: int) -> Integers:
    """(n_sets, most) the members that go furthest in each set's direction, the furthest first.

    Only statistics of the set's sign count. The places that are left over hold -1.
    """
    leading = np.full((sets.shape[0], most), -1)
    _keep_furthest(
        sets.indptr.astype(np.int64), sets.indices.astype(np.int64), statistics + 0, signs + 0, leading
    )
    return leading


@kernel
def _keep_furthest(
    starts: Integers, members: Integers, statistics: Floats, signs: Floats, leading: Integers
) -> None:
    reach = np.empty(leading.shape[1])
    for s in range(len(leading)):
        reach[:] = 0.0
        for member in members[starts[s] : starts[s + 1]]:
            value, place = signs[s] * statistics[member], len(reach) - 1
            if value > reach[place]:
                while place > 0 and value > reach[place - 1]:
                    reach[place], leading[s, place] = reach[place - 1], leading[s, place - 1]
                    place -= 1
                reach[place], leading[s, place] = value, member
