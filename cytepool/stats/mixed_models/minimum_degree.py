"""An order of elimination that keeps the Cholesky factor sparse: minimum degree, one component at a time.

The graph is a quotient graph. Its *elements* are sets of random effects that are all
neighbours: at first the effects of each sample. Eliminating an effect merges its elements into a new one,
which is the clique of its column.
"""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Integers
from cytepool.runtime.compiled import inline
from cytepool.stats.numerics.lanes import View, view_kernel

_DENSE_FROM_DEGREE = 100
"""Once the sparsest column left has more neighbours than this, all that remain are treated as dense."""

_FEWEST_DENSE = 12
"""From this many neighbours on, it pays to treat a half-full remainder as dense."""


class _Graph(NamedTuple):
    """The first elements are the samples, and the others follow the order of elimination."""

    members: View
    ends: View
    """Element e has `members[ends[e] : ends[e + 1]]`."""
    parent: View
    """The element into which each was merged, or itself."""
    samples: View
    samples_from: View
    """Effect v is in `samples[samples_from[v] : samples_from[v + 1]]`."""
    effect_mark: View
    element_mark: View
    """The latest search to have met each."""
    least_degree: View
    """A lower bound on each effect's number of neighbours."""
    rank: View
    """Each effect's place in the order, or -1."""


@inline
def _element_of(graph: _Graph, at: int) -> int:
    """The element that now holds `samples[at]`."""
    element = graph.samples[at]
    while graph.parent[element] != element:
        graph.parent[element] = graph.parent[graph.parent[element]]
        element = graph.parent[element]
    return element


@inline
def _list_neighbours(graph: _Graph, effect: int, search: int, new: int, most: int) -> int:
    """Make them the members of element `new`, and count them, but give up at well over `most`."""
    count, graph.effect_mark[effect] = 0, search
    for place in range(graph.samples_from[effect], graph.samples_from[effect + 1]):
        element = _element_of(graph, place)
        if graph.element_mark[element] == search or count > most + _DENSE_FROM_DEGREE:
            continue
        for at in range(graph.ends[element], graph.ends[element + 1]):
            if graph.effect_mark[graph.members[at]] != search:
                graph.effect_mark[graph.members[at]] = search
                graph.members[graph.ends[new] + count] = graph.members[at]
                count += 1
        graph.element_mark[element] = search
    return count


@inline
def _merge(graph: _Graph, effect: int, new: int, degree: int) -> None:
    """Eliminate an effect whose neighbours have just been listed."""
    graph.ends[new + 1] = graph.ends[new] + degree
    for place in range(graph.samples_from[effect], graph.samples_from[effect + 1]):
        graph.parent[_element_of(graph, place)] = new
    for at in range(graph.ends[new], graph.ends[new + 1]):
        graph.least_degree[graph.members[at]] = max(graph.least_degree[graph.members[at]], degree) - 1


@view_kernel
def _eliminate(graph: _Graph, first: View, n_samples: int, first_degree: int, last_degree: int) -> None:
    """Each pass over a component takes the effects of up to one more neighbour than the last."""
    for entry in range(len(graph.samples)):  # A counting sort, which fills each effect's run from its end.
        graph.samples_from[graph.members[entry]] -= 1
        graph.samples[graph.samples_from[graph.members[entry]]] = entry // graph.ends[1]
    done = search = 0
    for component in range(len(first) - 1):
        degree = 0 if component else first_degree  # The first component's effects are not neighbours.
        while done < first[component + 1]:
            half_full = max((len(graph.rank) - done) // 2, _FEWEST_DENSE)
            if degree > (min(last_degree, half_full) if component else first_degree):
                return
            for effect in range(first[component], first[component + 1]):
                if graph.rank[effect] < 0 and graph.least_degree[effect] <= degree:
                    search += 1
                    graph.least_degree[effect] = _list_neighbours(
                        graph, effect, search, n_samples + done, degree
                    )
                    if graph.least_degree[effect] <= degree:
                        _merge(graph, effect, n_samples + done, graph.least_degree[effect])
                        graph.rank[effect], done = done, done + 1
            degree += 1


def minimum_degree(
    effects: Integers, first: Integers, most_dense: int
) -> tuple[Integers, Integers, Integers]:
    """Eliminate for as long as that stays sparse. The effects that remain follow, in their own order.

    Args:
        effects: (n, K) each sample's effect of each component.
        first: (K + 1,) the first effect of each component, and then the number of effects.
        most_dense: The most neighbours that an effect of the first component may have.

    Returns:
        Each effect's rank; the neighbours of those that were eliminated, one after another; and their counts.
    """
    (n, k), count = effects.shape, first[-1]
    members = np.empty(2 * effects.size + (_DENSE_FROM_DEGREE + 1) * count, np.int32)
    members[: effects.size], parent = effects.ravel(), np.arange(n + count, dtype=np.int32)
    ends, samples = np.arange(n + count + 1) * k, np.empty(n * k, np.int32)
    run_ends = np.bincount(effects.ravel(), minlength=count + 1).cumsum()
    mark, least, rank = np.full((3, count), -1)
    tables = members, ends, parent, samples, run_ends, mark, np.zeros_like(parent), least, rank
    graph = _Graph(*map(View, tables))
    _eliminate(graph, View(first), n, most_dense, _DENSE_FROM_DEGREE)
    remaining = np.flatnonzero(rank < 0)
    done = count - len(remaining)
    rank[remaining] = np.arange(done, count)
    return rank, members[n * k : ends[n + done]], np.diff(ends[n : n + done + 1])
