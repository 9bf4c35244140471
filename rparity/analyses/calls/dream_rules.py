"""Where variancePartition's functions follow a rule of their own, drop genes, or draw random numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cytepool import compat, stats
from cytepool.arrays import Flags, Floats
from cytepool.formula import INTERCEPT
from rparity.analyses.calls.linear_rules import as_after_filter
from rparity.analyses.calls.mixed_fits import (
    fields_of_fit,
    method_of,
    model_inputs,
    own_tests,
    partition,
    r_gene_table,
    voom,
)
from rparity.analyses.calls.replayed import Replayed
from rparity.analyses.calls.results import r_result, table_of_models
from rparity.analyses.calls.tables import Comparer, Difference
from rparity.analyses.calls.values import Described, r_labels
from rparity.analyses.dream.tables import P_VALUE_FLOOR, floor_finding
from rparity.analyses.study.exact_fits import small_variance
from rparity.analyses.study.explanations import Explanation
from rparity.analyses.study.optima import OurFit
from rparity.dense import f_test_df
from rparity.engine import UNCHECKED, Finding, agrees, own_size
from rparity.tolerances import TOLERANCES

_RARE = 1e-5
"""A Monte Carlo estimate that is further out than this, in either tail, is not down to chance."""

_FITTING = ("voomWithDreamWeights", "dream", "fitExtractVarPartModel", "fitVarPartModel")


def put_in_recorded_form(replayed: Replayed, comparer: Comparer) -> None:
    """Give our result the form that is recorded of R's. The genes that R dropped are judged on their own."""
    ours, name = replayed.ours, replayed.call.name
    replayed.whole = ours
    if name == "varPartConfInf":
        genes, theirs = pd.Index(ours), replayed.call.result
        if isinstance(theirs, dict):
            dropped = genes[~r_labels(genes).isin(theirs)]
            comparer.lacking(dropped, _dropped(replayed, dropped))
            replayed.whole = {gene: ours[gene] for gene in genes.drop(dropped)}
        replayed.ours = list(replayed.whole.values())
    if (name not in _FITTING and replayed.source is replayed) or replayed.python.left_out:
        return
    if name == "fitVarPartModel":
        replayed.call.result.source, ((field, ours),) = replayed, table_of_models(ours).items()
    genes, kept = ours.index, r_gene_table(replayed).index
    if len(kept) < len(genes):
        is_kept = genes.isin(kept)
        comparer.lacking(genes[~is_kept], _dropped(replayed, genes[~is_kept]))
        ours = ours[is_kept] if isinstance(ours, pd.DataFrame) else ours[is_kept, :]
        if getattr(ours, "voom_xy", None) is not None:
            x, y = (each[each.index.isin(kept)] for each in (ours.voom_xy.x, ours.voom_xy.y))
            ours.voom_xy, line = ours.voom_xy.copy(x=x, y=y), ours.voom_line
            ours.voom_line = compat.Fields(x=np.sort(x), y=np.interp(np.sort(x), line.x, line.y))
    replayed.ours = Described({field: ours}) if name == "fitVarPartModel" else ours


def _dropped(replayed: Replayed, genes: pd.Index) -> list[Finding]:
    """Why R has no row for these genes."""
    source = replayed.source
    is_voom = source.call.name == "voomWithDreamWeights"
    data = compat.EList(E=source.whole.E) if is_voom else source.given["exprObj"]
    values, design, weights = model_inputs(source, data, genes)
    small = small_variance(values)
    if not design.random_terms:
        has_gaps, evidence = np.asarray(np.isnan(values).any(axis=0)), "it has missing values"
        return [small, Finding(Explanation.PARTITION_MISSING_VALUES, has_gaps, lambda _: evidence)]
    ours = OurFit(stats.fit_mixed_model_means(values, design, weights, method_of(source)))

    def is_lowest(gene: int) -> bool:
        floor = ours.criterion[gene] - TOLERANCES["criterion"].limit
        return ours.is_sound(gene) and ours.model(gene).lowest_deviance(np.random.default_rng(0), 3) >= floor

    return [
        small,
        Finding(
            Explanation.EXACT_FIT, ~ours.fit.has_fit, lambda gene: f"for us too: {ours.fit.status[gene]}"
        ),
        Finding(
            Explanation.WARNING_DROPS_GENE,
            is_lowest,
            lambda _: "R has no fit of it, and a general-purpose minimiser finds none better than ours",
        ),
    ]


