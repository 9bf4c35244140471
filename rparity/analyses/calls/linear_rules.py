"""The deliberate differences that can explain a result of limma's or edgeR's, each with its evidence."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cytepool import compat, stats
from cytepool.arrays import Flags, Floats
from rparity.analyses.calls.replayed import Replayed
from rparity.analyses.calls.results import r_tables, tables_of_result
from rparity.analyses.calls.tables import Comparer, Difference
from rparity.analyses.study.explanations import Explanation
from rparity.engine import UNCHECKED, Finding, agrees
from rparity.tolerances import TOLERANCES

_FIELDS_OF_TESTS = "sigma df_residual s2_prior df_prior s2_post coefficients stdev_unscaled df_total t"

_NEXT_TO_NO_DF = 1e-13
"""It keeps a gene in the prior without weight, and adds nothing to the sum of all df."""

_ROOT_OF_ROUNDING = 1e-5
"""More than a square root makes of a rounding error, and what follows from that in a trend."""


def _is_missing(values: np.ndarray) -> Flags:
    return pd.isna(values).reshape(len(values), -1).all(axis=1)


def _values(data: Any) -> Floats:
    return np.asarray(getattr(data, "E", data), dtype=float)


def _linear_fit(replayed: Replayed, difference: Difference) -> list[Finding]:
    """A gene without residuals has no sigma, and one whose gaps confound columns cannot estimate them."""
    fields = (
        "sigma",
        "coefficients",
        "stdev_unscaled",
        *["df_residual"] * (replayed.call.result.method == "robust"),
    )
    if difference.table not in fields or "object" not in replayed.given:
        return []
    values, theirs = _values(replayed.given["object"]), replayed.call.result
    if len(values) != len(difference.rows):
        return []
    design, is_missing = np.asarray(theirs.design, dtype=float), _is_missing(difference.ours)
    if theirs.method == "robust":  # Its scale shrinks towards zero with each step, and the weights with it.
        is_zero = np.asarray(theirs.sigma) < _ROOT_OF_ROUNDING
        return [Finding(Explanation.EXACT_FIT, is_zero, lambda _: "the design reproduces half of its values")]
    if difference.table == "sigma":
        is_zero = agrees(
            "closed form", np.asarray(theirs.sigma), 0, np.nanmax(np.abs(values), axis=1, initial=1)
        )
        return [Finding(Explanation.EXACT_FIT, is_missing & is_zero, lambda _: "the design reproduces it")]
    weights: Any = replayed.given.get("weights", getattr(replayed.given["object"], "weights", None))
    is_seen = np.isfinite(values) & (np.asarray(weights) > 0 if np.shape(weights) == values.shape else True)

    def is_confounded(gene: int) -> bool:
        x = design[is_seen[gene]]
        is_lost = np.abs(np.eye(x.shape[1]) - np.linalg.pinv(x, rcond=1e-10) @ x).max(axis=1) > 1e-8
        ours, reference = (
            np.asarray(getattr(each, difference.table))[gene] for each in (replayed.ours, theirs)
        )
        return (np.isnan(ours) == is_lost).all() and agrees("closed form", ours, reference, 1)[~is_lost].all()

    evidence = "its missing values confound some coefficients, and R drops columns instead"
    return [Finding(Explanation.ESTIMABLE_CONTRASTS, is_confounded, lambda _: evidence)]


def _moderation(replayed: Replayed, difference: Difference) -> list[Finding]:
    """R tests a gene without residual df on the prior alone, and may count it there as a variance of 0."""
    fit = replayed.given.get("fit")
    df = np.asarray(replayed.given["df"] if fit is None else fit.df_residual)
    if replayed.call.name == "treat" and difference.table == "t" and fit is not None and df.all():
        lacks = np.isnan(np.asarray(fit.coefficients))
        filled = replayed.ours.copy(t=replayed.ours.t.mask(lacks, 0))
        if (holds := lacks.any(axis=1) & replayed.gives_r(filled, difference)).any():
            return [
                Finding(Explanation.ESTIMABLE_CONTRASTS, holds, lambda _: "R's t of a missing estimate is 0")
            ]
    if df.ndim != 1 or not (df == 0).any():
        return [
            *(_flat_prior(replayed, difference) if np.ptp(df) > 0 else []),
            *_tied_variances(replayed, difference),
        ]
    findings = []
    if len(df) == len(difference.rows):
        is_untested = (df == 0) & _is_missing(difference.ours)
        findings.append(Finding(Explanation.NO_RESIDUAL_DF, is_untested, lambda _: "it has no residual df"))
    if difference.table in ("var_prior", "lods") and fit is not None:
        holds = replayed.gives_r(_odds_of_all(replayed.call.result, replayed.given), difference)
        evidence = f"the value is R's if {(df == 0).sum()} genes without residual df are ranked with the rest"
        return [*findings, Finding(Explanation.NO_RESIDUAL_DF, holds, lambda _: evidence)]
    spread, weightless = (
        np.where(df == 0, 0, replayed.given["var"] if fit is None else fit.sigma),
        np.where(df == 0, _NEXT_TO_NO_DF, df),
    )
    kept = (
        {"var": spread, "df": weightless}
        if fit is None
        else {"fit": fit.copy(sigma=spread, df_residual=weightless)}
    )
    evidence = f"the value is R's if {(df == 0).sum()} genes without residual df stay in the prior"
    holds = replayed.gives_r(replayed.rerun(**kept), difference)
    return [*findings, Finding(Explanation.NO_RESIDUAL_DF, holds, lambda _: evidence)]


def _flat_prior(replayed: Replayed, difference: Difference) -> list[Finding]:
    """With unequal df the prior is found by a search. If its df are large, rounding moves where that ends."""
    is_near = _are_numbers_near(difference, TOLERANCES["iterated"].limit)
    moved = replayed.once(_rounding_of_prior_df) if is_near.any() else 0.0
    evidence = f"the last three digits of the variances move the prior's df by {moved:.2g} of their size"
    return [Finding(UNCHECKED, is_near & (moved > TOLERANCES["closed form"].limit / 10), lambda _: evidence)]


def _rounding_of_prior_df(replayed: Replayed) -> float:
    """The spread of the prior's df when the last three digits of the variances change.

    The search has only a few ends, and most changes lead to the same one. So many are tried.
    """
    jittered = partial(_jittered, np.random.default_rng(0))
    found = [np.max(_with_variances(replayed, jittered).df_prior) for _ in range(64)]
    return float(np.ptp(np.log(found))) if np.isfinite(found).all() else 0.0


def _with_variances(replayed: Replayed, change: Callable[[Floats], Floats]) -> Any:
    """Python's result after a change to the variances, or to a fit's standard deviations."""
    if (fit := replayed.given.get("fit")) is None:
        return replayed.rerun(var=change(np.asarray(replayed.given["var"])))
    return replayed.rerun(fit=fit.copy(sigma=change(np.asarray(fit.sigma))))


def _jittered(random: np.random.Generator, values: Floats) -> Floats:
    return values * (1 + 1e-13 * random.normal(size=len(values)))


def _rounded(values: Floats) -> Floats:
    fractions, exponents = np.frexp(values)
    return np.ldexp(fractions.round(11), exponents)


def _tied_variances(replayed: Replayed, difference: Difference) -> list[Finding]:
    """A robust prior ranks the variances. Rounded data tie many, and rounding errors break some ties."""
    if not replayed.given.get("robust"):
        return []
    ours, *others = replayed.once(_tables_with_other_ties)

    def distance(other: dict[str, pd.DataFrame]) -> float:
        comparer = Comparer("").compare(ours, {difference.table: other[difference.table]})
        return comparer.largest_error if all(check.per_gene for check in comparer.checks) else np.nan

    moved = max(map(distance, others))
    holds = np.full(len(difference.rows), distance(r_tables(replayed.call)) <= 2 * moved < np.inf)
    evidence = f"some variances tie, and their last digits move {difference.table} by {moved:.2g} of its size"
    return [Finding(UNCHECKED, holds, lambda _: evidence)]


def _tables_with_other_ties(replayed: Replayed) -> list[dict[str, pd.DataFrame]]:
    """Ours, those with every near tie made exact, and those with every tie broken."""
    changes = _rounded, partial(_jittered, np.random.default_rng(0))
    results = replayed.ours, *(_with_variances(replayed, change) for change in changes)
    return [tables_of_result(replayed.call.name, each) for each in results]


def _are_numbers_near(difference: Difference, limit: float) -> Flags:
    if difference.ours.dtype.kind != "f":
        return np.zeros(len(difference.rows), dtype=bool)
    return np.isclose(difference.ours, difference.reference, limit, limit).all(axis=1)


def _odds_of_all(theirs: Any, given: dict[str, Any]) -> dict[str, Any]:
    """cytepool's log-odds of R's own tests, those of the genes without residual df among them."""
    sigma, df, scale, prior_df, posterior, estimate, unscaled, total, t = (
        np.asarray(getattr(theirs, name), dtype=float) for name in _FIELDS_OF_TESTS.split()
    )
    priors = (stats.VariancePrior(sigma**2, df, None, scale, prior_df, posterior, ""),) * t.shape[1]
    limits = np.asarray(given.get("stdev_coef_lim", (0.1, 4)), dtype=float)
    errors = unscaled * np.sqrt(posterior)[:, None]
    tests = stats.ModeratedTests(priors, estimate, errors, total[:, None], t, theirs.proportion, limits)
    return {"var_prior": tests.coefficient_prior_variance, "lods": pd.DataFrame(tests.lods, *theirs.t.axes)}


def _exact_genes(replayed: Replayed) -> tuple[str, Any, Flags]:
    """The name and the value of a call's log expression, and the genes that its design reproduces."""
    name, data = replayed.python.arguments[0]
    if replayed.call.name == "voomLmFit":
        return name, data, (replayed.ours.sigma.isna() & (replayed.ours.df_residual > 0)).to_numpy()
    is_own = replayed.call.name.startswith("voom")
    fit = compat.limma.lmFit(replayed.ours if is_own else data, replayed.given.get("design"))
    return name, data, (fit.sigma.isna() & (fit.df_residual > 0)).to_numpy()


