"""The part of the fitted values that some terms account for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cytepool.arrays import Flags, Floats, Integers
from cytepool.errors import FormulaError, InputError, listing, quoted, suggestion
from cytepool.formula import (
    Design,
    ReferenceGrid,
    completion,
    effect_matrix,
    independent_columns,
    interactions,
)
from cytepool.formula.hypotheses import matching_terms, term_list
from cytepool.formula.spelling import squeezed
from cytepool.runtime.threads import serial_blas
from cytepool.stats.linear_models.fits import LinearModelFit, fit_linear_model
from cytepool.stats.mixed_models import MixedModelEstimates, fit_mixed_model_means
from cytepool.stats.numerics.ordering import level_sums

Fit = LinearModelFit | MixedModelEstimates


@serial_blas()
def term_effects(fit: Fit, terms: str | Sequence[str], grid: ReferenceGrid | None = None) -> Floats:
    """What some terms add to each fitted value, for every gene.

    A fixed term's effect is averaged over the factors that it interacts with, so it does not depend on any
    reference level, and is centred on zero. A random term's is its predicted Z u. A gene that lacks all
    values of some level gets the effects of the levels that it has. One whose mixed model cannot be fitted
    gets the fixed effects of least squares, and no random ones.

    Args:
        fit: From `fit_linear_model` or `fit_mixed_model`.
        terms: A fixed term is named as for `term_contrasts`, and a random term as in the formula or by its
            grouping factor.
        grid: The reference grid, with the fit's samples as those present. By default, that of its design.

    Returns:
        (n_samples, n_features) the sum of the effects.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ batch", pd.DataFrame({"batch": list("aabb")}))
    >>> term_effects(fit_linear_model([[1.0], [2.0], [5.0], [6.0]], design), "batch").ravel().round(6)
    array([-2., -2.,  2.,  2.])
    """
    grid = grid or _own_grid(fit.design)
    whole = grid.design if grid else fit.design
    with_all_terms = replace(whole, random_terms=(*whole.random_terms, *fit.design.random_terms))
    fixed, random = _find_terms(with_all_terms, term_list(terms))
    if grid:
        matrix, wanted = whole.matrix[grid.present], effect_matrix(grid, fixed)
    else:
        matrix, wanted = whole.matrix, whole.matrix * np.isin(whole.column_terms, fixed)
    coefficients, effects = np.zeros((fit.values.shape[1], matrix.shape[1])), np.zeros(fit.values.shape)
    for genes, own in _fits(fit):
        columns = [whole.coefficient_names.index(name) for name in own.design.coefficient_names]
        own_places = np.array(genes)[:, None], columns
        coefficients[genes], effects[:, genes] = 0, 0
        if isinstance(own, LinearModelFit):
            coefficients[own_places] = (own.problem.to_coefficients @ own.coordinates).T
        else:
            coefficients[own_places] = own.coefficients
            effects[:, genes] = _random_part(own, random)
    smallest = interactions(grid) if grid else []
    for genes, rows in _by_samples_used(fit):
        centred = wanted - wanted[rows].mean(axis=0)
        chosen = completion(matrix[rows], [*smallest, centred[rows]])
        effects[:, genes] += np.einsum("nj,gj->ng", centred @ chosen, coefficients[genes])
    return effects


def _own_grid(design: Design) -> ReferenceGrid | None:
    """None for a design that has only its matrix, where a term's effect is that of its columns."""
    if design.formula is None:
        return None
    if design.samples is not None and len(design.samples) == design.n_samples:
        return ReferenceGrid(Design.from_formula(design.formula, design.samples, trust_categories=True))
    if any(len(term) > 1 for term in design.formula.fixed.terms):
        raise InputError(
            "The effect of a term in a model with interactions needs the sample table, which this fit no "
            "longer has. Use result.remove_terms, or pass a ReferenceGrid as grid"
        )
    return None


def _grouped(genes: Integers, observed: Flags) -> Iterator[tuple[list[int], Flags]]:
    """The genes that have values in the same samples, with those samples. Genes without any are left out."""
    groups = defaultdict(list)
    for gene in genes[observed[:, genes].any(axis=0)].tolist():
        groups[observed[:, gene].tobytes()].append(gene)
    return ((members, observed[:, members[0]]) for members in groups.values())


