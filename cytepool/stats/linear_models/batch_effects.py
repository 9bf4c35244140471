"""The effects of batches on log expression: what limma's `removeBatchEffect` subtracts."""

from typing import Any

import numpy as np

from cytepool.arrays import Floats, read_only
from cytepool.formula import Design, independent_columns
from cytepool.runtime.threads import serial_blas
from cytepool.stats.linear_models.fits import fit_linear_model
from cytepool.stats.numerics.validation import (
    are_finite,
    feature_matrix,
    fixed_design,
    group_codes,
    precision_weights,
)


@serial_blas()
def batch_effects(
    values: Any,
    design: Design | Any,
    batches: Any,
    weights: Any = None,
    *,
    block: Any = None,
    correlation: float | None = None,
    n_threads: int | None = None,
) -> Floats:
    """Fit the design and the batches together, and give the batches' coefficients.

    A column of `batches` that earlier columns add up to, on the samples that a feature has, is not used.

    Args:
        values: (n_samples, n_features) log expression, NaN where missing.
        design: The effects to keep: a `Design` without random terms, or an (n_samples, p) matrix.
        batches: (n_samples, q) the columns whose effects are wanted.
        weights: As for `fit_linear_model`.
        block: Likewise.
        correlation: Likewise.
        n_threads: The most threads to use. By default, one for each core.

    Returns:
        The (n_features, q) coefficients. `linear_residuals` takes their part out of the values.

    >>> batch_effects([[1.0], [2], [11], [12]], np.ones((4, 1)), [[1], [1], [-1], [-1]]).round(6)
    array([[-5.]])
    """
    values = feature_matrix(values, "values")
    kept, batches = (fixed_design(each, len(values)).matrix for each in (design, batches))
    matrix, given = np.hstack([kept, batches]), precision_weights(weights, values.shape)
    blocks = None if block is None else group_codes(block, "block", len(values))
    if blocks is None and (given is None or given.shape[1] == 1) and are_finite(values):
        # Every gene has the same linear map from its values to its coefficients.
        columns, roots = independent_columns(matrix), 1.0 if given is None else np.sqrt(given)
        basis, triangle = np.linalg.qr(matrix[:, columns] * roots)
        to_coefficients = np.zeros(matrix.shape[::-1])
        to_coefficients[columns] = np.linalg.solve(triangle, (basis * roots).T)
        return (to_coefficients[kept.shape[1] :] @ values).T
    effects = np.zeros((values.shape[1], matrix.shape[1]))

    def fit(samples: Any, features: Any) -> None:
        columns = independent_columns(matrix[samples])
        effects[features] = 0
        if len(columns):
            own = None
            if given is not None:
                own = given[samples, 0] if given.shape[1] == 1 else given[samples][:, features]
            effects[np.ix_(np.arange(len(effects))[features], columns)] = fit_linear_model(
                read_only(values[:, features][samples]),
                matrix[samples][:, columns],
                own,
                block=None if blocks is None else blocks[samples],
                correlation=correlation,
                keep_estimates=True,
                n_threads=n_threads,
            ).coefficients

    fit(slice(None), slice(None))
    incomplete = np.flatnonzero(np.isnan(effects).any(axis=1))
    patterns, which = np.unique(np.isnan(values[:, incomplete]).T, axis=0, return_inverse=True)
    for number, missing in enumerate(patterns):
        if not missing.all():
            fit(~missing, incomplete[which.ravel() == number])
    return effects[:, kept.shape[1] :]
