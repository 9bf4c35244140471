"""Confidence intervals of a mixed model of one response: Wald's, the profile's and the bootstrap's.

lme4's all rest on having many groups, and are too narrow with few. Each has a correction for that here.
"""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import special

from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.runtime.threads import serial_blas
from cytepool.stats.inference.effect_sizes import confidence_limits
from cytepool.stats.inference.profile_likelihood import (
    coefficient_profile_limits,
    variance_parameters,
    variance_profile_limits,
)
from cytepool.stats.mixed_models import FixedEffectTests, MixedModelEstimates, MixedModelFit
from cytepool.stats.mixed_models.fitting import fit_mixed_model, fit_mixed_model_means
from cytepool.stats.numerics.ordering import level_sums
from cytepool.stats.numerics.validation import choice, number_between

_VALUES_AT_ONCE = 2**23
_WITHIN_SPAN = 1 - 1e-9


def correlations(covariances: Floats) -> Floats:
    """(..., k, k) the correlations, with the standard deviations on the diagonal. NaN beside one of zero."""
    sizes = np.sqrt(np.einsum("...ii->...i", covariances))
    with np.errstate(invalid="ignore", divide="ignore"):
        scaled = np.clip(covariances / (sizes[..., None] * sizes[..., None, :]), -1, 1)
    np.einsum("...ii->...i", scaled)[:] = sizes
    return scaled


def parameter_values(fit: MixedModelEstimates) -> Floats:
    """(n_features, n_parameters + p) the `variance_parameters`, and then the coefficients."""
    scaled = [correlations(covariance) for covariance in fit.random_covariances]
    columns = [scaled[term][:, row, column] for term, row, column in variance_parameters(fit.design)[:-1]]
    return np.column_stack([*columns, np.sqrt(fit.residual_variance), fit.coefficients])


def simulate_responses(fit: MixedModelEstimates, nsim: int = 1, seed: Any = None) -> Floats:
    """Draw new responses from a fitted model, each with new random effects and errors.

    Args:
        fit: Its first feature's estimates are taken as true. An error's variance is over its weight.
        nsim: How many responses to draw.
        seed: A number or a numpy generator, which makes the draws repeatable.

    Returns:
        (n_samples, nsim) the responses.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabb")}))
    >>> simulate_responses(fit_mixed_model([[1.0], [2.0], [4.0], [7.0]], design), 3, seed=1).shape
    (4, 3)
    """
    rng, design, nsim = _generator(seed), fit.design, _count(nsim, 1)
    responses = rng.standard_normal((design.n_samples, nsim))
    responses *= np.sqrt(fit.residual_variance[0] / (1.0 if fit.weights is None else fit.weights[:, :1]))
    responses += (design.matrix @ fit.coefficients[0])[:, None]
    for term, covariance in zip(design.random_terms, fit.random_covariances, strict=True):
        sizes = np.sqrt(np.diag(covariance[0]))
        sizes[sizes == 0] = 1
        values, vectors = np.linalg.eigh(covariance[0] / np.outer(sizes, sizes))
        for column in (term.matrix * sizes @ vectors * np.sqrt(np.maximum(values, 0))).T:
            responses += column[:, None] * rng.standard_normal((len(term.levels), nsim))[term.codes]
    return responses


def _generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number of at least 0, got {seed!r}") from None


def _count(nsim: Any, least: int) -> int:
    if not isinstance(nsim, Integral) or isinstance(nsim, bool) or int(nsim) < least:
        raise InputError(f"nsim must be a whole number of at least {least}, got {nsim!r}")
    return int(nsim)


