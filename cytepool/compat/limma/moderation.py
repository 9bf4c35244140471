"""Moderated tests of linear models: `eBayes`, `treat`, `squeezeVar` and `decideTests`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.compat.arguments import as_table, field_table, option, per_label, per_value, refuse
from cytepool.compat.fields import Deferred, Fields
from cytepool.compat.labels import labels_of
from cytepool.compat.limma.fitting import require_fit
from cytepool.compat.objects import MArrayLM
from cytepool.errors import InputError


def eBayes(
    fit: MArrayLM,
    proportion: float = 0.01,
    stdev_coef_lim: Any = (0.1, 4),
    trend: Any = False,
    robust: bool = False,
    winsor_tail_p: Any = (0.05, 0.1),
    legacy: bool | None = None,
) -> MArrayLM:
    """Test each coefficient, after shrinking each gene's variance towards a prior estimated from all genes.

    Args:
        fit: From `lmFit` or `contrasts_fit`.
        proportion: The assumed share of genes that change. Only `lods` depends on it.
        stdev_coef_lim: The limits for the standard deviation of their log fold changes.
        trend: Whether the prior follows the genes' mean expression. Or a number for each gene to follow.
        robust: Whether to protect the prior from outlying variances.
        winsor_tail_p: The shares of the lowest and highest variances that count as outlying.
        legacy: True estimates the prior by moments, and False by likelihood. By default, moments are used
            if all genes have the same degrees of freedom.

    Returns:
        The fit, with `t`, `p_value`, `lods`, `F`, `F_p_value` and the prior's fields.

    >>> from cytepool.compat.limma import lmFit
    >>> eBayes(lmFit(np.random.default_rng(0).normal(size=(100, 4)))).p_value.shape
    (100, 1)
    """
    require_fit(fit)
    odds = {"proportion": proportion, "stdev_coef_lim": stdev_coef_lim}
    tests = moderated(fit, fit.df_residual, trend, robust, winsor_tail_p, legacy, **odds)
    result = fit.copy(**_test_fields(fit, tests, tests, robust), **odds_fields(fit, tests))
    if fit.design is not None and fit.rank in (None, np.shape(fit.design)[1]):
        result._set_f_tests()
    return result


def treat(
    fit: MArrayLM,
    fc: float = 1.2,
    lfc: float | None = None,
    trend: Any = False,
    robust: bool = False,
    winsor_tail_p: Any = (0.05, 0.1),
    legacy: bool | None = None,
) -> MArrayLM:
    """Test whether each coefficient is beyond a least fold change, with the moderation of `eBayes`.

    Args:
        fit: From `lmFit` or `contrasts_fit`.
        fc: The least fold change.
        lfc: The least log2 fold change, in place of `fc`.
        trend: As for `eBayes`.
        robust: As for `eBayes`.
        winsor_tail_p: As for `eBayes`.
        legacy: As for `eBayes`.

    Returns:
        The fit, with `t`, `p_value`, `treat_lfc` and the prior's fields.

    >>> from cytepool.compat.limma import lmFit
    >>> treat(lmFit(np.random.default_rng(0).normal(size=(100, 4))), fc=2).treat_lfc
    1.0
    """
    require_fit(fit)
    tests = moderated(fit, fit.df_residual, trend, robust, winsor_tail_p, legacy)
    lfc = abs(float(np.log2(fc) if lfc is None else lfc))
    beyond = stats.treat_tests(tests.estimate, tests.standard_error, tests.df_total, lfc)
    return fit.copy(**_test_fields(fit, tests, beyond, robust), treat_lfc=lfc, lods=None)


def prior_estimator(legacy: bool | None) -> str | None:
    """The name that `cytepool.stats` has for R's `legacy`."""
    return None if legacy is None else "moments" if legacy else "likelihood"


def _trend_covariate(fit: MArrayLM, trend: Any) -> Floats | None:
    """What the prior follows, for R's argument `trend`."""
    if np.ndim(trend):
        return per_label(trend, fit.index, "trend", "genes")
    if trend and fit.Amean is None:
        raise InputError("trend needs the genes' mean expression, and the fit has no Amean")
    return per_label(fit.Amean, fit.index, "Amean", "genes") if trend else None


def moderated(
    fit: MArrayLM, df: Any, trend: Any, robust: bool, winsor_tail_p: Any, legacy: bool | None, **others: Any
) -> stats.ModeratedTests:
    """The moderated tests of a fit whose `sigma` has `df`. `others` go to `stats.moderated_statistics`."""
    table = field_table(fit.coefficients, "coefficients")
    return stats.moderated_statistics(
        table.to_numpy(),
        np.transpose(per_value(fit.stdev_unscaled, table, "stdev_unscaled")),
        per_label(fit.sigma, table.index, "sigma", "genes") ** 2,
        per_label(df, table.index, "df_residual", "genes"),
        covariate=_trend_covariate(fit, trend),
        robust=robust,
        winsor_tail_p=winsor_tail_p,
        prior_estimator=prior_estimator(legacy),
        **others,
    )


def odds_fields(fit: MArrayLM, tests: stats.ModeratedTests) -> dict[str, Any]:
    """The fields of the B-statistic."""
    return {
        "var_prior": Deferred(_coefficient_prior, tests, fit.columns),
        "proportion": tests.proportion,
        "lods": Deferred.table(tests, "lods", fit.index, fit.columns),
    }


def _coefficient_prior(tests: stats.ModeratedTests, names: pd.Index) -> pd.Series:
    return pd.Series(tests.coefficient_prior_variance, names).fillna(
        1 / np.ravel(tests.prior.prior_variance)[0]
    )


