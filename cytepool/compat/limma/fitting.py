"""Linear models and their contrasts: `lmFit`, `duplicateCorrelation`, `makeContrasts` and `contrasts.fit`."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.compat.arguments import (
    as_table,
    blocks,
    by_sample,
    field_table,
    like,
    option,
    per_sample_labels,
    refuse,
)
from cytepool.compat.base import assigned_terms
from cytepool.compat.fields import Deferred, Fields
from cytepool.compat.inputs import Expression, Model, expression, expression_table
from cytepool.compat.labels import is_labelled, named_positions, require_order
from cytepool.compat.objects import MArrayLM
from cytepool.errors import ContrastWarning, InputError, listing, quoted
from cytepool.formula import INTERCEPT, contrast_matrix, level_label
from cytepool.stats.linear_models.fits import compact_qr
from cytepool.stats.linear_models.least_squares import LeastSquares


def lmFit(
    object: Any,
    design: Any = None,
    ndups: int | None = None,
    spacing: int | None = None,
    block: Any = None,
    correlation: float | None = None,
    weights: Any = None,
    method: str = "ls",
    *,
    maxit: int | None = None,
    acc: float | None = None,
    k: float | None = None,
) -> MArrayLM:
    """Fit a linear model to each gene.

    A gene that the model fits exactly has coefficients, but NaN for `sigma`, and so no test.

    Args:
        object: Log expression, or an EList, which brings its design, weights and annotation.
        design: The design matrix. As in R, a column that is a combination of earlier ones gets NaN.
        ndups: How many rows each gene has, if it was measured several times in each sample.
        spacing: How many rows apart those are.
        block: A label for each sample. Samples of one block are correlated.
        correlation: The correlation within a block, or between a gene's rows, from `duplicateCorrelation`.
        weights: Precision weights, for each value, sample or gene. A value of weight 0 is left out.
        method: "ls" for least squares, or "robust" for Huber's regression, which takes no correlation.
        maxit: The largest number of iterations of a robust fit, 20 by default.
        acc: A robust fit stops once the residuals change by less than this share, 1e-4 by default.
        k: A robust fit gives less weight to residuals beyond this many standard deviations, 1.345 by default.

    Returns:
        The fits, as an MArrayLM.

    >>> design = pd.DataFrame({"base": [1, 1, 1, 1], "treated": [0, 0, 1, 1]})
    >>> lmFit([[1.0, 3, 6, 8]], design).coefficients.round(6)
       base  treated
    0   2.0      5.0
    """
    data, method = expression(object, "object", design, weights), option(method, "method", ("ls", "robust"))
    shown: dict[str, Any] = {"method": method, "design": data.model.design}
    ndups, spacing = ndups or 1, spacing or 1
    related = blocks(block, correlation, data.table.columns)
    if ndups > 1:
        refuse("cannot be combined with ndups above 1", block=block)
        row_means, (data, spots) = data.table.mean(axis=1), _side_by_side(data, ndups, spacing)
        shown["Amean"] = pd.DataFrame(
            row_means.to_numpy()[_duplicate_rows(len(row_means), ndups, spacing)]
        ).mean(axis=1)
        related = {"block": spots, "correlation": correlation}
    if method == "robust":
        refuse("has no effect on method='robust', in R either. Leave it out", block=block)
        robust = _robust_fit(data, max_steps=maxit, tolerance=acc, cutoff=k)
        return least_squares_object(data, robust, robust.residual_variance, robust.residual_df, **shown)
    refuse("can be given only with method='robust'", maxit=maxit, acc=acc, k=k)
    if related and correlation is None:
        raise InputError("correlation must be given with block or ndups. duplicateCorrelation estimates it")
    fit = data.fit(keep_estimates=True, **related)
    if fit.problem.is_shared:
        model = data.model._replace(design=data.model.design.copy())
        shown["qr"] = Deferred(_decomposition, fit.problem.common, model)
        shown["assign"] = None if related else assigned_terms(model.design)
    if related:
        shown |= {"ndups": ndups, "spacing": spacing, "correlation": correlation}
        shown["block"] = None if block is None else pd.Series(related["block"], data.table.columns, copy=True)
    return least_squares_object(data, fit, fit.residual_variance, fit.residual_df, **shown)


def _decomposition(problem: LeastSquares, model: Model) -> Fields:
    """The field `qr`, in the form of R's `qr`."""
    packed, factors = compact_qr(problem, model.design.to_numpy()[:, model.pivot - 1])
    table = pd.DataFrame(packed, model.design.index, model.names[model.pivot - 1])
    return Fields(qr=table, qraux=factors, pivot=model.pivot, tol=1e-7, rank=len(model.estimable))


