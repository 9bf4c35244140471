"""Moderation and tables that take a mixed model's fit or a linear one's: `eBayes`, `topTable`, `getTreat`."""

from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.compat import limma
from cytepool.compat.fields import Deferred
from cytepool.compat.labels import named_positions
from cytepool.compat.limma.fitting import any_fit
from cytepool.compat.limma.moderation import moderated, odds_fields, prior_fields
from cytepool.compat.limma.tables import Default, listed_genes, t_columns, tested_columns
from cytepool.compat.mixed_fits import MArrayLM2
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
        fit: From `dream` or `lmFit`.
        proportion: The assumed share of genes that change. Only `lods` depends on it.
        stdev_coef_lim: The limits for the standard deviation of their log fold changes.
        trend: Whether the prior follows the genes' mean expression. Or a number for each gene to follow.
        robust: Whether to protect the prior from outlying variances.
        winsor_tail_p: The shares of the lowest and highest variances that count as outlying.
        legacy: As for limma's `eBayes`.

    Returns:
        The fit, with moderated `t`, `p_value`, `F` and `F_p_value`, and with `lods` and the prior's fields.

    >>> from cytepool.compat.variancePartition import dream
    >>> samples = pd.DataFrame({"donor": list("aabbccdd"), "time": [0, 1] * 4})
    >>> fit = dream(np.random.default_rng(0).normal(size=(50, 8)), "~ time + (1|donor)", samples)
    >>> eBayes(fit).df_total.shape
    (50, 2)
    """
    if not isinstance(fit, MArrayLM2):
        return limma.eBayes(fit, proportion, stdev_coef_lim, trend, robust, winsor_tail_p, legacy)
    odds = {"proportion": proportion, "stdev_coef_lim": stdev_coef_lim}
    tests = moderated(fit, fit.rdf, trend, robust, winsor_tail_p, legacy, test_df=fit.df_residual, **odds)
    genes, names = fit.index, fit.columns
    result = fit.copy(
        **prior_fields(tests.prior, genes, robust),
        **odds_fields(fit, tests),
        t=pd.DataFrame(tests.t, genes, names, copy=True),
        p_value=Deferred.table(tests, "p_value", genes, names),
        df_total=pd.DataFrame(tests.df_total, genes, names, copy=True),
    )
    result._set_f_tests()
    return result


def topTable(
    fit: MArrayLM,
    coef: Any = None,
    number: float = 10,
    genelist: Any = Default.FIT_GENES,
    adjust_method: str | None = "BH",
    sort_by: str = "p",
    resort_by: str | None = None,
    p_value: float = 1,
    lfc: float = 0,
    confint: bool | float = False,
) -> pd.DataFrame:
    """The genes with the most evidence of a change.

    Args:
        fit: From `eBayes`. A mixed model's may also come straight from `dream`.
        coef: The name of a coefficient or contrast, or several for their F-test. By default, all but the
            intercept.
        number: The most genes to list. `numpy.inf` lists all.
        genelist: The annotation to show. By default, the fit's.
        adjust_method: A method of `p_adjust`.
        sort_by: "p", "B", "t", "logFC", "AveExpr" or "none". For an F-test, "p", "F" or "none".
        resort_by: The order in which to show the genes that were chosen.
        p_value: The largest adjusted p-value to list.
        lfc: The least log2 fold change to list.
        confint: Whether to add 95% confidence limits, or their level.

    Returns:
        The columns of limma's `topTable`. A mixed model's table ends in `z.std` or `F.std`: the statistic
        with the same p-value on infinite degrees of freedom, which can be compared between genes.

    >>> from cytepool.compat.variancePartition import dream
    >>> samples = pd.DataFrame({"donor": list("aabbccdd"), "time": [0, 1] * 4})
    >>> fit = dream(np.random.default_rng(0).normal(size=(50, 8)), "~ time + (1|donor)", samples)
    >>> list(topTable(eBayes(fit), coef="time").columns)
    ['logFC', 'AveExpr', 't', 'P.Value', 'adj.P.Val', 'B', 'z.std']
    """
    chosen = tested_columns(any_fit(fit), coef)
    sort_by = "F" if len(chosen) > 1 and sort_by in ("p", "P", "B") else sort_by
    listing = number, genelist, adjust_method, sort_by, resort_by, p_value
    if not isinstance(fit, MArrayLM2):
        return limma.topTable(fit, coef, *listing, lfc=lfc, confint=confint)
    if len(chosen) == 1:
        columns = t_columns(fit, int(chosen[0]), confint)
        df = fit._errors_and_df(int(chosen[0]))[1]
        last = {"z.std": stats.z_scores(columns["t"], df, p_value=columns["P.Value"])}
    else:
        joint = fit._f_tests(chosen)
        columns, last = {"F": joint.statistic, "P.Value": joint.p_value}, {"F.std": joint.standardized}
    return listed_genes(fit, chosen, columns | last, *listing, lfc)


def getTreat(
    fit: MArrayLM, lfc: float = float(np.log2(1.2)), coef: Any = None, number: float = 10, sort_by: str = "p"
) -> pd.DataFrame:
    """The genes with the most evidence of a change beyond a threshold.

    Args:
        fit: From `eBayes`.
        lfc: The least log2 fold change.
        coef: The name of a coefficient or contrast. By default the first, as in R.
        number: The most genes to list. `numpy.inf` lists all.
        sort_by: As for `topTable`.

    Returns:
        The columns of `topTable`. As in R, `B` is that of the test against zero, and not of the threshold.

    >>> from cytepool.compat.variancePartition import dream
    >>> samples = pd.DataFrame({"donor": list("aabbccdd"), "time": [0, 1] * 4})
    >>> fit = dream(np.random.default_rng(0).normal(size=(50, 8)), "~ time + (1|donor)", samples)
    >>> list(getTreat(eBayes(fit), lfc=0.5, coef="time").columns)
    ['logFC', 'AveExpr', 't', 'P.Value', 'adj.P.Val', 'B', 'z.std']
    """
    if any_fit(fit).s2_post is None:
        raise InputError("The fit has no moderated tests yet. Run eBayes first")
    chosen = named_positions(fit.columns[0] if coef is None else coef, fit.columns, "coef")
    if len(chosen) != 1:
        raise InputError("coef must name one coefficient, because getTreat cannot test several together")
    columns = t_columns(fit, int(chosen[0]), False)
    tests = stats.treat_tests(columns["logFC"], *fit._errors_and_df(int(chosen[0])), abs(lfc))
    columns |= {"t": tests.t, "P.Value": tests.p_value} | (
        {"z.std": tests.z} if isinstance(fit, MArrayLM2) else {}
    )
    return listed_genes(fit, chosen, columns, number, Default.FIT_GENES, "BH", sort_by, None, 1, 0)