def _test_df(fit: compat.MArrayLM2, tested: list[str]) -> Floats:
    df = np.asarray(fit.df_residual if fit.df_total is None else fit.df_total)
    return np.minimum(df[:, fit.columns.get_indexer(tested)], 1e15)


def _f_test(fit: compat.MArrayLM2, tested: list[str], df: Any = None) -> tuple[Floats, int, Floats]:
    """From a fit's fields: F, its rank, and its p-value on `df`, or else on its columns' df combined."""
    columns, own = fit.columns.get_indexer(tested), _test_df(fit, tested)
    t, covariance = np.asarray(fit.t)[:, columns], fit.cov_coefficients_list[:, columns[:, None], columns]
    errors = np.sqrt(np.einsum("gcc->gc", covariance))
    correlation = np.nan_to_num(covariance / errors[:, :, None] / errors[:, None, :])
    rank = int(np.linalg.matrix_rank(np.asarray(fit.contrasts)[:, columns]))
    statistic = (
        np.einsum("ga,gab,gb->g", t, np.linalg.pinv(correlation, rcond=1e-8, hermitian=True), t) / rank
    )
    return statistic, rank, special.fdtrc(rank, f_test_df(own) if df is None else df, statistic)


def _same_p(first: Any, second: Any) -> Flags:
    ours, other = (np.log(np.maximum(np.asarray(each), P_VALUE_FLOOR)) for each in (first, second))
    return agrees("mixed fit", ours, other, own_size(other))


def _of_the_fits_own_test(fit: compat.MArrayLM2) -> list[str]:
    names = fit.design.columns if fit.design.columns.isin(fit.columns).all() else fit.columns
    return [each for each in names if each != INTERCEPT] or [INTERCEPT]


def _fit_fields(replayed: Replayed, difference: Difference) -> list[Finding]:
    """dream, eBayes and diffVar. The F-test of R's fit is on the first gene's mean df."""
    ours, theirs, name = replayed.ours, replayed.call.result, replayed.call.name
    if not isinstance(theirs, compat.MArrayLM2):
        return _with_missing_values(replayed, difference)
    if name != "eBayes" and (gaps := _of_gaps(replayed, difference)):
        return gaps + fields_of_fit(replayed, difference) * (difference.table == "edf")
    if difference.table != "F_p_value":
        rule = floor_finding(difference.table.replace("p_value", "P.Value"), *difference[3:])
        return rule + ([] if name == "eBayes" else fields_of_fit(replayed, difference))
    tested = _of_the_fits_own_test(theirs)
    df = _test_df(theirs, tested)[0].mean()
    if name == "eBayes":
        expected = _f_test(ours, tested)[2]
    else:
        tests = replayed.once(own_tests).with_contrasts(theirs.contrasts[tested].to_numpy().T)
        expected = stats.f_tests(
            tests, stats.variance_prior(tests.fit) if name == "diffVar" else None
        ).p_value
    holds = _same_p(_f_test(theirs, tested, df)[2], theirs.F_p_value) & _same_p(expected, ours.F_p_value)
    evidence = f"R's p-value is on the first gene's {df:.4g} df, and ours on each gene's own"
    return [Finding(Explanation.F_TEST_DF, holds, lambda _: evidence)]


def _of_gaps(replayed: Replayed, difference: Difference) -> list[Finding]:
    """R has no sum of the leverages of a gene with missing values, and keeps the first gene's design."""
    ours, theirs = replayed.ours, replayed.call.result
    is_seen = ours.residuals.notna().to_numpy()
    if difference.table == "edf" and not is_seen.all():
        is_sum = agrees("closed form", ours.edf, ours.hatvalues.sum(axis=1))
        holds, evidence = (
            is_sum & ~is_seen.all(axis=1) & np.isnan(theirs.edf),
            "R has no sum of its leverages",
        )
    elif difference.table in ("design", "cov_coefficients") and not is_seen[0].all():
        design, contrasts = np.asarray(ours.design), np.asarray(theirs.contrasts)
        covariances = (
            contrasts.T @ np.linalg.pinv(x.T @ x) @ contrasts for x in (design, design[is_seen[0]])
        )
        follows = np.array_equal(design[is_seen[0]], theirs.design) and all(
            agrees("closed form", np.asarray(side.cov_coefficients), each, np.abs(each).max()).all()
            for side, each in zip((ours, theirs), covariances, strict=True)
        )
        holds, evidence = np.full(len(difference.rows), follows), "R's is that of the first gene's samples"
    else:
        return []
    return [Finding(Explanation.LEVERAGE_MISSING_VALUES, np.asarray(holds), lambda _: evidence)]