def _robust_fit(data: Expression, **options: Any) -> stats.RobustFit:
    given = {name: value for name, value in options.items() if value is not None}
    fit = stats.fit_robust_model(data.values, data.model.matrix, data.weights, **given)
    if not fit.converged.all():
        warnings.warn(
            f"The fits of {(~fit.converged).sum()} genes did not converge. Raise maxit", stacklevel=3
        )
    return fit


def least_squares_object(
    data: Expression, fit: stats.LinearModelFit | stats.RobustFit, variance: Floats, df: Floats, **fields: Any
) -> MArrayLM:
    """The MArrayLM of the fits of the design's estimable columns, with these residual variances and df."""
    genes, names, kept = data.table.index, data.model.names, data.model.estimable
    pivot, covered = data.model.pivot, names.take(kept)
    if len(dropped := pivot[len(kept) :] - 1):
        warnings.warn(
            f"The coefficients {listing(names[dropped])} cannot be estimated, because other columns of the "
            "design add up to theirs. They are NaN",
            stacklevel=3,
        )
    if (is_exact := np.isnan(variance) & (df > 0)).any():
        warnings.warn(
            f"The model fits the genes {listing(genes[is_exact], 3)} exactly, so they have no variance and "
            "get no test. Such genes usually have no counts, and are best filtered out. R counts their "
            "variance of zero when it moderates the other genes: for R's results, set fit.sigma to 0 for "
            "them",
            stacklevel=3,
        )

    def all_columns(values: Floats) -> pd.DataFrame:
        table = np.full((len(genes), len(names)), np.nan, order="F")
        table[:, kept] = values
        return pd.DataFrame(table, genes, names, copy=False)

    if isinstance(fit, stats.LinearModelFit) and fit.n_observed.min() == len(data.values):
        means = pd.Series(fit.mean_values, genes, copy=True)
    else:  # A value of weight 0 still counts in the mean.
        means = data.table.mean(axis=1)
    return MArrayLM(
        coefficients=all_columns(fit.coefficients),
        stdev_unscaled=all_columns(fit.unscaled_standard_errors),
        sigma=pd.Series(np.sqrt(variance), genes),
        df_residual=pd.Series(df, genes, copy=True),
        cov_coefficients=pd.DataFrame(fit.shared_covariance, covered, covered, copy=True),
        pivot=pivot,
        rank=len(kept),
        genes=data.genes,
        **{"Amean": means, "method": "ls", "design": data.model.design} | fields,
    )


def _duplicate_rows(n_rows: int, ndups: int, spacing: int) -> Integers:
    """(n_genes, ndups) the rows of each gene."""
    if min(ndups, spacing) < 1 or n_rows % (ndups * spacing):
        raise InputError(f"The {n_rows} rows are not a multiple of ndups times spacing, {ndups * spacing}")
    return np.arange(n_rows).reshape(-1, ndups, spacing).swapaxes(1, 2).reshape(-1, ndups)


def _side_by_side(data: Expression, ndups: int, spacing: int) -> tuple[Expression, Integers]:
    """The data with each gene's duplicate rows as further samples, and the sample that each is from."""
    n_samples, n_rows = data.values.shape
    rows, spots = _duplicate_rows(n_rows, ndups, spacing), np.arange(n_samples).repeat(ndups)

    def unwrapped(values: Floats) -> Floats:
        return np.broadcast_to(values.reshape(n_samples, -1), data.values.shape)[:, rows.T].reshape(
            len(spots), -1
        )

    values = unwrapped(data.values)
    return Expression(
        pd.DataFrame(values.T),
        values,
        None if data.weights is None else unwrapped(data.weights),
        Model(data.model.design.iloc[spots], data.model.estimable),
        None if data.genes is None else data.genes.iloc[rows[:, 0]].copy(),
    ), spots