def _trend(replayed: Replayed, difference: Difference) -> list[Finding]:
    """A gene without residuals enters R's trend at the square root of a rounding error, and ours at zero."""
    count = _exact_genes(replayed)[2].sum()
    is_near = _are_numbers_near(difference, _ROOT_OF_ROUNDING)
    evidence = f"{count} genes are reproduced exactly, and the value is within {_ROOT_OF_ROUNDING:g} of R's"
    return [Finding(Explanation.EXACT_FIT, is_near & (count > 0), lambda _: evidence)]


def _voom_fit(replayed: Replayed, difference: Difference) -> list[Finding]:
    return [*_trend(replayed, difference), *_block_correlation(replayed, difference)]


def _set_test(replayed: Replayed, difference: Difference) -> list[Finding]:
    """R counts a gene without residuals, as cytepool does once that gene has the least noise."""
    findings = (
        _small_sets(replayed, difference) if replayed.call.name == "fry" else _ranks(replayed, difference)
    )
    name, data, is_exact = _exact_genes(replayed)
    if not is_exact.any():
        return findings
    if replayed.given.get("standardize") == "residual.sd":
        evidence = f"R divides {is_exact.sum()} genes without residuals by their rounding errors"
        return [Finding(UNCHECKED, np.ones(len(difference.rows), dtype=bool), lambda _: evidence)]
    values = getattr(data, "E", data)
    values = values * (1 + 1e-10 * np.outer(is_exact, np.random.default_rng(0).normal(size=values.shape[1])))
    noisy = replayed.rerun(**{name: data.copy(E=values) if hasattr(data, "E") else values})
    evidence = f"{is_exact.sum()} genes are reproduced exactly, and with a trace of noise in them"
    if replayed.call.name == "fry" and any(
        np.asarray(each.holds).any() for each in _small_sets(replace(replayed, ours=noisy), difference)
    ):
        return [
            Finding(
                Explanation.EXACT_FIT,
                np.ones(len(difference.rows), bool),
                lambda _: f"{evidence} only small sets differ",
            )
        ]
    return [
        *findings,
        Finding(
            Explanation.EXACT_FIT,
            replayed.gives_r(noisy, difference),
            lambda _: f"{evidence} the value is R's",
        ),
    ]


