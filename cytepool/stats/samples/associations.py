"""Which columns of a sample table each component follows."""

from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.formula.values import Numbers, from_column
from cytepool.stats.numerics.validation import feature_matrix


def component_associations(scores: Any, samples: pd.DataFrame) -> tuple[tuple[str, ...], Floats]:
    """The columns that vary, and (n_columns, k) the share of each component that each explains alone.

    The share is the adjusted R-squared, at least 0, of a line for a number and of the levels' means for
    anything else. So a column with many levels gains nothing by chance. There are no p-values, because
    samples of one donor are not independent. A column counts where it has a value, and is left out if it
    is constant or has a level for every sample.

    >>> samples = pd.DataFrame({"batch": list("aabb"), "name": list("wxyz")})
    >>> component_associations([[-1.0, 1], [-1, -1], [1, 1], [1, -1]], samples)
    (('batch',), array([[1., 0.]]))
    """
    scores = feature_matrix(scores, "scores", len(samples))
    shares = {}
    for name, column in samples.items():
        present = (column.notna() & ~column.isin([np.inf, -np.inf])).to_numpy()
        if present.sum() > 2 and (share := _share(scores[present], column[present])) is not None:
            shares[str(name)] = share
    return tuple(shares), np.array(list(shares.values())).reshape(-1, scores.shape[1])


def _share(scores: Floats, column: pd.Series) -> Floats | None:
    value, centred = from_column(column), scores - scores.mean(axis=0)
    if isinstance(value, Numbers):
        if np.ptp(value.values) == 0:
            return None
        x = value.values - value.values.mean()
        df, explained = 1, np.square(x @ centred) / (x @ x)
    else:
        codes = value.observed().codes
        sizes = np.bincount(codes)
        if len(sizes) in (1, len(codes)):
            return None
        df = len(sizes) - 1
        explained = np.array([(np.square(np.bincount(codes, each)) / sizes).sum() for each in centred.T])
    total = np.square(centred).sum(axis=0)
    left = 1 - explained / np.where(total > 0, total, np.inf)
    return (1 - left * (len(scores) - 1) / (len(scores) - 1 - df)).clip(0, 1)
