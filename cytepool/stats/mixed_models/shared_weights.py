"""What is worked out only once if all features have the same weights, as in voom's fits.

Z'WZ and Z'WX are then the same for all, so the first assembly of them is kept.

And absorbing the first component takes c a a' from X'WX for each level, where the sums a are the same for all
and c depends on the level only through its total weight s. So the a a' of each *class* of levels with one s
are added up beforehand, and a feature pays for each class instead of each level.
"""

from typing import NamedTuple

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.stats.mixed_models.structure import Structure
from cytepool.stats.numerics.lanes import View

_FEWEST_COLUMNS = 12
_LEVELS_PER_CLASS = 4
"""With fewer fixed effects, or fewer levels in a class, classes save nothing."""


class Shared(NamedTuple):
    """An array is empty where its shortcut does not apply. Axes that turn make Z differ between features."""

    assembled: View
    """The entries in the columns of Z, without those of y. The first is NaN until they are known."""
    class_columns: View
    """A level of each class."""
    class_products: View
    """(classes, entries) the sum of a a', laid out like the columns of X and y, with zeros for y."""


def _classes(structure: Structure, weights: Floats) -> tuple[Integers, Floats] | None:
    pattern, (n, p), z = structure.pattern, structure.basis.shape, structure.columns[:, 0, 0]
    panel_rows = pattern.size[0] + 1 - pattern.shared_from[0]
    if panel_rows < _FEWEST_COLUMNS or any(term.first == 0 for term in structure.correlated_terms):
        return None
    levels = pattern.row[pattern.start[structure.n_effects + 1 + np.arange(n)] + 1]
    _, columns, classes = np.unique(
        np.bincount(levels, weights * z * z), return_index=True, return_inverse=True
    )
    if len(columns) * _LEVELS_PER_CLASS > len(classes):
        return None
    sums = np.zeros((len(classes), p + 1))
    np.add.at(sums[:, :p], levels, (weights * z)[:, None] * structure.basis)
    members = (sums[classes == each] for each in range(len(columns)))
    return columns, np.array([(own.T @ own)[np.triu_indices(p + 1)] for own in members])


def shared_by(structure: Structure, weights: Floats) -> Shared:
    """For the `weights` of `Features`."""
    is_shared, pattern = len(weights) == 1, structure.pattern
    size = pattern.start[pattern.first[-2]] if is_shared and not structure.correlated_terms else 0
    columns, products = (is_shared and _classes(structure, weights[0])) or (np.empty(0), np.empty((0, 0)))
    return Shared(View(np.full(size, np.nan)), View(columns.astype(np.int32)), View(products))
