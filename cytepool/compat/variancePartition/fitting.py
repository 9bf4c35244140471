"""Weights, contrasts and fits: `voomWithDreamWeights`, `makeContrastsDream`, `getContrast` and `dream`."""

import warnings
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.compat import limma
from cytepool.compat.arguments import as_table, option, per_value
from cytepool.compat.fields import Deferred
from cytepool.compat.inputs import Expression, count_data
from cytepool.compat.labels import is_labelled, named_positions
from cytepool.compat.limma.fitting import contrast_table, least_squares_object
from cytepool.compat.limma.normalizing import normalizer
from cytepool.compat.limma.weights import voom_list
from cytepool.compat.mixed_fits import MArrayLM2
from cytepool.compat.objects import DGEList, EList, MArrayLM
from cytepool.compat.variancePartition.inputs import complete_samples, design_table, modelled, refuse_others
from cytepool.errors import ContrastWarning, FormulaError, InputError, listing
from cytepool.formula import Design, contrast_matrix, require_estimable


def voomWithDreamWeights(
    counts: Any,
    formula: str,
    data: pd.DataFrame,
    lib_size: Any = None,
    normalize_method: str = "none",
    span: Any = 0.5,
    weights: Any = None,
    prior_count: float = 0.5,
    prior_count_for_weights: float | None = None,
    plot: bool = False,
    save_plot: bool = True,
    rescaleWeightsAfter: bool = False,
    scaledByLib: bool = False,
    priorWeightsAsCounts: bool = False,
    BPPARAM: Any = None,
    **arguments: Any,
) -> EList:
    """Log2 counts per million with precision weights, from a model that may have random terms.

    The result is R's with `useInitialFit = FALSE`. R's default can miss the optimum of every gene.

    Args:
        counts: Counts, or a DGEList.
        formula: The model, such as "~ group + (1|donor)".
        data: The table of samples. A sample that lacks a variable of the formula is left out.
        lib_size: The library sizes. By default the totals, or a DGEList's times its factors.
        normalize_method: A method of `normalizeBetweenArrays`, for the log counts per million.
        span: The share of the genes that shape each point of the trend, or "auto" to search for one.
        weights: Positive prior weights for the fits behind the trend: one for each sample, or each count.
        prior_count: What is added to each count before its logarithm is taken.
        prior_count_for_weights: What is added to the counts that serve as prior weights. By default,
            `prior_count`.
        plot: Has no effect: nothing is drawn.
        save_plot: Whether to keep the points and the line of R's plot, as `voom_xy` and `voom_line`.
        rescaleWeightsAfter: Whether the prior weights, scaled to a mean of 1, multiply the result too.
        scaledByLib: Whether a sample's prior count is in proportion to its library size.
        priorWeightsAsCounts: Whether the counts serve as prior weights, where none are given.
        BPPARAM: Has no effect: every core is used.
        arguments: `REML=True` fits by REML. `useInitialFit` has no effect.

    Returns:
        An EList with `E`, `weights`, `targets`, and any `genes`.

    >>> counts = np.random.default_rng(0).poisson(np.arange(10, 60)[:, None], size=(50, 8))
    >>> voomWithDreamWeights(counts, "~ (1|donor)", pd.DataFrame({"donor": list("aabbccdd")})).shape
    (50, 8)
    """
    method = "reml" if arguments.pop("REML", False) else "ml"
    refuse_others("voomWithDreamWeights", arguments)
    given = count_data(counts, lib_size)
    design, is_kept = complete_samples(formula, data, given.table.columns)
    prior = per_value(weights, given.table, "weights")
    if not is_kept.all():
        counts = counts[:, is_kept] if isinstance(counts, DGEList) else given.table.loc[:, is_kept]
        given = count_data(counts, None if given.library_sizes is None else given.library_sizes[is_kept])
        prior = None if prior is None else prior[is_kept]
    values = given.values
    sizes = stats.total_counts(values) if given.library_sizes is None else given.library_sizes
    added = prior_count * (sizes / sizes.mean() if scaledByLib else np.ones(len(sizes)))
    if priorWeightsAsCounts and (prior is None or (prior == 1).all()):
        more = prior_count if prior_count_for_weights is None else prior_count_for_weights
        prior = values + added[:, None] + more
    prior = None if prior is None else prior / prior.mean(axis=0)
    options = {"library_sizes": sizes, "span": span, "weights": prior, "prior_counts": added}
    options["normalize"] = normalizer(normalize_method)
    if design.random_terms:
        result = stats.voom_with_dream_weights(values, design, method=method, **options)
    else:
        result = stats.voom(values, design, **options)
    matrix = None if design.random_terms else design_table(design, given.table.columns)
    v = voom_list(counts, result, matrix, False, save_plot)
    if prior is not None and not rescaleWeightsAfter:
        v.weights /= prior.T
    elif rescaleWeightsAfter:
        v.targets["sample.weights"] = 1.0 if prior is None else prior.reshape(len(sizes), -1).mean(axis=1)
    v._fit = result.fit
    return v