def _with_missing_values(replayed: Replayed, difference: Difference) -> list[Finding]:
    """Without random terms, R's leverages count the samples that a gene lacks, and it has no likelihood."""
    ours, theirs = replayed.ours, replayed.call.result
    if difference.table not in ("hatvalues", "logLik", "BIC") or len(difference.rows) != len(ours.index):
        return []
    is_seen, design = theirs.residuals.notna().to_numpy(), np.asarray(theirs.design)
    data = replayed.given.get("exprObj")
    weights = model_inputs(replayed, data, theirs.index)[2] if data is not None else None

    def leverages(gene: int, rows: Flags) -> Floats:
        scaled = design * (1 if weights is None else np.sqrt(weights[:, gene, None]))
        return np.square(np.linalg.qr(scaled[rows])[0]).sum(axis=1)

    def holds(gene: int) -> bool:
        seen, own, other = is_seen[gene], ours.hatvalues.to_numpy()[gene], theirs.hatvalues.to_numpy()[gene]
        pairs = (own[seen], leverages(gene, seen)), (other, leverages(gene, seen | True))
        return not seen.all() and all(agrees("closed form", *pair).all() for pair in pairs)

    evidence = "our leverages are those of its observed samples, and R's those of all samples"
    return [Finding(Explanation.LEVERAGE_MISSING_VALUES, holds, lambda _: evidence)]


def _table(replayed: Replayed, difference: Difference) -> list[Finding]:
    """topTable and getTreat of a mixed model."""
    fit = replayed.given["fit"]
    if not isinstance(fit, compat.MArrayLM2):
        return []
    if "F.std" in replayed.call.result:
        return replayed.once(_f_table_findings).get(difference.column, [])
    if difference.column not in ("CI.L", "CI.R", "") or "CI.L" not in replayed.ours:
        return floor_finding(difference.column, difference.ours, difference.reference)
    name = "df_residual" if fit.df_total is None else "df_total"
    first = fit.copy(**{name: np.tile(np.asarray(getattr(fit, name))[:, :1], fit.shape[1])})
    rules = {
        Explanation.CONFIDENCE_INTERVAL_DF: (first, "on the df of the fit's first column"),
        Explanation.FILTERED_CONFIDENCE_LIMITS: (
            as_after_filter(replayed, first, compat.variancePartition.topTable),
            "with the standard error and df of the gene whose place it has after the filter",
        ),
    }
    findings = []
    for rule, (changed, how) in rules.items():
        limits = replayed.rerun(fit=changed)[["CI.L", "CI.R"]]
        holds = replayed.gives_r(replayed.ours.assign(**limits), difference)
        findings.append(Finding(rule, holds, partial(lambda how, _: f"our interval is R's {how}", how)))
    return findings