def _block_correlation(replayed: Replayed, difference: Difference) -> list[Finding]:
    """R takes a correlation from the rounding errors of a gene without residuals, and averages that in."""
    if "block" not in replayed.given and difference.table != "sigma":
        return []
    is_exact = _exact_genes(replayed)[2]
    if difference.table == "atanh_correlations" or (
        difference.table == "sigma" and "block" not in replayed.given
    ):
        return [Finding(Explanation.EXACT_FIT, is_exact, lambda _: "the design reproduces it")]
    evidence = f"R's correlation includes the rounding errors of {is_exact.sum()} genes without residuals"
    return [Finding(UNCHECKED, np.full(len(difference.rows), is_exact.any()), lambda _: evidence)]


def as_after_filter(replayed: Replayed, fit: Any, top_table: Callable[..., pd.DataFrame]) -> Any:
    """After a filter, R reads the k-th gene's standard error and df for the k-th gene that is left."""
    filters = {
        name: replayed.given[name]
        for name in ("adjust_method", "p_value", "fc", "lfc")
        if name in replayed.given
    }
    coef = replayed.given.get("coef", fit.columns[0] if replayed.call.name == "topTreat" else None)
    numbers = pd.DataFrame({"number": np.arange(fit.shape[0])})
    left = top_table(fit, coef, np.inf, numbers, sort_by="none", **filters)["number"].to_numpy()
    shifted = {
        name: np.array(getattr(fit, name), dtype=float)
        for name in ("s2_post", "df_total", "stdev_unscaled")
        if getattr(fit, name) is not None
    }
    for values in shifted.values():
        values[left] = values[: len(left)].copy()
    return fit.copy(**shifted)


