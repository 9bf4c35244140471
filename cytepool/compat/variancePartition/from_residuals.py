"""What is computed from a fit's residuals: `residuals`, `diffVar`, `vcov` and `mvTest`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cytepool import limits, stats
from cytepool.arrays import Floats, Integers
from cytepool.compat import limma
from cytepool.compat.arguments import as_table, by_sample, like, option, per_value
from cytepool.compat.inputs import expression_table
from cytepool.compat.labels import is_labelled, named_positions, positions, require_order
from cytepool.compat.mixed_fits import MArrayLM2
from cytepool.compat.objects import EList, MArrayLM
from cytepool.compat.variancePartition.fitting import dream
from cytepool.compat.variancePartition.inputs import refuse_others
from cytepool.compat.variancePartition.partition import VarParFitList
from cytepool.compat.variancePartition.tables import eBayes
from cytepool.errors import InputError, LimitError
from cytepool.stats.numerics import constants


def residuals(object: Any, y: Any = None, type: str = "response") -> pd.DataFrame:
    """The residuals: the log expression minus what the model predicts, random effects included.

    Args:
        object: A fit from `dream` or `lmFit`, or the list from `fitVarPartModel`.
        y: The data that were fitted. A fit from `lmFit` needs them, and so does "pearson".
        type: "response", or "pearson" for residuals that are scaled by their weights and leverages.

    Returns:
        A table of genes by samples.

    >>> samples = pd.DataFrame({"group": list("aabb")})
    >>> residuals(dream([[1.0, 3, 6, 10]], "~ group", samples)).round(6).to_numpy()
    array([[-1.,  1., -2.,  2.]])
    """
    is_pearson = option(type, "type", ("response", "pearson")) == "pearson"
    if isinstance(object, VarParFitList) and not is_pearson:
        return object._residuals()
    if isinstance(object, MArrayLM) and object.residuals is None and not is_pearson:
        return limma.residuals(object, y)
    table = _residuals(object)
    if y is None and is_pearson:
        raise InputError("Pearson residuals need the data that were fitted, with their weights: pass y")
    weights = 1.0 if y is None else _weights(table, y, "y")
    if not is_pearson:
        return table.copy()
    return like(table, stats.pearson_residuals(by_sample(table), by_sample(object.hatvalues), weights))


def _residuals(fit: Any) -> pd.DataFrame:
    if not isinstance(fit, MArrayLM) or fit.residuals is None:
        raise TypeError(
            "This function needs a fit from dream, because other fits do not keep their residuals"
        )
    return as_table(fit.residuals, "residuals")


def _weights(table: pd.DataFrame, data: Any, name: str) -> Floats:
    """The weights of the data behind some residuals, as samples by genes. The data may have more genes."""
    genes = expression_table(data, name).index
    if len(genes) > len(table) and genes.is_unique and is_labelled(genes):
        data = data[table.index, :] if isinstance(data, EList) else data.loc[table.index]
    for given, own, what in zip(
        expression_table(data, name).axes, table.axes, ("genes", "samples"), strict=True
    ):
        require_order(given, own, name, what)
    weights = per_value(data.weights if isinstance(data, EList) else None, table, "weights")
    return np.ones((table.shape[1], 1)) if weights is None else weights.reshape(table.shape[1], -1)


def diffVar(
    fit: MArrayLM, method: str = "AD", scale: str = "leverage", BPPARAM: Any = None, **arguments: Any
) -> MArrayLM:
    """Test whether the terms of a model change how much a gene varies, as Levene's test does.

    Args:
        fit: From `dream`.
        method: "AD" takes the absolute residuals as the response, and "SQ" their squares.
        scale: "leverage" makes up for the smaller residuals of small groups, and "none" does not.
        BPPARAM: Has no effect: every core is used.
        arguments: Further arguments of `dream`, such as `ddf`.

    Returns:
        A moderated fit of the same model and contrasts, for `topTable`.

    >>> samples = pd.DataFrame({"group": list("aaaabbbb")})
    >>> values = np.random.default_rng(0).normal(size=(200, 8)) * np.repeat([1, 3], 4)
    >>> bool(diffVar(dream(values, "~ group", samples)).coefficients["groupb"].mean() > 1)
    True
    """
    table, coefficients = _residuals(fit), fit.design.columns
    leverages = (
        by_sample(fit.hatvalues) if option(scale, "scale", ("leverage", "none")) == "leverage" else 0.0
    )
    response = like(
        table, stats.deviations(by_sample(table), leverages, option(method, "method", ("AD", "SQ")))
    )
    own = None if fit.contrasts is None else fit.contrasts.drop(columns=coefficients, errors="ignore")
    return eBayes(
        dream(response, fit.formula, fit.data, None if own is None or own.empty else own, **arguments)
    )


def _joint_covariance(fit: MArrayLM, vobj: Any, columns: Integers, exact: bool) -> stats.JointCovariance:
    table = _residuals(fit)
    residuals, weights = by_sample(table), _weights(table, vobj, "vobj")
    identity = np.eye(fit.shape[1])
    if isinstance(fit, MArrayLM2):
        return stats.JointCovariance.of_mixed_models(
            fit.cov_coefficients_list, identity[columns], residuals, weights
        )
    contrasts = np.asarray(identity if fit.contrasts is None else fit.contrasts).T[columns]
    return stats.JointCovariance.of_linear_models(fit.design, contrasts, residuals, weights, exact=exact)


def vcov(object: MArrayLM, vobj: Any, coef: Any = None) -> pd.DataFrame:
    """The covariance of the estimates, within genes and between them.

    Between the genes of a mixed model, it takes the random effects to correlate as the residuals do.

    Args:
        object: From `dream`. Subset it to the genes that you need.
        vobj: The data that were fitted, with the same genes.
        coef: The names of the coefficients or contrasts. By default, all.

    Returns:
        A square table, whose rows and columns are named "gene:coefficient".

    >>> values = pd.DataFrame([[1.0, 3, 6, 10], [2, 1, 5, 9]], index=["x", "y"])
    >>> vcov(dream(values, "~ group", pd.DataFrame({"group": list("aabb")})), values, "groupb")
              x:groupb  y:groupb
    x:groupb       5.0      3.50
    y:groupb       3.5      4.25
    """
    genes = _residuals(object).index
    chosen = np.arange(object.shape[1]) if coef is None else named_positions(coef, object.columns, "coef")
    if (size := len(genes) * len(chosen)) > limits.JOINT_COVARIANCE_ROWS:
        raise LimitError(
            f"The covariance would have {size:,} rows, and the limit is {limits.JOINT_COVARIANCE_ROWS:,}. "
            "Subset the fit and the data to fewer genes, or name fewer coefficients"
        )
    names = [f"{gene}:{name}" for gene in genes for name in object.columns[chosen]]
    return pd.DataFrame(_joint_covariance(object, vobj, chosen, exact=True).matrix(), names, names)


def mvTest(
    fit: MArrayLM,
    vobj: Any,
    features: Any = None,
    coef: Any = None,
    method: str = "FE.empirical",
    shrink_cov: bool = True,
    BPPARAM: Any = None,
    **arguments: Any,
) -> pd.DataFrame:
    """Test a coefficient in several related genes or transcripts at once.

    "FE" and "tstat" give p-values that are too small, unless a set has far fewer genes than there are
    samples. So does "fisher" if the genes are correlated.

    Args:
        fit: From `eBayes`, of a fit from `dream`.
        vobj: The data that were fitted.
        features: The names of the genes, or a dict with such names for each set. By default, all genes.
        coef: The name of the coefficient or contrast.
        method: "FE.empirical", "FE", "tstat", "hotelling", "sidak" or "fisher", as in
            `stats.multivariate_tests`. R's "RE2C" is not supported.
        shrink_cov: Whether to draw the correlations of the estimates towards zero by 1%.
        BPPARAM: Has no effect.
        arguments: Not supported.

    Returns:
        A row for each set: its `ID` if the sets have names, the shared effect `beta` and its `se` under the
        "FE" methods, `stat`, `pvalue`, `n_features`, the shrinkage `lambda`, and `method`.

    >>> values = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 12)), index=list("wxyz"))
    >>> fit = eBayes(dream(values, "~ group", pd.DataFrame({"group": list("ab") * 6})))
    >>> list(mvTest(fit, values, {"first": ["w", "x"], "second": ["y", "z"]}, coef="groupb").columns)
    ['ID', 'beta', 'se', 'stat', 'pvalue', 'n_features', 'lambda', 'method']
    """
    refuse_others("mvTest", arguments)
    if method == "RE2C":
        raise InputError("method='RE2C' is not supported, because its p-values come from a table in R's code")
    method, genes = option(method, "method", stats.MULTIVARIATE_METHODS), _residuals(fit).index
    if fit.t is None:
        raise InputError("The fit has no tests yet. Run eBayes first")
    if coef is None or len(column := named_positions(coef, fit.columns, "coef")) != 1:
        raise InputError("coef must name one coefficient or contrast")
    listed = features.values() if isinstance(features, Mapping) else [features]
    sets = [positions(slice(None) if each is None else each, genes, "genes") for each in listed]
    if (size := max(map(len, sets), default=0)) > limits.JOINT_COVARIANCE_ROWS:
        raise LimitError(f"A set has {size:,} genes, and the limit is {limits.JOINT_COVARIANCE_ROWS:,}")
    shrinkage = constants.MULTIVARIATE_SHRINKAGE if shrink_cov else 0.0
    estimate, t, p = (np.asarray(each)[:, column[0]] for each in (fit.coefficients, fit.t, fit.p_value))
    tests = stats.multivariate_tests(
        estimate,
        t,
        p,
        fit.rdf if isinstance(fit, MArrayLM2) else fit.df_residual,
        _joint_covariance(fit, vobj, column, exact=False),
        sets,
        method,
        shrinkage=shrinkage,
    )
    columns: dict[str, Any] = {"ID": list(features)} if isinstance(features, Mapping) else {}
    if method.startswith("FE"):
        columns |= {"beta": tests.estimate, "se": tests.standard_error}
    columns |= {"stat": tests.statistic, "pvalue": tests.p_value, "n_features": [len(each) for each in sets]}
    return pd.DataFrame(columns | {"lambda": shrinkage, "method": method}, copy=True)