def fitted(object: MArrayLM) -> pd.DataFrame:
    """The fitted values of each gene's linear model.

    Args:
        object: From `lmFit`, before any contrasts.

    Returns:
        A table of genes by the rows of the design. A gene with a missing coefficient is NaN.

    >>> fitted(lmFit([[1.0, 3]])).round(6).to_numpy()
    array([[2., 2.]])
    """
    design = _fitted_design(object)
    values = stats.linear_predictions(object._array("coefficients"), design.to_numpy())
    return pd.DataFrame(values.T, object.index, design.index, copy=False)


def _fitted_design(fit: MArrayLM) -> pd.DataFrame:
    require_fit(fit, "object")
    if fit.contrasts is not None:
        raise InputError(
            "The fit has contrasts in place of its coefficients. Pass the result of lmFit itself"
        )
    return field_table(fit.design, "design")


def residuals(object: MArrayLM, y: Any) -> pd.DataFrame:
    """The residuals: the log expression minus the fitted values.

    Args:
        object: From `lmFit`, before any contrasts.
        y: The log expression, or the EList, that was fitted.

    Returns:
        A table of genes by samples.

    >>> residuals(lmFit([[1.0, 3]]), [[1.0, 3]]).round(6).to_numpy()
    array([[-1.,  1.]])
    """
    table, design, coefficients = expression_table(y, "y"), _fitted_design(object), object._main
    require_order(coefficients.index, table.index, "The fit", "genes")
    require_order(design.index, table.columns, "The fit", "samples")
    return like(table, stats.linear_residuals(by_sample(table), coefficients.to_numpy(), design.to_numpy()))


def duplicateCorrelation(
    object: Any,
    design: Any = None,
    ndups: int = 2,
    spacing: int = 1,
    block: Any = None,
    trim: float = 0.15,
    weights: Any = None,
) -> Fields:
    """The correlation of samples that share a block, such as a donor, or of a gene's duplicate rows.

    Args:
        object: Log expression, or an EList, which brings its design and weights.
        design: The design matrix.
        ndups: Without `block`, how many rows each gene has.
        spacing: How many rows apart those are.
        block: A label for each sample.
        trim: The share of the genes left out of each tail of the consensus.
        weights: Precision weights, as for `lmFit`.

    Returns:
        A list with the fields `consensus_correlation`, `cor` (the same) and `atanh_correlations` (each
        gene's own, on Fisher's scale).

    >>> rng, donors = np.random.default_rng(0), np.arange(40) // 2
    >>> values = rng.normal(size=(500, 40)) + rng.normal(size=(500, 20))[:, donors]
    >>> round(duplicateCorrelation(values, block=donors).consensus_correlation, 1)
    0.5
    """
    data = expression(object, "object", design, weights)
    if block is None:
        data, block = _side_by_side(data, ndups, spacing)
    block = per_sample_labels(block, data.table.columns, "block")
    result = stats.duplicate_correlation(data.values, data.model.matrix, block, data.weights, trim=trim)
    if result.note:
        warnings.warn(f"The correlation is set to zero, because {result.note}", stacklevel=2)
    return Fields(
        consensus_correlation=result.consensus,
        cor=result.consensus,
        atanh_correlations=pd.Series(np.arctanh(result.correlations), data.table.index),
    )


def makeContrasts(*unnamed: str, contrasts: Any = None, levels: Any, **named: str) -> pd.DataFrame:
    """A matrix of contrasts, from expressions in the names of the coefficients.

    Args:
        unnamed: Expressions, each of which is also its contrast's name.
        contrasts: A list of such expressions, or a dict from names to expressions, in place of the others.
        levels: The names of the coefficients, or the design matrix, or a categorical with them as levels.
            As in R, "(Intercept)" becomes "Intercept".
        named: Expressions, by the names of their contrasts.

    Returns:
        A DataFrame with a row for each coefficient and a column for each contrast.

    >>> makeContrasts(late="(T2 + T3)/2 - T1", levels=["T1", "T2", "T3"])
        late
    T1  -1.0
    T2   0.5
    T3   0.5
    """
    if unnamed or named:
        refuse("cannot be combined with contrasts that are given one by one", contrasts=contrasts)
    listed = [*unnamed] if contrasts is None else [contrasts] if isinstance(contrasts, str) else contrasts
    entries = [
        *(listed.items() if isinstance(listed, Mapping) else zip(listed, listed, strict=True)),
        *named.items(),
    ]
    if not entries:
        raise InputError("Give at least one contrast, as in makeContrasts(late='T3 - T2', levels=design)")
    if isinstance(getattr(levels, "dtype", None), pd.CategoricalDtype):
        levels = levels.dtype.categories
    if isinstance(levels, np.ndarray) and levels.ndim > 1:
        raise InputError("levels must name the coefficients, and an array has no names: use a DataFrame")
    names = [level_label(name) for name in getattr(levels, "columns", levels)]
    names[:1] = ["Intercept" if name == INTERCEPT else name for name in names[:1]]
    design = stats.Design.from_matrix(np.zeros((1, len(names))), names)
    with warnings.catch_warnings(action="ignore", category=ContrastWarning):
        weights = [contrast_matrix(design, [text])[1][0] for _, text in entries]
    return pd.DataFrame(np.transpose(weights), names, [name for name, _ in entries])