def _by_samples_used(fit: Fit) -> Iterator[tuple[Integers | list[int], Flags]]:
    """Genes that estimate every coefficient have effects in all samples, and the rest in their own."""
    is_partial = np.isnan(fit.coefficients).any(axis=1)
    yield np.flatnonzero(~is_partial), np.ones(len(fit.values), dtype=bool)
    yield from _grouped(np.flatnonzero(is_partial), ~np.isnan(fit.values))


def _fits(fit: Fit) -> Iterator[tuple[Integers | list[int], Fit]]:
    """The fit, and then for some genes one to take its place: of the columns that they can estimate."""
    yield np.arange(len(fit.has_fit)), fit
    if isinstance(fit, LinearModelFit) or fit.has_fit.all():
        return
    design, unfitted = fit.design, ~fit.has_fit
    by_columns: dict[tuple[int, ...], list[int]] = defaultdict(list)
    weights = np.broadcast_to(1.0 if fit.weights is None else fit.weights, fit.values.shape)
    for genes, rows in _grouped(np.flatnonzero(unfitted), ~np.isnan(fit.values)):
        by_columns[tuple(independent_columns(design.matrix[rows]))] += genes
    for columns, genes in by_columns.items():
        if 0 < len(columns) < design.matrix.shape[1]:
            names = tuple(design.coefficient_names[column] for column in columns)
            smaller = replace(design, matrix=design.matrix[:, columns], coefficient_names=names)
            again = fit_mixed_model_means(fit.values[:, genes], smaller, weights[:, genes], fit.method)
            unfitted[genes] = ~again.has_fit
            yield genes, again
    if len(rest := np.flatnonzero(unfitted)):
        yield rest, fit_linear_model(fit.values[:, rest], design.fixed_only(), weights[:, rest])


def _random_part(fit: MixedModelEstimates, names: set[str]) -> Floats | float:
    """The sum of Z u over the random terms of these names."""
    terms = zip(fit.design.random_terms, random_effects(fit), strict=True) if names else ()
    parts = (
        np.einsum("nj,gnj->ng", term.matrix, u[:, term.codes]) for term, u in terms if term.name in names
    )
    return sum(parts, 0.0)


def random_effects(fit: MixedModelEstimates) -> tuple[Floats, ...]:
    """The best linear unbiased predictions of the random effects: lme4's `ranef`.

    They are u = Sigma Z' P y, where P y is the weighted residuals over their variance.

    Args:
        fit: From `fit_mixed_model`.

    Returns:
        For each random term, (n_features, n_levels, k) its effects. NaN for a feature without a fit.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabb")}))
    >>> random_effects(fit_mixed_model_means([[1.0], [2.0], [4.0], [7.0]], design))[0].ravel().round(4)
    array([-1.6875,  1.6875])
    """
    projected = np.nan_to_num(fit.residuals) * (1.0 if fit.weights is None else fit.weights)
    projected /= fit.residual_variance
    found = []
    for term, covariance in zip(fit.design.random_terms, fit.random_covariances, strict=True):
        sums = [level_sums(term.codes, column[:, None] * projected) for column in term.matrix.T]
        found.append(np.einsum("gjk,klg->glj", covariance, np.array(sums)) + 0.0)
    return tuple(found)


def _find_terms(design: Design, names: Sequence[str]) -> tuple[list[int], set[str]]:
    """The positions of the fixed terms named, and the names of the random ones. Spaces do not matter."""
    fixed, random = set(), set()
    for name in names:
        alike = matching_terms(design.formula, name) if design.formula else []
        wanted = squeezed(name)
        in_fixed = {
            i for i, term in enumerate(design.term_names) if term in alike or squeezed(term) == wanted
        }
        in_random = {
            term.name for term in design.random_terms if wanted in (squeezed(term.name), squeezed(term.group))
        }
        if not (in_fixed or in_random):
            known = [*design.term_names, *dict.fromkeys(term.group for term in design.random_terms)]
            raise FormulaError(
                f"The model has no term {quoted(name)}.{suggestion(name, known)} "
                f"Its terms are {listing(known, 20)}"
            )
        fixed |= in_fixed
        random |= in_random
    return sorted(fixed), random
