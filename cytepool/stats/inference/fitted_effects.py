"""The part of the fitted values that some terms account for."""

from collections.abc import Sequence

import numpy as np

from cytepool.arrays import Floats
from cytepool.errors import FormulaError, listing, quoted, suggestion
from cytepool.formula import Design
from cytepool.stats.linear_models.fits import LinearModelFit
from cytepool.stats.mixed_models import MixedModelEstimates


def term_effects(fit: LinearModelFit | MixedModelEstimates, terms: str | Sequence[str]) -> Floats:
    """(n_samples, n_features) the sum of the fitted effects of `terms`. NaN for a feature without a fit.

    A fixed term's effect is its columns of X beta, less their mean over the samples, so that it does not
    depend on the reference level. A random term's is its predicted Z u. Name it as in the formula, or by
    its grouping factor.

    >>> import pandas as pd
    >>> from cytepool.stats import fit_linear_model
    >>> design = Design.from_formula("~ batch", pd.DataFrame({"batch": list("aabb")}))
    >>> term_effects(fit_linear_model([[1.0], [2.0], [5.0], [6.0]], design), "batch").ravel().round(6)
    array([-2., -2.,  2.,  2.])
    """
    design = fit.design
    fixed, random = _find_terms(design, [terms] if isinstance(terms, str) else terms)
    columns = np.isin(design.column_terms, fixed)
    centred = design.matrix[:, columns] - design.matrix[:, columns].mean(axis=0)
    effects = np.einsum("nj,gj->ng", centred, fit.coefficients[:, columns])
    if isinstance(fit, MixedModelEstimates) and random:
        projected = np.nan_to_num(fit.residuals) * (1.0 if fit.weights is None else fit.weights)
        projected /= fit.residual_variance
        for index in random:
            effects += _predicted_effects(fit, index, projected)
    effects[:, ~fit.has_fit] = np.nan
    return effects


def _predicted_effects(fit: MixedModelEstimates, index: int, projected: Floats) -> Floats:
    """Z u for u = Sigma Z' P y, where `projected` is P y = W e / sigma^2."""
    term = fit.design.random_terms[index]
    order = np.argsort(term.codes, kind="stable")
    starts = np.searchsorted(term.codes[order], np.arange(len(term.levels)))
    sums = [np.add.reduceat((column[:, None] * projected)[order], starts) for column in term.matrix.T]
    by_level = np.einsum("gjk,klg->jlg", fit.random_covariances[index], np.array(sums))
    return np.einsum("nj,jng->ng", term.matrix, by_level[:, term.codes])


def _find_terms(design: Design, names: Sequence[str]) -> tuple[list[int], list[int]]:
    """The positions of the fixed and of the random terms named. Spaces do not matter."""
    fixed, random = set(), set()
    for name in names:
        wanted = _squeezed(name)
        in_fixed = {i for i, term in enumerate(design.term_names) if _squeezed(term) == wanted}
        in_random = {
            i
            for i, term in enumerate(design.random_terms)
            if wanted in (_squeezed(term.name), _squeezed(term.group))
        }
        if not (in_fixed or in_random):
            known = [*design.term_names, *dict.fromkeys(term.group for term in design.random_terms)]
            raise FormulaError(
                f"The model has no term {quoted(name)}.{suggestion(name, known)} "
                f"Its terms are {listing(known, 20)}"
            )
        fixed |= in_fixed
        random |= in_random
    return sorted(fixed), sorted(random)


def _squeezed(name: object) -> str:
    return "".join(str(name).split()).replace("`", "")