def _f_table_findings(replayed: Replayed) -> dict[str, list[Finding]]:
    """Each side's whole table must follow its own rule. Its p-values then decide its rows and their order."""
    fit, coef = replayed.given["fit"], replayed.given.get("coef")
    listed = [name for name in fit.columns if name != INTERCEPT] if coef is None else list(coef)
    tested = [name for name in listed if name != INTERCEPT]
    df = _test_df(fit, _of_the_fits_own_test(fit) if len(listed) == fit.shape[1] else tested)[0]
    df = df.mean() if len(listed) == fit.shape[1] or fit.df_total is None else df[0]

    def follows(
        found: pd.DataFrame, test: tuple[Floats, int, Floats], rank: int | None, floor: float
    ) -> bool:
        rows, rank, p = fit.index.get_indexer(found.index), rank or test[1], np.maximum(test[2], floor)
        adjusted = compat.p_adjust(test[2], replayed.given.get("adjust_method", "BH"))
        return bool(
            agrees("mixed fit", found["F"], test[0][rows]).all()
            and (_same_p(found["P.Value"], p[rows]) & _same_p(found["adj.P.Val"], adjusted[rows])).all()
            and _same_p(special.chdtrc(rank, rank * found["F.std"]), p[rows]).all()
        )

    if not (
        follows(replayed.ours, _f_test(fit, listed), None, 0)
        and follows(replayed.call.result, _f_test(fit, tested, df), len(listed), P_VALUE_FLOOR)
    ):
        return {}
    evidence = f"R's table is on the first gene's {df:.4g} df, and ours on each gene's own"
    rule = Finding(Explanation.F_TEST_DF, lambda _: True, lambda _: evidence)
    findings = {name: [rule] for name in ("P.Value", "adj.P.Val", "F.std", "rows", "order")}
    first, second = (  # The columns of a wide table are judged together.
        each.loc[replayed.ours.index.intersection(replayed.call.result.index)]
        .select_dtypes("number")
        .iloc[:, :-4]
        for each in (replayed.ours, replayed.call.result)
    )
    findings[""] = [rule] * bool(agrees("closed form", first, second, 1).all())
    left_out = Finding(
        Explanation.F_TEST_INTERCEPT, lambda _: True, lambda _: "R's F leaves out the intercept"
    )
    return findings | {"F": [left_out] * (tested != listed)}


def _covariance(replayed: Replayed, difference: Difference) -> list[Finding]:
    """vcov: each block of R's, for two genes, is ours or its transpose."""
    ours, theirs, count = replayed.ours, replayed.call.result, replayed.given["object"].shape[0]
    if ours.shape != theirs.shape or not ours.index.equals(difference.rows):
        return []
    size = len(ours) // count
    own, other = (each.to_numpy().reshape(count, size, count, size).swapaxes(1, 2) for each in (ours, theirs))
    unit = np.abs(ours.to_numpy()).max()
    same, turned = (
        agrees(replayed.python.tolerance, each.reshape(count**2, -1), other.reshape(count**2, -1), unit)
        for each in (own, own.swapaxes(2, 3))
    )
    holds = np.full(len(ours), (same | turned).all())
    return [
        Finding(Explanation.SYMMETRIC_COVARIANCE, holds, lambda _: f"R has {(~same).sum()} blocks transposed")
    ]


def _several_genes(replayed: Replayed, difference: Difference) -> list[Finding]:
    """mvTest."""
    ours, theirs, fit = replayed.ours, replayed.call.result, replayed.given["fit"]
    if len(difference.rows) != len(ours) or len(ours) != len(theirs):
        return []
    sizes = ours["n_features"].to_numpy()
    if difference.column == "se":
        holds = (sizes == 1) & agrees("closed form", ours["se"] ** 2, theirs["se"])
        return [Finding(Explanation.SINGLE_GENE_ERROR, holds, lambda _: "R's se is the square of ours")]
    if difference.column == "pvalue" and ours["method"].iloc[0] == "sidak":
        holds = np.abs(ours["pvalue"] - theirs["pvalue"]).to_numpy() <= sizes * np.finfo(float).eps
        return [Finding(Explanation.SMALL_SIDAK, holds, lambda _: "the two differ by the rounding of 1 - p")]
    if difference.column != "pvalue" or ours["method"].iloc[0] != "FE.empirical":
        return []
    features = replayed.given.get("features", slice(None))
    sets = list(features.values()) if isinstance(features, dict) else [features]
    rows = (fit[np.atleast_1d(each) if isinstance(each, str) else each, :] for each in sets)
    df = np.array(
        [int(np.min(each.rdf if isinstance(each, compat.MArrayLM2) else each.df_residual)) for each in rows]
    )

    def are_within_error(row: int) -> bool:
        draws = _empirical_log_p(ours["stat"].iloc[row], sizes[row], df[row])
        low, middle, high = np.quantile(draws, [0.05, 0.5, 0.95])
        logs = np.log([ours["pvalue"].iloc[row], theirs["pvalue"].iloc[row]])
        return bool(((logs >= middle - 4 * (middle - low)) & (logs <= middle + 4 * (high - middle))).all())

    return [
        Finding(
            Explanation.LARGE_SET_TEST,
            ours["pvalue"].isna().to_numpy() & (sizes + 1 >= df),
            lambda row: f"it has {sizes[row]} genes and {df[row]} residual df",
        ),
        Finding(
            Explanation.RANDOM_DRAWS, are_within_error, lambda _: "both are within Monte Carlo error"
        ).only((sizes > 1) & (sizes + 1 < df)),
    ]