def _confidence_limits(replayed: Replayed, difference: Difference) -> list[Finding]:
    if difference.column not in ("CI.L", "CI.R"):
        return []
    shifted = as_after_filter(replayed, replayed.given["fit"], compat.limma.topTable)
    holds = replayed.gives_r(replayed.rerun(fit=shifted), difference)
    evidence = "the limit is R's with the standard error of the gene whose place it has after the filter"
    return [Finding(Explanation.FILTERED_CONFIDENCE_LIMITS, holds, lambda _: evidence)]


def with_first_genes_df(fit: Any) -> Any:
    """The fit as R takes it for the F-test of some of its columns, or None if that changes nothing.

    If the first gene's prior df are as good as infinite, R takes every gene's to be.
    """
    is_infinite = np.atleast_1d(0 if getattr(fit, "df_prior", None) is None else fit.df_prior) > 1e6
    return fit.copy(df_prior=np.inf) if is_infinite[0] and not is_infinite.all() else None


def _table(replayed: Replayed, difference: Difference) -> list[Finding]:
    findings = _confidence_limits(replayed, difference)
    if "F" in replayed.ours and (fit := with_first_genes_df(replayed.given["fit"])) is not None:
        holds = replayed.gives_r(replayed.rerun(fit=fit), difference)
        findings.append(Finding(Explanation.F_TEST_DF, holds, lambda _: "it is R's on the first gene's df"))
    return findings


