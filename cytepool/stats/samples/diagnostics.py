"""Which samples stand apart, and which columns of the sample table each component follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cytepool.arrays import Flags, Floats, Frozen
from cytepool.formula.values import Numbers, from_column
from cytepool.stats.numerics.distributions import log_f_tail, signed_z
from cytepool.stats.numerics.validation import feature_matrix, real_array

_SD_PER_MAD = 1.4826
_SMALL_SDS, _SMALL_FOLD = 3, 3


@dataclass(frozen=True, eq=False)
class OutlierScores(Frozen):
    """How far each sample lies from the centre.

    Attributes:
        chisq: (n_samples,) the sum of its squared scores, each scaled to unit variance.
        p_value: (n_samples,) the upper tail of that, on as many df as there are components.
        z: (n_samples,) the positive normal deviate with that two-sided p-value.
    """

    chisq: Floats
    p_value: Floats
    z: Floats


def outlier_scores(scores: Any) -> OutlierScores:
    """dreamlet's `outlierByAssay`, from (n_samples, k) principal components. dreamlet takes the first two.

    `chisq` cannot pass (n - 1)^2 / n, so with two components and fewer than 8 samples, no p-value is below
    0.05.

    Args:
        scores: (n_samples, k) the samples' principal components.

    Returns:
        Each sample's squared distance from the centre, `chisq`, with its p-value and z-score.

    >>> outlier_scores([[-1.0], [-1.0], [-1.0], [3.0]]).chisq
    array([0.25, 0.25, 0.25, 2.25])
    """
    scores = feature_matrix(scores, "scores")
    df = scores.shape[1]
    chisq = np.square((scores - scores.mean(axis=0)) / scores.std(axis=0, ddof=1)).sum(axis=1)
    log_p = log_f_tail(chisq / df, df, np.inf)
    return OutlierScores(chisq, np.exp(log_p), signed_z(chisq, log_p))


def small_libraries(library_sizes: Any) -> Flags:
    """Which libraries are far smaller than the rest.

    Such a library is below a third of the median size, and also more than three robust standard deviations
    below it on a log scale.

    Args:
        library_sizes: (n_samples,) the total counts.

    Returns:
        (n_samples,) True for each such library.

    >>> small_libraries([2.1e7, 1.8e7, 9e5, 2.4e7, 1.2e7])
    array([False, False,  True, False, False])
    """
    logs = np.log1p(real_array(library_sizes, "library_sizes"))
    below = np.median(logs) - logs
    return below > max(np.log(_SMALL_FOLD), _SMALL_SDS * _SD_PER_MAD * np.median(np.abs(below)))


def component_associations(scores: Any, samples: pd.DataFrame) -> tuple[tuple[str, ...], Floats]:
    """How much of each principal component each column of the sample table explains on its own.

    The share is an adjusted R-squared, or 0 if that is negative. A numeric column is fitted as a line, and
    any other by the means of its levels. So a column with many levels gains nothing by chance. There are no
    p-values, because samples of one donor are not independent. Each column uses the samples that have a value
    of it. A column is left out if it is constant or has a level for every sample.

    Args:
        scores: (n_samples, k) the samples' principal components.
        samples: The sample table, in the same order.

    Returns:
        The columns' names, and a row of shares for each.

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