def prior_fields(prior: stats.VariancePrior, genes: pd.Index, robust: bool) -> dict[str, Any]:
    """A prior as a fit's fields. Each is one number, or a Series where R has one for each gene."""
    is_each = robust and prior.prior_estimator == "moments" and len(genes) > 2
    prior = replace(prior, prior_df=prior.prior_df + 0 * prior.df) if is_each else prior
    sources = {"df_prior": "prior_df", "s2_prior": "prior_variance", "s2_post": "posterior_variance"}
    return {
        name: Deferred.table(prior, source, genes) if np.ndim(each := getattr(prior, source)) else each
        for name, source in sources.items()
    }


def _test_fields(
    fit: MArrayLM, tests: stats.ModeratedTests, results: stats.ModeratedTests | stats.TreatTests, robust: bool
) -> dict[str, Any]:
    genes, names = fit._main.axes
    return {
        **prior_fields(tests.prior, genes, robust),
        "t": Deferred.table(results, "t", genes, names),
        "df_total": Deferred(_total_df, tests.prior, genes),
        "p_value": Deferred.table(results, "p_value", genes, names),
    }


def _total_df(prior: stats.VariancePrior, genes: pd.Index) -> pd.Series:
    return pd.Series(stats.pooled_df(prior), genes)


def squeezeVar(
    var: Any,
    df: Any,
    covariate: Any = None,
    robust: bool = False,
    winsor_tail_p: Any = (0.05, 0.1),
    legacy: bool | None = None,
) -> Fields:
    """Shrink the genes' variances towards a prior that is estimated from all of them.

    Args:
        var: The genes' variances.
        df: Their degrees of freedom: one number, or one for each.
        covariate: A number for each gene, along which the prior follows a trend.
        robust: As for `eBayes`.
        winsor_tail_p: As for `eBayes`.
        legacy: As for `eBayes`.

    Returns:
        A list with the fields `df_prior`, `var_prior` and `var_post`.

    >>> round(squeezeVar([0.1, 0.5, 1.0, 2.0, 9.0], df=4).df_prior, 2)
    1.68
    """
    genes = labels_of(var)
    prior = stats.squeeze_variances(
        per_label(var, genes, "var", "genes"),
        per_label(df, genes, "df", "genes"),
        covariate=None if covariate is None else per_label(covariate, genes, "covariate", "genes"),
        robust=robust,
        winsor_tail_p=winsor_tail_p,
        prior_estimator=prior_estimator(legacy),
    )
    fields = prior_fields(prior, genes, robust)
    return Fields(df_prior=fields["df_prior"], var_prior=fields["s2_prior"], var_post=fields["s2_post"])


def decideTests(
    object: Any,
    method: str = "separate",
    adjust_method: str = "BH",
    p_value: float = 0.05,
    lfc: float = 0,
    coefficients: Any = None,
    cor_matrix: Any = None,
    tstat: Any = None,
    df: Any = np.inf,
    genewise_p_value: Any = None,
) -> pd.DataFrame:
    """Call each test up, down or not significant.

    Args:
        object: A fit, or a table of p-values with a row for each gene.
        method: "separate" adjusts each column's p-values on their own, and "global" all together.
            "hierarchical" and "nestedF" first select genes by a test of all their columns.
        adjust_method: "BH", "fdr", "BY", "holm", "bonferroni" or "none".
        p_value: The false discovery rate, or the family-wise error rate.
        lfc: Only log fold changes larger than this in size are called.
        coefficients: For a table of p-values, the log fold changes, which give the signs.
        cor_matrix: Not supported, as in R.
        tstat: For a table of p-values, the t-statistics, which give the signs without `coefficients`.
        df: Has no effect, as in R.
        genewise_p_value: For a table of p-values and "hierarchical", the p-value that selects each gene.

    Returns:
        A row for each gene and a column for each coefficient. It has 1 for up, -1 for down, 0 for not
        significant and NaN for no test.

    >>> decideTests([[0.001, 0.5]], coefficients=[[-2.0, 0.1]]).to_numpy()
    array([[-1.,  0.]])
    """
    method = option(method, "method", ("separate", "global", "hierarchical", "nestedF"))
    adjust_method = option(adjust_method, "adjust_method", ("none", "bonferroni", "holm", "BH", "fdr", "BY"))
    refuse("is not supported: use a fit for method='nestedF'", cor_matrix=cor_matrix)
    if not isinstance(object, MArrayLM):
        p, effects = as_table(object, "object"), tstat if coefficients is None else coefficients
        own = (
            None
            if genewise_p_value is None
            else per_label(genewise_p_value, p.index, "genewise_p_value", "genes")
        )
        calls = stats.significant_tests(
            p, method=method, adjust_method=adjust_method, level=p_value, feature_p_value=own
        )
        if effects is not None:
            effects = np.transpose(per_value(effects, p, "coefficients"))
            calls = np.where(np.abs(effects) < lfc, 0, np.where(effects < 0, -calls, calls)) + 0
        return pd.DataFrame(calls, p.index, p.columns)
    refuse(
        "can be given only with a table of p-values, and not with a fit",
        coefficients=coefficients,
        tstat=tstat,
        genewise_p_value=genewise_p_value,
    )
    fit = object if object._has("p_value") else eBayes(object)
    has_stages = method in ("hierarchical", "nestedF")
    if has_stages and not fit._has("F"):
        raise InputError(
            f"method={method!r} needs the F-tests of eBayes, which this fit lacks. Use method='separate'"
        )
    calls = stats.decide_tests(
        fit._array("p_value"),
        fit._array("coefficients"),
        method=method,
        adjust_method=adjust_method,
        level=p_value,
        lfc=lfc,
        f_tests=fit._f_tests() if has_stages else None,
    )
    return pd.DataFrame(calls, *fit._main.axes, copy=False)
