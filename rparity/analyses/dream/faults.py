"""Faults that a check of dream must find. In `_SLOPES` lme4 misses some optima, which must excuse nothing."""

from dataclasses import replace
from typing import Any

import numpy as np

from rparity.engine import Fault
from rparity.engine.faults import forcing, scaling

_PAIRED, _SLOPES, _JOINT = (
    "dream_20_samples",
    "dream_singular_slope_kenward_roger",
    "dream_f_test_satterthwaite",
)
_TABLE = "cytepool.DifferentialExpression.top_table"
_DEFAULTS = {"like_r": False}


def _unweighted(true: Any, fit: Any, contrasts: Any, ddf: str, **options: Any) -> Any:
    if ddf != "kenward-roger-weighted":
        return true(fit, contrasts, ddf, **options)
    tests = true(fit, contrasts, "kenward-roger", **options)
    return replace(tests, ddf=np.full(len(tests.ddf), ddf, dtype=object))


def _without_leverage(true: Any, rows: Any, columns: Any, matrix: Any, total: Any) -> None:
    true(rows, columns, 0.9 * matrix, total)


def _changed(name: str, change: Any) -> Any:
    """A function whose named tuple, if it returns one, has this field changed."""

    def wrapper(true: Any, *arguments: Any) -> Any:
        found = true(*arguments)
        return found and found._replace(**{name: change(getattr(found, name))})

    return wrapper


_SANDWICH_FAULTS: list[tuple[str, str, str, Any]] = [
    (
        "the sandwich corrects too little for leverage",
        "sandwich",
        "scores._add_quadratic_forms",
        _without_leverage,
    ),
    (
        "the sandwich has too many df",
        "sandwich",
        "scores.WhitenedFit.variance",
        _changed("df", lambda df: df + 1),
    ),
    ("the sandwich never acts", "your result", "screening.Screen.excess", lambda *_: None),
    (
        "uneven donors cost the sandwich no df",
        "your result",
        "screening.Screen.excess",
        _changed("df_share", lambda _: 1),
    ),
    (
        "the sandwich's prior ignores the model",
        "your result",
        "robust_tests._predicted",
        lambda true, *arguments: 1 + 0 * true(*arguments),
    ),
    (
        "a joint test is not checked",
        "your result",
        "robust_tests.Sandwich._failed_directions",
        lambda *_: (None, []),
    ),
]


_LOW_COUNT_FAULTS: list[tuple[str, str, Any]] = [
    (
        "low counts keep the bound at zero",
        "ContrastPrior.squeeze",
        lambda true, prior, *arguments: true(replace(prior, low_counts=None), *arguments),
    ),
    (
        "a least-squares fit keeps Kenward-Roger's adjustment",
        "ContrastPrior.squeeze",
        lambda true, *arguments: true(*arguments[:-1]),
    ),
]


def _satterthwaite_at_bounds(true: Any, fit: Any, contrasts: Any, ddf: str, **options: Any) -> Any:
    """It says so in `ddf`, so that a check which believes `ddf` is deceived."""
    tests = true(fit, contrasts, ddf, **options)
    if ddf != "kenward-roger-weighted":
        return tests
    plain, at_bound = true(fit, contrasts, "satterthwaite", **options), fit.boundary
    columns = {
        name: np.where(at_bound[:, None], getattr(plain, name), getattr(tests, name))
        for name in ("standard_error", "df", "t", "boundary_bias")
    }
    return replace(tests, ddf=np.where(at_bound, plain.ddf, tests.ddf), **columns)


def _outliers_trusted(true: Any, *arguments: Any, **options: Any) -> Any:
    """The outliers get the prior df of typical genes, and those get the outliers'."""
    prior = true(*arguments, **options)
    return replace(prior, prior_df=np.nanmax(prior.prior_df) + np.nanmin(prior.prior_df) - prior.prior_df)


FAULTS = [
    Fault(
        "the robust prior swaps the df of outliers and typical genes",
        "dream_19_samples",
        "default test",
        "cytepool.stats.squeeze_variances",
        _outliers_trusted,
        _DEFAULTS,
    ),
    Fault(
        "fits at a boundary get Satterthwaite's df",
        "dream_zero_components_kenward_roger",
        "default test",
        "cytepool.stats.fixed_effect_tests",
        _satterthwaite_at_bounds,
        _DEFAULTS,
    ),
    *(
        Fault(name, "dream_slopes_left_out", stage, f"cytepool.stats.sandwich.{target}", wrapper, _DEFAULTS)
        for name, stage, target, wrapper in _SANDWICH_FAULTS
    ),
    *(
        Fault(name, "dream_low_counts", "your result", f"cytepool.stats.{target}", wrapper, _DEFAULTS)
        for name, target, wrapper in _LOW_COUNT_FAULTS
    ),
    Fault("fits are by ML", _PAIRED, "fit", "cytepool.stats.fit_mixed_model", forcing(method="ml")),
    Fault("the df are too high", _SLOPES, "df", "cytepool.stats.fixed_effect_tests", scaling("df", 1.001)),
    Fault(
        "19 samples get Satterthwaite's df",
        "dream_19_samples",
        "df",
        "cytepool.stats.fixed_effect_tests",
        lambda true, fit, contrasts, *_, **options: true(fit, contrasts, "satterthwaite", **options),
    ),
    Fault(
        "the prior has the other estimator",
        _SLOPES,
        "prior",
        "cytepool.stats.variance_prior",
        forcing(prior_estimator="moments"),
    ),
    Fault(
        "the prior ignores trend and robust",
        "dream_trend_and_robust",
        "prior",
        "cytepool.stats.variance_prior",
        forcing(trend=False, robust=False),
    ),
    Fault("an F-test has too many df", _JOINT, "table", "cytepool.stats.f_tests", scaling("df2", 1.1)),
    Fault(
        "dream ignores trend and robust",
        "dream_trend_and_robust",
        "end to end",
        "cytepool.dream",
        forcing(trend=False, robust=False),
    ),
    Fault(
        "dream_voom has the other estimator",
        _PAIRED,
        "end to end",
        "cytepool.dream_voom",
        forcing(prior_estimator="moments"),
    ),
    *(
        Fault(f"{column} is a tenth too small", _SLOPES, "end to end", _TABLE, scaling(column, 0.9))
        for column in ("P.Value", "adj.P.Val", "B", "SE")
    ),
    Fault("F.std is a tenth too small", _JOINT, "end to end", _TABLE, scaling("F.std", 0.9)),
    Fault(
        "the default test ignores the weights",
        _PAIRED,
        "default test",
        "cytepool.stats.fixed_effect_tests",
        _unweighted,
        _DEFAULTS,
    ),
    Fault(
        "the robust prior is not robust",
        "dream_outlying_variances",
        "default test",
        "cytepool.stats.squeeze_variances",
        forcing(robust=False),
        _DEFAULTS,
    ),
    Fault(
        "the default moderates the residual variance",
        _PAIRED,
        "your result",
        "cytepool.dream_voom",
        forcing(moderation="residual"),
        _DEFAULTS,
    ),
    Fault(
        "the default has no trend",
        "dream_outlying_variances",
        "your result",
        "cytepool.dream",
        forcing(trend=False),
        _DEFAULTS,
    ),
]