def bootstrap_parameters(fit: MixedModelEstimates, nsim: int, seed: Any, n_threads: int | None) -> Floats:
    """(nsim, n_parameters + p) the `parameter_values` of refits to simulated responses: lme4's `bootMer`."""
    rng, size = _generator(seed), max(_VALUES_AT_ONCE // fit.design.n_samples, 1)
    weights = None if fit.weights is None else fit.weights[:, 0]
    batches = (simulate_responses(fit, min(size, nsim - done), rng) for done in range(0, nsim, size))
    refits = (fit_mixed_model_means(values, fit.design, weights, fit.method, n_threads) for values in batches)
    return np.vstack([parameter_values(refit) for refit in refits])


def _levels_left(design: Design) -> list[Floats]:
    """For each effect of each random term, its levels less the fixed effects that only compare those."""
    basis, found = np.linalg.qr(design.matrix)[0], []
    for term in design.random_terms:
        counts = []
        for column in term.matrix.T:
            lengths = np.sqrt(np.bincount(term.codes, column**2))
            products = level_sums(term.codes, column[:, None] * basis).T
            cosines = np.linalg.svd(products[:, lengths > 0] / lengths[lengths > 0], compute_uv=False)
            counts.append(np.count_nonzero(lengths) - np.count_nonzero(cosines > _WITHIN_SPAN))
        found.append(np.maximum(counts, 1))
    return found


def _t_threshold(size: Any, df: Any, level: float) -> Any:
    """n log(1 + t^2 / df): the rise in the deviance of n normal values at which a t-test on df rejects."""
    return size * np.log1p(special.stdtrit(df, (1 + level) / 2) ** 2 / df)


def _variance_thresholds(fit: MixedModelFit, levels_left: list[Floats], level: float) -> Floats:
    """Those of balanced data on v df: Bartlett's 1 + 1 / 3v for a variance, and t's for a correlation."""
    left, thresholds = [*levels_left, np.maximum(fit.residual_df, 1)], []
    for term, row, column in variance_parameters(fit.design):
        df = min(left[term][row], left[term][column])
        bartlett = special.chdtri(1, 1 - level) * (1 + 1 / (3 * df))
        thresholds.append(bartlett if row == column else _t_threshold(max(df, 2), max(df - 1, 1), level))
    return np.array(thresholds)


def _profile(tests: FixedEffectTests, level: float, wanted: Flags, few_groups: bool) -> Floats:
    """With `few_groups`, a coefficient's threshold is the one at which balanced data give its t interval."""
    fit, count = tests.fit, len(wanted) - len(tests.contrasts)
    thresholds, limits = np.full(len(wanted), special.chdtri(1, 1 - level)), np.full((len(wanted), 2), np.nan)
    by_ml = fit
    if fit.method == "reml" and (wanted[count:].any() or not few_groups):
        weights = None if fit.weights is None else fit.weights[:, 0]
        by_ml = fit_mixed_model(fit.values, fit.design, weights, "ml", 1)
        if not by_ml.has_fit[0]:
            raise InputError(
                "Profile intervals need the model's fit by maximum likelihood, which failed with the status "
                f"{by_ml.status[0]!r}. Use method='wald'"
            )
    if few_groups:
        df, left = np.minimum(tests.df[0], 1e9), _levels_left(fit.design)
        size = df * tests.standard_error[0] ** 2 / np.diag(by_ml.covariance[0])
        if by_ml.boundary[0]:  # A variance that is held at zero hides how much ML shrinks it.
            terms = zip(fit.design.random_terms, left, strict=True)
            size = np.maximum(size, df + max(len(term.levels) - counts.max() for term, counts in terms))
        thresholds = np.append(_variance_thresholds(fit, left, level), _t_threshold(size, df, level))
    if wanted[:count].any():
        limits[:count] = variance_profile_limits(
            fit if few_groups else by_ml, thresholds[:count], wanted[:count]
        )
    if wanted[count:].any():
        limits[count:] = coefficient_profile_limits(by_ml, thresholds[count:], wanted[count:])
    return limits


@serial_blas()
def mixed_model_intervals(
    tests: FixedEffectTests,
    method: str = "profile",
    level: float = 0.95,
    *,
    wanted: Flags | None = None,
    few_groups: bool = True,
    nsim: int = 500,
    seed: Any = None,
    n_threads: int | None = None,
) -> Floats:
    """Confidence limits of the standard deviations, correlations and coefficients of one response.

    Args:
        tests: Of every coefficient of a fit of one feature.
        method: "profile" for the profile likelihood, "wald" for the estimate plus or minus a multiple of its
            standard error, or "boot" for the percentiles of a parametric bootstrap.
        level: The chance that an interval holds the truth.
        wanted: Which rows to compute. By default, all.
        few_groups: Whether to correct for a small number of groups. Wald's limits are then those of `tests`.
            The profile is REML's for the variances of a REML fit, and its thresholds follow the df. The
            bootstrap's limits are no narrower than Wald's for a coefficient, or the profile's for the rest.
            Without it, the limits are lme4's.
        nsim: How many responses the bootstrap simulates.
        seed: Makes the bootstrap repeatable.
        n_threads: The most threads that the bootstrap uses.

    Returns:
        A row of the lower and the upper limit for each of lme4's parameters: each random term's lower
        triangle by columns, the residual's standard deviation, and the coefficients. Wald's method has NaN
        for all but the coefficients.

    >>> import pandas as pd
    >>> from cytepool.stats import fixed_effect_tests
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbccdd")}))
    >>> fit = fit_mixed_model([[1.0], [2], [4], [6], [7], [9], [3], [4]], design)
    >>> mixed_model_intervals(fixed_effect_tests(fit, None)).round(2)[-1]
    array([0.14, 8.86])
    """
    method = choice(method, "method", ("profile", "wald", "boot"))
    fit, level = tests.fit, number_between(level, "level", 0, 1)
    count = len(variance_parameters(fit.design))
    is_variance = np.arange(count + len(tests.contrasts)) < count
    wanted = np.ones(len(is_variance), dtype=bool) if wanted is None else wanted
    if method == "profile":
        return _profile(tests, level, wanted, few_groups)
    error, df = (
        (tests.standard_error[0], tests.df[0])
        if few_groups
        else (np.sqrt(np.diag(fit.covariance[0])), np.inf)
    )
    limits = np.full((len(wanted), 2), np.nan)
    limits[count:] = np.transpose(confidence_limits(tests.estimate[0], error, df, level))
    if method == "boot":
        replicates = bootstrap_parameters(fit, _count(nsim, 2), seed, n_threads)
        percentiles = np.array([_percentiles(column, level) for column in replicates.T])
        if not few_groups:
            return np.where(wanted[:, None], percentiles, np.nan)
        limits[:count] = _profile(tests, level, wanted & is_variance, True)[:count]
        limits = np.column_stack([np.fmin(limits, percentiles)[:, 0], np.fmax(limits, percentiles)[:, 1]])
    return np.where(wanted[:, None], limits, np.nan)


def _percentiles(replicates: Floats, level: float) -> Floats:
    """The (n + 1) alpha-th of the n replicates that have a value, as a correlation of zeros has none."""
    known = replicates[~np.isnan(replicates)]
    return (
        np.quantile(known, [(1 - level) / 2, (1 + level) / 2], method="weibull")
        if len(known)
        else np.full(2, np.nan)
    )
