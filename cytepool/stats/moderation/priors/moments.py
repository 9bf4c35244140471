"""The moment estimator of the prior (Smyth 2004): limma's fitFDist."""

import numpy as np
from scipy import special

from cytepool.arrays import Floats
from cytepool.errors import FormulaError
from cytepool.formula.functions import natural_spline_basis, quantile_knots
from cytepool.stats.moderation.priors.scaled_f import ScaledF, floored, log_bias, log_variance
from cytepool.stats.numerics import constants


def _inverse_trigamma(value: float) -> float:
    """Solve trigamma(y) = value by Newton's method on 1/trigamma, which is convex and nearly linear."""
    y = 0.5 + 1 / value
    for _ in range(100):
        trigamma = special.zeta(2, y)
        step = trigamma * (trigamma / value - 1) / (2 * special.zeta(3, y))
        y += step
        if abs(step) < 1e-12 * y:
            break
    return float(y)


def _centre(e: Floats, covariate: Floats | None) -> tuple[Floats | float, int]:
    """The mean of `e`, or its least-squares spline in the covariate, and the parameters that took."""
    if covariate is None:
        return float(e.mean()), 1
    columns = min(2 + (len(e) >= 6) + (len(e) >= 30), len(np.unique(covariate)))
    if columns == 1:
        return float(e.mean()), 1
    boundary = np.array([covariate.min(), covariate.max()])
    try:
        knots = quantile_knots(covariate, columns - 2, boundary)
    except FormulaError:  # Most features tie at one end, as unfiltered zeros do: fit a line.
        knots = np.empty(0)
    basis = natural_spline_basis(covariate, knots, boundary, intercept=True)
    cross_products = np.einsum("gi,gj->ij", basis, basis)
    coefficients, _, rank, _ = np.linalg.lstsq(cross_products, np.einsum("gi,g->i", basis, e), rcond=1e-13)
    return np.einsum("gi,i->g", basis, coefficients), int(rank)


def fit_moments(variance: Floats, df: Floats | float, covariate: Floats | None) -> ScaledF:
    """Match the mean and variance of the log variances. The prior df is infinite if they vary too little."""
    variance = floored(variance, constants.MOMENT_VARIANCE_FLOOR)
    e = np.log(variance) + log_bias(df)
    centre, parameters = _centre(e, covariate)
    excess = np.square(e - centre).sum() / (len(e) - parameters) - np.mean(log_variance(df))
    if excess <= 0:
        return ScaledF(np.exp(centre) if np.ndim(centre) else float(variance.mean()), np.inf)
    prior_df = 2 * _inverse_trigamma(excess)
    return ScaledF(np.exp(centre - log_bias(prior_df)), prior_df)
