"""What became of each feature's fit."""

from enum import IntEnum

import numpy as np

from cytepool.arrays import Integers, Labels


class Status(IntEnum):
    """The codes that kernels write. Results show their labels."""

    OK = 0
    LOW_DF = 1
    ILL_CONDITIONED = 2
    UNIDENTIFIED = 3
    CONSTANT = 4
    EXACT_FIT = 5
    TOO_FEW_OBSERVATIONS = 6
    RANK_DEFICIENT = 7
    NOT_CONVERGED = 8


LABELS = {
    Status.OK: "ok",
    Status.LOW_DF: "ok, but residual df below 1",
    Status.ILL_CONDITIONED: "ok, but coefficients nearly collinear",
    Status.UNIDENTIFIED: "ok, but the variances cannot be told apart",
    Status.CONSTANT: "constant",
    Status.EXACT_FIT: "reproduced exactly by the model",
    Status.TOO_FEW_OBSERVATIONS: "too few observed values",
    Status.RANK_DEFICIENT: "coefficients not estimable from the observed values",
    Status.NOT_CONVERGED: "did not converge",
}
"""A label starts with "ok" if the feature has results. Otherwise they are NaN, and it says why."""

PARTLY_ESTIMABLE = "ok, but some coefficients not estimable from the observed values"
"""Of a linear fit of a feature that, for instance, is missing in every sample of one group."""

NO_COUNTS = "ok, but every count is zero"
"""Of a feature that was not filtered out: its log counts per million follow the library sizes alone."""

SHRUNKEN_ERROR = "ok, but unreliable: Kenward-Roger halved the SE"
"""Of a test in which dream's adjustment, which should only ever widen a standard error, halved it."""


def status_labels(codes: Integers) -> Labels:
    """The label of each code."""
    return np.array([LABELS[status] for status in Status], dtype=object)[codes]
