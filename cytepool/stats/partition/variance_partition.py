"""The share of each feature's variance that each term explains (Hoffman and Schadt 2016)."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats, Frozen, Labels
from cytepool.errors import DesignError
from cytepool.formula import INTERCEPT, Design, RandomTerm, sorted_levels
from cytepool.formula.spelling import make_name
from cytepool.runtime.threads import for_blocks, serial_blas
from cytepool.stats.linear_models.fits import LinearModelFit, fit_linear_model
from cytepool.stats.mixed_models import MixedModelEstimates, fit_mixed_model_means
from cytepool.stats.numerics import validation
from cytepool.stats.numerics.status import LABELS, Status

_BLOCK_ENTRIES = 2**17


@dataclass(frozen=True, eq=False)
class VarianceFractions(Frozen):
    """A variance partition. Rows are features; one without a fit is NaN.

    Attributes:
        names: The columns, as variancePartition names and orders them. A mixed model has its random terms
            by name, then each fixed column; a linear model has each term. "Residuals" is last.
        variances: (n_features, n_names) the variance that each accounts for.
        fractions: The same, over their sum.
        status: (n_features,) "ok", or what went wrong.
        fit: The fit behind them.
    """

    names: tuple[str, ...]
    variances: Floats
    fractions: Floats
    status: Labels
    fit: LinearModelFit | MixedModelEstimates


def _has_effect_for_each_level(term: RandomTerm) -> bool:
    """Whether the term is like (0 + tissue|donor), in which each sample gets exactly one of the effects."""
    return bool(np.isin(term.matrix, (0, 1)).all() and (term.matrix.sum(axis=1) == 1).all())


def _factor_slopes(design: Design) -> list[tuple[str, str]]:
    """Each unordered factor that is a random slope, with its grouping factor.

    (0 + tissue|donor) does not count if (1|tissue) is there to take the differences between the tissues.
    """
    found, intercepts = [], {term.group for term in design.random_terms if INTERCEPT in term.column_names}
    for part, term in zip(design.formula.random if design.formula else (), design.random_terms, strict=False):
        for name in (str(variables[0]) for variables in part.effects.terms if len(variables) == 1):
            if name in intercepts and _has_effect_for_each_level(term):
                continue
            coded = [column.startswith(name) for column in term.column_names]
            if (
                not {name, f"{name}TRUE"} & set(term.column_names)
                and np.isin(term.matrix[:, coded], (0, 1)).all()
            ):
                found.append((name, term.group))
    return found


def require_partition(design: Design) -> None:
    """Refuse the models whose variance variancePartition does not divide, and show one that it does."""
    if not isinstance(design, Design):
        raise TypeError(f"design must be a Design, got {type(design).__name__}")
    if not (design.column_terms == -1).any():
        raise DesignError(
            "A variance partition needs an intercept: take the '0 +' or '- 1' out of the formula"
        )
    if not (design.term_names or design.random_terms):
        raise DesignError("A variance partition needs at least one term beside the intercept")
    if not design.random_terms or design.formula is None:
        return
    fixed = [v.name for v in design.variables if v.kind == "factor" and v.name in design.term_names]
    slopes = _factor_slopes(design)
    if fixed or slopes:
        factors = list(dict.fromkeys([*fixed, *(name for name, _ in slopes)]))
        groups = dict.fromkeys([*fixed, *(f"{group}:{name}" for name, group in slopes)])
        rest = design.formula.without(factors)
        added = "".join(f" + (1 | {group})" for group in groups if f"(1 | {group})" not in rest.term_names)
        advice = "Use"
        for name, group in slopes[:1]:
            advice = (
                f"For the variance of {group} within each level of {name}, write (0 + {name} | {group}) + "
                f"(1 | {name}). Otherwise use"
            )
        raise DesignError(
            "In a variance partition with random terms, every categorical variable must be a random "
            f"intercept, and {', '.join(factors)} is not. {advice}: {rest}{added}"
        )


def _shares(parts: Floats, total: Floats) -> Floats:
    """Divide each feature's `total` in proportion to its `parts`."""
    whole = parts.sum(axis=1, keepdims=True)
    return parts * total[:, None] / np.where(whole == 0, 1, whole)


def _random_variances(term: RandomTerm, covariance: Floats, average_levels: bool) -> Floats:
    """The mean diagonal of Z Sigma Z', divided among the term's columns.

    The intercept gets the variance at the slopes' mean covariates, and the slopes share the rest. So neither
    the units nor the origin of a covariate matter, and for one that is standardised these are R's values.

    In (0 + tissue|donor), that is each tissue's variance times its share of the samples. Without
    `average_levels` each keeps its whole variance, as in R.
    """
    if not average_levels and _has_effect_for_each_level(term):
        return np.einsum("gkk->gk", covariance)
    is_intercept = np.array(term.column_names) == INTERCEPT
    centre = term.matrix.mean(axis=0) * is_intercept.any()
    spread = np.einsum("ni,nj->ij", term.matrix - centre, term.matrix - centre) / len(term.matrix)
    own = np.einsum("gkk,kk->gk", covariance, spread)
    variances = _shares(own, np.einsum("gij,ij->g", covariance, spread))
    variances[:, is_intercept] = np.einsum("i,gij,j->g", centre, covariance, centre)[:, None]
    return np.maximum(variances, 0)