def makeContrastsDream(
    formula: str,
    data: pd.DataFrame,
    *unnamed: str,
    contrasts: Any = None,
    suppressWarnings: bool = False,
    nullOnError: bool = False,
    **named: str,
) -> pd.DataFrame | None:
    """A matrix of contrasts for `dream`, from expressions in the names of a formula's coefficients.

    Args:
        formula: The model.
        data: The table of samples.
        unnamed: Expressions, each of which is also its contrast's name.
        contrasts: More of them: a list, or a dict from names to expressions.
        suppressWarnings: Whether to say nothing of a contrast whose weights do not sum to zero.
        nullOnError: Whether a contrast that cannot be formed is left out with a warning.
        named: Expressions, by the names of their contrasts.

    Returns:
        A DataFrame with a row for each coefficient and a column for each contrast. None if `nullOnError`
        left out all of them.

    >>> samples = pd.DataFrame({"time": ["T1", "T2"] * 2, "donor": list("aabb")})
    >>> makeContrastsDream("~ 0 + time + (1|donor)", samples, late="timeT2 - timeT1")
            late
    timeT1  -1.0
    timeT2   1.0
    """
    design = complete_samples(formula, data).design
    listed = [] if contrasts is None else [contrasts] if isinstance(contrasts, str) else contrasts
    pairs = listed.items() if isinstance(listed, Mapping | pd.Series) else (("", text) for text in listed)
    entries = [*(("", text) for text in unnamed), *named.items(), *pairs]
    if not entries:
        raise InputError("Give at least one contrast, as in late='timeT3 - timeT2'")
    names, weights = [], []
    for name, text in entries:
        try:
            with warnings.catch_warnings():
                if suppressWarnings:
                    warnings.simplefilter("ignore", ContrastWarning)
                (spaced,), (row,) = contrast_matrix(design, [text])
        except FormulaError as error:
            if not nullOnError:
                raise
            warnings.warn(f"The contrast {name or text!r} is left out. {error}", stacklevel=2)
        else:
            names.append(name or spaced)
            weights.append(row)
    return pd.DataFrame(np.transpose(weights), design.coefficient_names, names) if names else None


def getContrast(exprObj: Any, formula: str, data: pd.DataFrame, coefficient: Any) -> pd.Series:
    """The contrast of one coefficient, or of one minus another.

    Args:
        exprObj: Has no effect, as in R.
        formula: The model.
        data: The table of samples.
        coefficient: The name of a coefficient, or two names for the first minus the second.

    Returns:
        A weight for each coefficient.

    >>> getContrast(None, "~ 0 + time", pd.DataFrame({"time": ["T1", "T2"]}), ["timeT2", "timeT1"]).to_dict()
    {'timeT1': -1.0, 'timeT2': 1.0}
    """
    weights = pd.Series(0.0, complete_samples(formula, data).design.coefficient_names)
    chosen = named_positions(coefficient, weights.index, "coefficient")
    if len(chosen) not in (1, 2) or len(set(chosen)) < len(chosen):
        raise InputError(f"coefficient must name one coefficient or two, got {coefficient!r}")
    weights.iloc[chosen] = [1.0, -1.0][: len(chosen)]
    return weights