def _empirical_log_p(z: float, size: int, df: int) -> Floats:
    """Forty repeats of R's procedure: a gamma distribution, fitted to 10,000 null draws of z^2."""
    from scipy.stats import gamma

    degrees = np.array([1, df, size - 1, df - size + 2, df - size + 1])[:, None, None]
    one, first, spread, within, second = np.random.default_rng(1).chisquare(degrees, (5, 40, 10_000))
    fits = (gamma.fit(each, floc=0) for each in one * first * (1 + spread / within) / second)
    return np.array([gamma.logsf(z**2, *fit) for fit in fits])


def shares_beyond(tail: float, n_draws: int) -> tuple[float, float]:
    """The least and the most of a distribution that a percentile of so many draws may really cut off."""
    place = int(1 + tail * (n_draws - 1))  # The share below an order statistic has a beta distribution.
    least, most = (
        special.betaincinv(k, n_draws + 1 - k, p) for k, p in ((place, _RARE), (place + 1, 1 - _RARE))
    )
    return least, most


def _intervals(replayed: Replayed, difference: Difference) -> list[Finding]:
    """varPartConfInf: each side's limits must cut off 2.5% of our own draws by that side's rule."""
    return replayed.once(_interval_findings) if len(difference.rows) == len(replayed.ours) else []


def _interval_findings(replayed: Replayed) -> list[Finding]:
    values, design, weights = model_inputs(replayed, replayed.given["exprObj"], pd.Index(replayed.whole))
    fit, n_sim = (
        stats.fit_mixed_model_means(values, design, weights, method_of(replayed)),
        replayed.given.get("nsim", 1000),
    )
    least, most = shares_beyond(0.025, n_sim)
    n_draws = 20 * n_sim
    noise = np.random.default_rng(1).normal(size=(len(values), n_draws))

    def cuts_off(gene: int, limits: pd.DataFrame, is_ours: bool) -> bool:
        """R draws every error with one variance."""
        own = None if weights is None else weights[:, gene]
        spread = np.sqrt(fit.residual_variance[gene] / fit.mean_weights[gene])
        spread = spread * np.sqrt(own.mean() / own)[:, None] if is_ours and own is not None else spread
        draws = (fit.fitted_values[:, gene] + 0 * values[:, gene])[:, None] + spread * noise
        refits = stats.variance_fractions(draws, design, own, method=fit.method, average_levels=False)
        (lower, upper), close = limits[list(refits.names)].to_numpy(), TOLERANCES["statistic"].limit
        return all(
            ((beyond > close).mean(axis=0) <= most).all()
            and ((beyond > -close).mean(axis=0) >= least / 2).all()
            for beyond in (lower - refits.fractions, refits.fractions - upper)
        )

    name, evidence = Explanation.RANDOM_DRAWS, "both are within Monte Carlo error"
    if weights is not None:
        name, evidence = Explanation.BOOTSTRAP_WEIGHTS, "only our errors are drawn with the weights"
    ours, theirs = replayed.ours, r_result(replayed.call)
    findings = [
        Finding(name, lambda gene: cuts_off(gene, theirs[gene], False), lambda _: evidence),
        Finding(
            UNCHECKED,
            lambda gene: theirs[gene].iloc[1].between(0, 1e-8, "neither").any(),
            lambda _: "R's refits stall, since they start from a variance that is tiny but not zero",
        ),
    ]
    return [each.only(lambda gene: cuts_off(gene, ours[gene], True)) for each in findings]


DREAM_RULES: dict[str, Callable[[Replayed, Difference], list[Finding]]] = {
    "voomWithDreamWeights": voom,
    **dict.fromkeys(["dream", "eBayes", "diffVar"], _fit_fields),
    **dict.fromkeys(["topTable", "getTreat"], _table),
    **dict.fromkeys(["fitExtractVarPartModel", "fitVarPartModel", "extractVarPart", "residuals"], partition),
    "vcov": _covariance,
    "mvTest": _several_genes,
    "varPartConfInf": _intervals,
}
"""By the name of R's function."""