def _random_labels(terms: tuple[RandomTerm, ...]) -> list[str]:
    """lme4's name of each term. If a factor has several, they are numbered in lme4's order of the terms."""
    groups, sizes = [term.group for term in terms], np.array([len(term.levels) for term in terms])
    if len(set(groups)) == len(groups):
        return groups
    order = np.argsort(sizes, kind="stable")[::-1] if (np.diff(sizes) > 0).any() else range(len(terms))
    seen: Counter[str] = Counter()
    for index in order:
        name = make_name(groups[index])
        groups[index] = f"{name}.{seen[name]}" if seen[name] else name
        seen[name] += 1
    return groups


@serial_blas()
def _fixed_variances(
    fit: LinearModelFit | MixedModelEstimates,
    groups: list[np.ndarray],
    n_threads: int | None,
) -> Floats:
    """(n_features, n_groups) the weighted variance of X beta over each group of columns, where observed."""
    matrix = fit.design.matrix - fit.design.matrix.mean(axis=0)
    values = fit.values
    weights = np.broadcast_to(1.0 if fit.weights is None else fit.weights, values.shape)
    variances = np.empty((values.shape[1], len(groups)))

    def work(block: slice) -> None:
        share = weights[:, block] * ~np.isnan(values[:, block])
        with np.errstate(invalid="ignore"):
            share /= share.sum(axis=0)
        of_columns = np.maximum(share.T @ matrix**2 - (share.T @ matrix) ** 2, 0)
        for index, columns in enumerate(groups):
            if len(columns) == 1:
                variances[block, index] = fit.coefficients[block, columns[0]] ** 2 * of_columns[:, columns[0]]
                continue
            part = matrix[:, columns] @ fit.coefficients[block, columns].T
            part -= np.einsum("ng,ng->g", share, part)
            variances[block, index] = np.einsum("ng,ng,ng->g", share, part, part)

    for_blocks(work, values.shape[1], max(1, _BLOCK_ENTRIES // len(values)), n_threads)
    return variances


def _mixed_partition(
    fit: MixedModelEstimates, average_levels: bool, n_threads: int | None
) -> tuple[list[str], list[Floats]]:
    """Each fixed column gets its share of the variance of the whole fixed part."""
    design, names, variances = fit.design, [], []
    labels = _random_labels(design.random_terms)
    for label in sorted_levels(labels):
        index = labels.index(label)
        term = design.random_terms[index]
        names += [label if name == INTERCEPT else f"{label}.{name}" for name in term.column_names]
        variances.append(_random_variances(term, fit.random_covariances[index], average_levels))
    columns = np.flatnonzero(design.column_terms >= 0)
    if len(columns):
        fixed = _fixed_variances(fit, [*columns[:, None], columns], n_threads)
        names += [design.coefficient_names[column] for column in columns]
        variances.append(_shares(fixed[:, :-1], fixed[:, -1]))
    return names, [*variances, fit.residual_variance / fit.mean_weights]


def _linear_partition(fit: LinearModelFit, n_threads: int | None) -> tuple[list[str], list[Floats]]:
    """Each term gets the variance of its own part of the fit. Covariances between terms are left out."""
    design = fit.design
    terms = [np.flatnonzero(design.column_terms == index) for index in range(len(design.term_names))]
    residual = fit.residual_variance / fit.weights.mean(axis=0) * fit.residual_df / fit.n_observed
    return list(design.term_names), [_fixed_variances(fit, terms, n_threads), residual]


def variance_fractions(
    values: ArrayLike,
    design: Design,
    weights: ArrayLike | None = None,
    *,
    method: str = "ml",
    average_levels: bool = True,
    n_threads: int | None = None,
) -> VarianceFractions:
    """Divide each feature's variance among the terms of a design, as `fitExtractVarPartModel`.

    Args:
        values: (n_samples, n_features) log expression. A feature with NaN is fitted on its other values.
        design: With an intercept. If it has random terms, every categorical variable must be one.
            It may also have an effect for each of its levels, as in (0 + tissue|donor) + (1|tissue).
        weights: Precision weights, (n_samples,) or (n_samples, n_features). Their scale does not matter.
        method: "ml" or "reml", for a design with random terms.
        average_levels: In (0 + tissue|donor), weight each tissue's variance by its share of the samples.
            If False, the total counts every tissue's in full, as in R, and other terms' fractions shrink.
        n_threads: The most threads to use; None for every core.

    Returns:
        Each term's variance and its fraction of their sum, for every feature.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbcc")}))
    >>> result = variance_fractions([[1.0], [2.0], [4.0], [6.0], [7.0], [10.0]], design)
    >>> result.names, result.fractions.round(2)
    (('donor', 'Residuals'), array([[0.75, 0.25]]))
    """
    require_partition(design)
    method = validation.choice(method, "method", ("ml", "reml"))
    fit = (
        fit_mixed_model_means(values, design, weights, method, n_threads)
        if design.random_terms
        else fit_linear_model(values, design, weights, n_threads=n_threads)
    )
    return fractions_of_fit(fit, average_levels, n_threads)


def fractions_of_fit(
    fit: LinearModelFit | MixedModelEstimates, average_levels: bool, n_threads: int | None = None
) -> VarianceFractions:
    """`variance_fractions` of a fit that is at hand, whose design has passed `require_partition`."""
    if isinstance(fit, MixedModelEstimates):
        names, columns = _mixed_partition(fit, average_levels, n_threads)
    else:
        names, columns = _linear_partition(fit, n_threads)
    variances = np.column_stack(columns)
    complete = fit.has_fit & ~np.isnan(variances).any(axis=1)
    variances[~complete] = np.nan
    status = np.where(fit.has_fit & ~complete, LABELS[Status.RANK_DEFICIENT], fit.status)
    fractions = variances / variances.sum(axis=1, keepdims=True)
    return VarianceFractions((*names, "Residuals"), variances, fractions, status, fit)