def dream(
    exprObj: Any,
    formula: str,
    data: pd.DataFrame,
    L: Any = None,
    ddf: str = "adaptive",
    useWeights: bool = True,
    control: Any = None,
    hideErrorsInBackend: bool = False,
    REML: bool = True,
    BPPARAM: Any = None,
    **arguments: Any,
) -> MArrayLM:
    """Fit a linear mixed model to each gene, and test its coefficients.

    Every gene keeps its row. One that has no fit is NaN, and a warning says why.

    Args:
        exprObj: Log expression, or an EList, which brings its weights and annotation.
        formula: The model. Without random terms, the fit is that of `lmFit` and `contrasts_fit`.
        data: The table of samples. A sample that lacks a variable of the formula is left out.
        L: Contrasts to test beside the coefficients, from `makeContrastsDream` or `getContrast`.
        ddf: "Satterthwaite", "Kenward-Roger", or "adaptive" for Kenward-Roger below 20 samples.
        useWeights: Whether to use the weights of an EList.
        control: Has no effect: every fit reaches its optimum.
        hideErrorsInBackend: Whether to give no warning of genes without a fit.
        REML: Whether to fit by restricted maximum likelihood, and not by maximum likelihood.
        BPPARAM: Has no effect: every core is used.
        arguments: R's further arguments for `lmer` are not supported.

    Returns:
        An MArrayLM2, or without random terms an MArrayLM. Its columns are the contrasts and then the
        coefficients.

    >>> samples = pd.DataFrame({"donor": list("aabbcc"), "time": [0, 1] * 3})
    >>> dream([[1.0, 2, 4, 6, 7, 10]], "~ time + (1|donor)", samples).t.round(3)
       (Intercept)   time
    0         1.96  3.464
    """
    refuse_others("dream", arguments)
    values, design = modelled(exprObj, formula, data, useWeights)
    contrasts = _with_coefficients(L, pd.Index(design.coefficient_names))
    ddf = option(ddf, "ddf", ("adaptive", "Satterthwaite", "Kenward-Roger"))
    if design.random_terms:
        start = _earlier_fit(exprObj, values, design)
        fit = stats.fit_mixed_model(
            values.values, design, values.weights, "reml" if REML else "ml", start=start
        )
        result: MArrayLM = MArrayLM2._of(stats.fixed_effect_tests(fit, contrasts.T, ddf), values, contrasts)
        if not (fit.has_fit.all() or hideErrorsInBackend):
            warn_of_unfitted(values.table.index, fit.has_fit, fit.status)
    else:
        result = _linear_fit(values, design, None if L is None else contrasts)
    assert design.samples is not None
    result.formula, result.data = formula, design.samples.filter([*map(str, data.columns)]).copy()
    return result


def warn_of_unfitted(genes: pd.Index, has_fit: Any, status: Any) -> None:
    """Say which genes have no results, and why."""
    reasons = (f"{each}: {listing(genes[status == each], 3)}" for each in pd.unique(status[~has_fit]))
    warnings.warn(f"{(~has_fit).sum():,} genes have no fit, and are NaN. {'; '.join(reasons)}", stacklevel=3)


def _with_coefficients(given: Any, names: pd.Index) -> pd.DataFrame:
    """The contrasts, and then a column for each coefficient."""
    identity = pd.DataFrame(np.eye(len(names)), names, names)
    if given is None:
        return identity
    table = contrast_table(given, names, "L").set_axis(names)
    if not is_labelled(as_table(given, "L").columns):
        table.columns = pd.Index([f"L{number + 1}" for number in range(table.shape[1])])
    contrasts = pd.concat([table, identity], axis=1)
    if len(repeated := contrasts.columns[contrasts.columns.duplicated()]):
        raise InputError(
            f"Each contrast needs a name of its own, which no coefficient has. Rename {listing(repeated)}"
        )
    return contrasts


def _earlier_fit(data: Any, values: Expression, design: Design) -> stats.MixedModelEstimates | None:
    """The fit behind the weights, which is a good start if the genes and random terms are the same."""
    fit = vars(data).get("_fit") if isinstance(data, EList) else None
    terms = attrgetter("name", "levels", "column_names")
    if fit is None or [*map(terms, fit.design.random_terms)] != [*map(terms, design.random_terms)]:
        return None
    return fit if np.array_equal(fit.values, values.values) else None


def _linear_fit(values: Expression, design: Design, contrasts: pd.DataFrame | None) -> MArrayLM:
    require_estimable(design)
    fit = stats.fit_linear_model(values.values, design, values.weights, keep_estimates=True)
    result = least_squares_object(values, fit, fit.residual_variance, fit.residual_df)
    genes, samples = values.table.axes
    for name, source in {"residuals": "residuals", "hatvalues": "hat_values"}.items():
        setattr(result, name, Deferred.table(fit, source, genes, samples, transposed=True))
    result.logLik, result.BIC = (Deferred.table(fit, name, genes) for name in ("log_likelihood", "bic"))
    return result if contrasts is None else limma.contrasts_fit(result, contrasts)