def contrasts_fit(fit: MArrayLM, contrasts: Any = None, coefficients: Any = None) -> MArrayLM:
    """Turn a fit's coefficients into contrasts of them: R's `contrasts.fit`.

    As in R, the standard errors are approximate where genes have weights or missing values of their own.

    Args:
        fit: From `lmFit`.
        contrasts: A matrix with a row for each coefficient, as from `makeContrasts`, or one vector.
        coefficients: The names of the coefficients to keep, in place of `contrasts`.

    Returns:
        A fit whose columns are the contrasts. Those without names are called "Coef1", "Coef2" and so on.

    >>> fit = lmFit([[1.0, 3, 6, 8]], pd.DataFrame({"a": [1, 1, 0, 0], "b": [0, 0, 1, 1]}))
    >>> contrasts_fit(fit, makeContrasts("b - a", levels=fit)).coefficients.round(6)
       b - a
    0    5.0
    """
    require_fit(fit)
    if (contrasts is None) == (coefficients is None):
        raise InputError("Give either contrasts or coefficients, but not both")
    if contrasts is None:
        return fit._take(None, named_positions(coefficients, fit.columns, "coefficients"))
    table = contrast_table(contrasts, fit.columns)
    kept = np.arange(len(table)) if fit.cov_coefficients is None else fit._estimable()
    weights = table.to_numpy()
    if used := sorted({*np.flatnonzero(weights.any(axis=1))} - {*kept}):
        raise InputError(
            f"A contrast uses {quoted(fit.columns[used[0]])}, which cannot be estimated, because other "
            "columns of the design add up to its column"
        )
    errors = fit._array("stdev_unscaled")[:, kept]
    covariance = np.diag(np.mean(errors**2, axis=0)) if fit.cov_coefficients is None else fit.cov_coefficients
    estimate, errors, covariance = stats.contrast_estimates(
        fit._array("coefficients")[:, kept], errors, covariance, weights[kept].T
    )
    return fit.copy(
        coefficients=pd.DataFrame(estimate, fit.index, table.columns),
        stdev_unscaled=pd.DataFrame(errors, fit.index, table.columns),
        cov_coefficients=pd.DataFrame(covariance, table.columns, table.columns),
        contrasts=table,
        **dict.fromkeys(["t", "p_value", "lods", "F", "F_p_value"]),
    )


def contrast_table(contrasts: Any, coefficients: pd.Index, name: str = "contrasts") -> pd.DataFrame:
    """A copy of a matrix of contrasts, checked against the coefficients, with a name for each column."""
    table = as_table(contrasts, name).astype(np.float64)
    require_order(table.index, coefficients, name, "coefficients")
    if not np.isfinite(table.to_numpy()).all():
        raise InputError(f"{name} has a missing or infinite value")
    if not is_labelled(table.columns):
        table.columns = pd.Index([f"Coef{number + 1}" for number in range(table.shape[1])])
    return table


def any_fit(fit: Any) -> MArrayLM:
    """The fit, which may be of a linear or a mixed model."""
    if not isinstance(fit, MArrayLM) or fit.coefficients is None:
        raise TypeError(f"fit must be the result of dream or lmFit, got {type(fit).__name__}")
    return fit


def require_fit(fit: Any, name: str = "fit") -> None:
    """Refuse anything but limma's own fits, whose tests differ from those of a mixed model."""
    if not isinstance(fit, MArrayLM) or fit.coefficients is None:
        raise TypeError(f"{name} must be the result of lmFit, got {type(fit).__name__}")
    if np.ndim(fit.df_residual) > 1:
        raise InputError(f"{name} is a mixed model from dream. Use the function in variancePartition instead")