def _tie_order(replayed: Replayed, difference: Difference) -> list[Finding]:
    """Without `ties`, equal values of a sample share their quantiles out in an order that R leaves open."""
    if replayed.given.get("ties", True):
        return []
    given = _values(replayed.python.arguments[0].value).T
    ours, theirs = (
        [each[np.lexsort((each, before))] for each, before in zip(_values(result).T, given, strict=True)]
        for result in (replayed.ours, replayed.call.result)
    )
    holds = np.full(len(difference.rows), agrees("closed form", np.ravel(ours), np.ravel(theirs), 1).all())
    return [
        Finding(Explanation.QUANTILE_TIE_ORDER, holds, lambda _: "the same values are shared among its ties")
    ]


def _first_average(replayed: Replayed, difference: Difference) -> list[Finding]:
    """With offsets or prior counts for each gene, R's average of the first is not among its values."""
    given = {
        name: value
        for name, value in replayed.given.items()
        if name in ("y", "offset", "lib_size", "prior_count")
    }
    if np.ndim(given.get("offset", 0)) != 2 and not np.ndim(given.get("prior_count", 0)):
        return []
    own = compat.edgeR.cpm(**given, log=True).iloc[0]
    holds = (np.arange(len(difference.rows)) == 0) & (
        not own.min() <= difference.reference[0, 0] <= own.max()
    )
    evidence = f"R's average is outside the gene's own values, {own.min():.3g} to {own.max():.3g}"
    return [Finding(Explanation.FIRST_GENE_AVERAGE, holds, lambda _: evidence)]


def _ranks(replayed: Replayed, difference: Difference) -> list[Finding]:
    """Twice the smaller tail of a rank sum can exceed 1."""
    if difference.column != "PValue":
        return []
    holds = (replayed.call.result["PValue"].to_numpy() > 1) & (difference.ours[:, 0] == 0)
    return [Finding(Explanation.RANK_P_VALUE_CAP, holds, lambda _: "R's p-value is above 1")]


def _small_sets(replayed: Replayed, difference: Difference) -> list[Finding]:
    """With d residual df, only a set of 0 or of 2 to d genes has zero eigenvalues. `PValue` must agree."""
    ours, theirs, given = replayed.ours.loc[replayed.call.result.index], replayed.call.result, replayed.given
    df = np.subtract(*np.shape(given["design"] if "design" in given else given["y"].design))
    is_small = (theirs["NGenes"].le(df) & theirs["NGenes"].ne(1)).to_numpy() & agrees(
        "closed form", ours["PValue"], theirs["PValue"], 1
    )
    others_agree = (is_small | agrees("closed form", ours["PValue.Mixed"], theirs["PValue.Mixed"], 1)).all()
    follows = is_small.any() and others_agree and difference.column in ("FDR.Mixed", "order")
    holds = is_small if difference.column == "PValue.Mixed" else np.full(len(difference.rows), follows)
    evidence = f"a set has no more genes than the {df} residual df, and the directional tests agree"
    return [Finding(Explanation.SMALL_SET_MIXED_TEST, holds, lambda _: evidence)]


LINEAR_RULES: dict[str, Callable[[Replayed, Difference], list[Finding]]] = {
    "lmFit": _linear_fit,
    **dict.fromkeys(["eBayes", "treat", "squeezeVar"], _moderation),
    **dict.fromkeys(["topTable", "topTreat"], _table),
    **dict.fromkeys(["normalizeQuantiles", "normalizeBetweenArrays"], _tie_order),
    **dict.fromkeys(["voom", "vooma", "voomWithQualityWeights"], _trend),
    "voomLmFit": _voom_fit,
    "duplicateCorrelation": _block_correlation,
    **dict.fromkeys(["camera", "fry"], _set_test),
    "cameraPR": _ranks,
    "aveLogCPM": _first_average,
}
"""By the name of R's function."""
