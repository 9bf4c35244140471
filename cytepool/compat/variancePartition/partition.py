"""The share of each gene's variance that each term explains, and how much the terms overlap."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.lmer import lmer
from cytepool.arrays import Floats
from cytepool.compat.arguments import as_table, like
from cytepool.compat.fields import Fields
from cytepool.compat.inputs import Expression
from cytepool.compat.labels import positions
from cytepool.compat.variancePartition.fitting import warn_of_unfitted
from cytepool.compat.variancePartition.inputs import modelled, refuse_others
from cytepool.errors import InputError, listing
from cytepool.formula import Design, require_estimable
from cytepool.results.linear_mixed_model import LinearMixedModel
from cytepool.results.response_fit import fit_response
from cytepool.stats.numerics.ordering import stable_order
from cytepool.stats.partition.variance_partition import fractions_of_fit, require_partition

_COLLINEAR = 0.999


@dataclass(frozen=True, eq=False, repr=False)
class VarParFitList(Mapping[Any, Any]):
    """Each gene's model, by the gene's name, as `fitVarPartModel` returns them.

    A model is that of `cytepool.lmer`, and is made when it is read. Without random terms it is a list with
    the fields `coefficients`, `covariance`, `sigma`, `log_likelihood`, `fitted_values` and `residuals`.
    `extractVarPart` and `residuals` work on all genes at once.

    >>> samples = pd.DataFrame({"donor": list("aabbcc")})
    >>> len(fitVarPartModel([[1.0, 2, 4, 6, 7, 10]], "~ (1|donor)", samples))
    1
    """

    _data: Expression
    _design: Design
    _method: str
    _shared: list[LinearMixedModel] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self._data.table)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._data.table.index)

    def __contains__(self, gene: object) -> bool:
        return gene in self._data.table.index

    def __repr__(self) -> str:
        return f"<VarParFitList of {len(self):,} genes: {self._design.formula}>"

    def __getitem__(self, gene: Any) -> Any:
        data, design, genes = self._data, self._design, self._data.table.index
        place = genes.get_loc(gene) if gene in genes else positions([gene], genes, "genes")[0]
        values = data.values[:, place]
        weights = np.ones(len(values)) if data.weights is None else data.weights
        weights = weights[:, place] if weights.ndim == 2 else weights
        weights, samples, names = weights / weights.mean(), data.table.columns, design.coefficient_names
        if design.random_terms:
            return self._mixed_model(values, weights)
        fit = stats.fit_linear_model(values[:, None], design, weights)
        return Fields(
            coefficients=pd.Series(fit.coefficients[0], names, copy=True),
            covariance=pd.DataFrame(fit.covariance[0], names, names, copy=True),
            log_likelihood=float(fit.log_likelihood[0]),
            sigma=float(np.sqrt(fit.residual_variance[0])),
            fitted_values=pd.Series(fit.fitted_values[:, 0], samples, copy=True),
            residuals=pd.Series(fit.residuals[:, 0], samples, copy=True),
        )

    def _mixed_model(self, values: Floats, weights: Floats) -> LinearMixedModel:
        """Genes without missing values share their rows and design, which are prepared once."""
        is_complete = not np.isnan(values).any()
        if is_complete and self._shared:
            earlier = self._shared[0].part
            table = earlier.observations.table.assign(**{str(earlier.observations.formula.response): values})
            rows = replace(earlier.observations, table=table, response=values, weights=weights)
            fit = fit_response(rows, rows.design, self._method, 1)
            return LinearMixedModel(replace(earlier, observations=rows, fit=fit))
        samples, response = self._design.samples, "expression"
        assert samples is not None
        while response in samples:
            response += "_"
        table = samples.set_axis(self._data.table.columns).assign(**{response: values})
        formula, reml = f"{response} {self._design.formula}", self._method == "reml"
        model = lmer(formula, table, reml=reml, weights=weights, like_r=True)
        self._shared.extend([model] * is_complete)
        return model

    def _residuals(self) -> pd.DataFrame:
        inputs = self._data.values, self._design, self._data.weights
        if self._design.random_terms:
            return like(self._data.table, stats.fit_mixed_model_means(*inputs, self._method).residuals)
        return like(self._data.table, stats.fit_linear_model(*inputs).residuals)

    def _fractions(self, warn: bool) -> pd.DataFrame:
        data = self._data
        result = stats.variance_fractions(
            data.values, self._design, data.weights, method=self._method, average_levels=False
        )
        if warn and not (has_fit := np.isfinite(result.fractions[:, 0])).all():
            warn_of_unfitted(data.table.index, has_fit, result.status)
        return pd.DataFrame(result.fractions, data.table.index, result.names, copy=True)


def _models(data: Any, formula: str, samples: pd.DataFrame, reml: bool, use_weights: bool) -> VarParFitList:
    values, design = modelled(data, formula, samples, use_weights)
    require_estimable(design)
    return VarParFitList(values, design, "reml" if reml else "ml")


def fitExtractVarPartModel(
    exprObj: Any,
    formula: str,
    data: pd.DataFrame,
    REML: bool = False,
    useWeights: bool = True,
    control: Any = None,
    hideErrorsInBackend: bool = False,
    showWarnings: bool = True,
    BPPARAM: Any = None,
    **arguments: Any,
) -> pd.DataFrame:
    """The share of each gene's variance that each term of a formula explains.

    The result is R's with `useInitialFit = FALSE`. R's default can miss the optimum of every gene.

    Args:
        exprObj: Log expression, or an EList, which brings its weights.
        formula: The model. If it has random terms, every categorical variable must be one.
        data: The table of samples. A sample that lacks a variable of the formula is left out.
        REML: Whether to fit by restricted maximum likelihood, and not by maximum likelihood.
        useWeights: Whether to use the weights of an EList.
        control: Has no effect: every fit reaches its optimum.
        hideErrorsInBackend: Whether to give no warning of genes without a fit.
        showWarnings: False also silences that warning.
        BPPARAM: Has no effect: every core is used.
        arguments: `useInitialFit` has no effect.

    Returns:
        A row for each gene, with a column for each term and `Residuals`. A gene without a fit is NaN.

    >>> samples = pd.DataFrame({"donor": list("aabbcc")})
    >>> fitExtractVarPartModel([[1.0, 2, 4, 6, 7, 10]], "~ (1|donor)", samples).round(2)
       donor  Residuals
    0   0.75       0.25
    """
    refuse_others("fitExtractVarPartModel", arguments)
    models = _models(exprObj, formula, data, REML, useWeights)
    return models._fractions(warn=showWarnings and not hideErrorsInBackend)


def fitVarPartModel(
    exprObj: Any,
    formula: str,
    data: pd.DataFrame,
    REML: bool = False,
    useWeights: bool = True,
    fxn: Callable[[Any], Any] | None = None,
    control: Any = None,
    hideErrorsInBackend: bool = False,
    showWarnings: bool = True,
    BPPARAM: Any = None,
    **arguments: Any,
) -> Mapping[Any, Any]:
    """The model of each gene, for `extractVarPart`, `residuals`, `colinearityScore` or your own use.

    Args:
        exprObj: Log expression, or an EList, which brings its weights. No two genes may share a name.
        formula: The model.
        data: The table of samples. A sample that lacks a variable of the formula is left out.
        REML: Whether to fit by restricted maximum likelihood, and not by maximum likelihood.
        useWeights: Whether to use the weights of an EList.
        fxn: A function of one gene's model, whose value is kept in the model's place.
        control: Has no effect: every fit reaches its optimum.
        hideErrorsInBackend: Has no effect.
        showWarnings: Has no effect.
        BPPARAM: Has no effect.
        arguments: `useInitialFit` has no effect.

    Returns:
        A `VarParFitList`, or with `fxn` a dict of its values. Either is indexed by the genes' names.

    >>> values = pd.DataFrame([[1.0, 3, 6, 10]], index=["x"])
    >>> fitVarPartModel(values, "~ age", pd.DataFrame({"age": [1, 2, 3, 4]}), fxn=lambda m: round(m.sigma, 2))
    {'x': 0.71}
    """
    refuse_others("fitVarPartModel", arguments)
    models = _models(exprObj, formula, data, REML, useWeights)
    _require_unique(models._data.table.index)
    return models if fxn is None else {gene: fxn(model) for gene, model in models.items()}


def _require_unique(genes: pd.Index) -> None:
    if not genes.is_unique:
        raise InputError(
            f"The results are listed by gene name, but several genes are named "
            f"{listing(genes[genes.duplicated()])}. Give each a name of its own"
        )


def extractVarPart(modelList: VarParFitList, **arguments: Any) -> pd.DataFrame:
    """The share of each gene's variance that each term explains, from the genes' models.

    Args:
        modelList: From `fitVarPartModel`, without `fxn`.
        arguments: Not supported.

    Returns:
        The table of `fitExtractVarPartModel`.

    >>> samples = pd.DataFrame({"donor": list("aabbcc")})
    >>> extractVarPart(fitVarPartModel([[1.0, 2, 4, 6, 7, 10]], "~ (1|donor)", samples)).round(2)
       donor  Residuals
    0   0.75       0.25
    """
    refuse_others("extractVarPart", arguments)
    if not isinstance(modelList, VarParFitList):
        raise TypeError(f"modelList must be the result of fitVarPartModel, got {type(modelList).__name__}")
    return modelList._fractions(warn=True)


def calcVarPart(fit: LinearMixedModel, returnFractions: bool = True, **arguments: Any) -> pd.Series:
    """The share of one response's variance that each term of its mixed model explains.

    Args:
        fit: A model from `cytepool.lmer`, or one gene's from `fitVarPartModel`. Any weights must have the
            mean 1, because R's answer depends on their scale.
        returnFractions: False gives the variances themselves.
        arguments: Not supported.

    Returns:
        A value for each term, and last for "Residuals".

    >>> data = pd.DataFrame({"y": [1.0, 2, 4, 6, 7, 10], "donor": list("aabbcc")})
    >>> calcVarPart(lmer("y ~ (1|donor)", data, reml=False)).round(2).to_dict()
    {'donor': 0.75, 'Residuals': 0.25}
    """
    refuse_others("calcVarPart", arguments)
    if not isinstance(fit, LinearMixedModel):
        raise TypeError(f"fit must be a model from cytepool.lmer, got {type(fit).__name__}")
    require_partition(fit.part.fit.design)
    if not np.allclose(fit.part.fit.mean_weights, 1):
        raise InputError("calcVarPart needs weights with the mean 1. Divide them by their mean and fit again")
    result = fractions_of_fit(fit.part.fit, average_levels=False)
    return pd.Series((result.fractions if returnFractions else result.variances)[0], result.names, copy=True)


def varPartConfInf(
    exprObj: Any,
    formula: str,
    data: pd.DataFrame,
    REML: bool = False,
    useWeights: bool = True,
    control: Any = None,
    nsim: int = 1000,
    **arguments: Any,
) -> dict[Any, pd.DataFrame]:
    """95% intervals of the variance fractions, by the parametric bootstrap.

    As in R, they say how the fractions would vary if the same donors were measured again, and not if other
    donors were. The errors are drawn with the variances that the weights give, where R's ignore the weights.

    Args:
        exprObj: Log expression, or an EList, which brings its weights. No two genes may share a name.
        formula: The model, with at least one random term.
        data: The table of samples. A sample that lacks a variable of the formula is left out.
        REML: Whether to fit by restricted maximum likelihood, and not by maximum likelihood.
        useWeights: Whether to use the weights of an EList.
        control: Has no effect: every fit reaches its optimum.
        nsim: How many sets of values are drawn for each gene.
        arguments: `seed` chooses the random numbers, which are otherwise the same in every run.

    Returns:
        For each gene's name, a table with the rows "2.5%" and "97.5%" and a column for each term.

    >>> values = pd.DataFrame([[1.0, 2, 4, 6, 7, 10, 3, 2]], index=["x"])
    >>> varPartConfInf(values, "~ (1|donor)", pd.DataFrame({"donor": list("aabbccdd")}))["x"].round(1)
           donor  Residuals
    2.5%     0.3        0.0
    97.5%    1.0        0.7
    """
    seed = arguments.pop("seed", 0)
    refuse_others("varPartConfInf", arguments)
    values, design = modelled(exprObj, formula, data, useWeights)
    _require_unique(values.table.index)
    result = stats.variance_fraction_intervals(
        values.values,
        design,
        values.weights,
        method="reml" if REML else "ml",
        average_levels=False,
        n_draws=nsim,
        seed=seed,
    )
    limits = zip(values.table.index, np.stack([result.lower, result.upper], axis=1), strict=True)
    return {gene: pd.DataFrame(each, ["2.5%", "97.5%"], result.names) for gene, each in limits}


def sortCols(
    x: Any,
    FUN: Callable[[pd.Series], float] = pd.Series.median,
    decreasing: bool = True,
    last: Any = ("Residuals", "Measurement.error"),
    **arguments: Any,
) -> pd.DataFrame:
    """A table of variance fractions with its columns in the order of their size.

    Args:
        x: The table.
        FUN: What gives the size of a column, such as `numpy.mean`.
        decreasing: Whether the largest comes first.
        last: The columns that come last, whatever their size.
        arguments: Not supported.

    Returns:
        A copy of the table, with the same columns in their new order.

    >>> list(sortCols(pd.DataFrame({"age": [0.1], "donor": [0.3], "Residuals": [0.6]})).columns)
    ['donor', 'age', 'Residuals']
    """
    refuse_others("sortCols", arguments)
    table = as_table(x, "x")
    ending = [name for name in ([last] if isinstance(last, str) else last or ()) if name in table]
    names = table.columns.tolist()
    others = np.array([place for place, name in enumerate(names) if name not in ending], dtype=np.int64)
    sizes = np.array([FUN(column) for name, column in table.items() if name not in ending], dtype=np.float64)
    return table.take(
        [*others[stable_order(-sizes if decreasing else sizes)], *map(names.index, ending)], axis=1
    )


def canCorPairs(formula: str, data: pd.DataFrame, showWarnings: bool = True) -> pd.DataFrame:
    """How much each pair of a formula's variables overlaps, from 0 to 1.

    Args:
        formula: The variables, such as "~ donor + batch + age".
        data: The table of samples.
        showWarnings: Whether to warn of pairs that overlap almost wholly.

    Returns:
        A square table of canonical correlations: for two numbers their absolute correlation, and for two
        factors Cramer's V.

    >>> samples = pd.DataFrame({"group": list("aaabbb"), "age": [1, 2, 3, 4, 5, 6]})
    >>> canCorPairs("~ group + age", samples).round(2)
           group   age
    group   1.00  0.88
    age     0.88  1.00
    """
    names, correlations = stats.canonical_correlations(formula, data, trust_categories=True)
    pairs = [f"{names[i]} and {names[j]}" for i, j in np.argwhere(np.triu(correlations, 1) > _COLLINEAR)]
    if pairs and showWarnings:
        warnings.warn(f"These variables overlap almost wholly: {'; '.join(pairs)}", stacklevel=2)
    return pd.DataFrame(correlations, names, names)


def colinearityScore(fit: Any) -> float:
    """The largest absolute correlation of two estimated coefficients. Above 0.999, drop one of their terms.

    Args:
        fit: One gene's model from `fitVarPartModel`, or a model from `cytepool.lmer`.

    Returns:
        The score, between 0 and 1.

    >>> models = fitVarPartModel([[1.0, 3, 6, 10]], "~ age", pd.DataFrame({"age": [1, 2, 3, 4]}))
    >>> round(colinearityScore(models[0]), 3)
    0.913
    """
    if not isinstance(covariance := getattr(fit, "covariance", None), pd.DataFrame):
        raise TypeError(f"fit must be one gene's model, as from fitVarPartModel, got {type(fit).__name__}")
    return stats.largest_correlation(covariance)
