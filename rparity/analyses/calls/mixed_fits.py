"""Why a gene's mixed model is not R's, in `dream`, `voomWithDreamWeights` and the variance partition.

These functions do not report their variance parameters, so those are solved for. A gene is explained if the
dense model gives R's values at parameters that are no better than ours, and our values at ours. The model is
built here from R's arguments, so a fault in how `cytepool.compat` reads them explains nothing.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from cytepool import compat, stats
from cytepool.arrays import Floats
from cytepool.formula import Design, parse_formula
from rparity.analyses.calls.replayed import Replayed
from rparity.analyses.calls.results import r_result, table_of_models
from rparity.analyses.calls.tables import Difference
from rparity.analyses.calls.values import Described
from rparity.analyses.dream.fits import dense_tests, own_quantities
from rparity.analyses.partition.fractions import fractions_of_both, has_slopes
from rparity.analyses.study.exact_fits import exact_fit
from rparity.analyses.study.explanations import Explanation
from rparity.analyses.study.optima import OurFit, Quantity, dense, dense_fitted, dense_sigma, sigma
from rparity.dense import DenseModel, Point
from rparity.engine import UNCHECKED, Finding, agrees
from rparity.tolerances import TOLERANCES


class RParameters:
    """For each gene, variance parameters at which the dense model gives `r_values`."""

    def __init__(self, fit: stats.MixedModelEstimates, r_values: Sequence[Quantity]) -> None:
        self.ours, self.r_values, self.point = OurFit(fit), r_values, cache(self._point)

    def _point(self, gene: int) -> Any:
        """A `Point`, or None if there is none."""
        from scipy.optimize import least_squares

        if not self.ours.is_sound(gene):
            return None
        model, start = self.ours.model(gene), self.ours.point(gene).entries

        def errors(entries: Floats) -> Floats:
            return np.concatenate(
                [value.errors(model, model.profile(entries)[0], gene) for value in self.r_values]
            )

        stuck = [(start + 0.3) * (1 - row) for row in np.eye(len(start))]  # R's warm start can hold one at 0.
        for entries in (start, start + 0.05, *stuck, np.ones(len(start)), start * 0):
            found = least_squares(errors, entries, gtol=None, xtol=1e-12, ftol=1e-12, max_nfev=60)
            if np.abs(found.fun).max() <= TOLERANCES["mixed fit"].limit:
                return model.profile(found.x)[0]
        return None

    def gap(self, gene: int) -> float:
        """How far R's criterion is above ours. NaN if its parameters were not found."""
        point = self.point(gene)
        return np.nan if point is None else self.ours.model(gene).deviance(point) - self.ours.criterion[gene]

    def is_no_better(self, gene: int) -> bool:
        """Whether R's parameters were found, and ours are as good."""
        return self.gap(gene) >= -TOLERANCES["criterion"].limit

    def findings(self, holds: Callable[[int], Any]) -> list[Finding]:
        """That R stopped elsewhere, for the genes of which `holds` is true too."""
        both = "the dense model gives each side's values at its parameters"
        lower = Finding(
            Explanation.TRUE_OPTIMUM,
            lambda gene: self.gap(gene) > TOLERANCES["mixed fit"].limit ** 2,
            lambda gene: f"{both}, and R's criterion is {self.gap(gene):.2g} above ours",
        )
        level = Finding(
            Explanation.UNIDENTIFIED_VARIANCES,
            lambda gene: self.is_no_better(gene) and self.ours.model(gene).spare_parameters(),
            lambda _: f"{both}, and the design cannot tell them apart",
        )
        fit = self.ours.fit
        return [exact_fit(fit.values, fit.design, fit.has_fit), lower.only(holds), level.only(holds)]


def model_inputs(replayed: Replayed, data: Any, genes: pd.Index) -> tuple[Floats, Design, Floats | None]:
    """The values, design and weights of these genes, in the samples that have the formula's variables."""
    given = replayed.given
    is_complete = (
        given["data"][list(parse_formula(given["formula"]).variables)].notna().all(axis=1).to_numpy()
    )
    table = pd.DataFrame(getattr(data, "E", data))
    rows = slice(None) if len(genes) == len(table) else table.index.get_indexer(genes)
    weights = data.weights if isinstance(data, compat.EList) and given.get("useWeights", True) else None
    columns = is_complete if len(is_complete) == table.shape[1] else slice(None)
    values, weights = (
        None if each is None else np.asarray(each, dtype=float)[rows][:, columns].T
        for each in (table, weights)
    )
    assert values is not None
    return values, Design.from_formula(given["formula"], given["data"][is_complete]), weights


def r_gene_table(replayed: Replayed) -> Any:
    """R's result, with a row for each gene. See `table_of_models` for a list of models."""
    return _gene_table(r_result(replayed.call))


def _gene_table(result: Any) -> Any:
    return next(iter(table_of_models(result).values())) if isinstance(result, Described) else result


def method_of(replayed: Replayed) -> str:
    """The tests fit by REML unless told otherwise, and the weights and the partition by ML."""
    return "reml" if replayed.given.get("REML", replayed.call.name in ("dream", "diffVar")) else "ml"


def _df_method(replayed: Replayed) -> str:
    start = replayed.given.get("ddf", "adaptive").lower()
    return next(each for each in ("adaptive", "satterthwaite", "kenward-roger") if each.startswith(start))


def own_tests(replayed: Replayed) -> stats.FixedEffectTests:
    """The tests that `dream` or `diffVar` should give, of the genes that R kept."""
    given, theirs = replayed.given, replayed.call.result
    if replayed.call.name == "dream":
        inputs = model_inputs(replayed, given["exprObj"], theirs.index)
    else:
        fit = given["fit"][theirs.index, :]
        free = 1 - np.asarray(fit.hatvalues) * "leverage".startswith(given.get("scale", "leverage"))
        squares = (np.asarray(fit.residuals) ** 2 / free).T
        values = np.sqrt(squares) if "AD".startswith(given.get("method", "AD")) else squares
        inputs = values, Design.from_formula(fit.formula, fit.data), None
    fitted = stats.fit_mixed_model(*inputs, method_of(replayed))
    return stats.fixed_effect_tests(fitted, np.asarray(theirs.contrasts).T, _df_method(replayed))


def fields_of_fit(replayed: Replayed, difference: Difference) -> list[Finding]:
    """For a field of `dream` or `diffVar`. In the second, one gene's fit moves the prior of all."""
    own = replayed.once(_fit_findings) * (len(difference.rows) == len(replayed.call.result.index))
    if difference.table not in ("df_residual", "df_total", "p_value"):
        own = [each for each in own if each.name != UNCHECKED]
    if replayed.call.name == "dream" or difference.table not in _MODERATED:
        return own
    moved, moderated = replayed.once(_through_the_prior)
    return own + [each.only(replayed.gives_r(moderated, difference)) for each in moved]


_MODERATED = ("df_prior", "s2_prior", "var_prior", "s2_post", "df_total", "t", "p_value", "lods", "F")


def _through_the_prior(replayed: Replayed) -> tuple[list[Finding], Any]:
    """That some fits are not ours, if all those are explained, and our moderation of R's fits."""
    ours, theirs, findings = replayed.ours, replayed.call.result, replayed.once(_fit_findings)
    apart = np.flatnonzero(~agrees("mixed fit", np.asarray(ours.sigma), np.asarray(theirs.sigma))).tolist()
    names = [next((each.name for each in findings if each.holds_for(gene)), "") for gene in apart]
    names += [Explanation.WARNING_DROPS_GENE] * (len(replayed.whole.index) - len(theirs.index))
    evidence = f"our moderation of R's fits gives R's value, and {len(names)} of those fits are not ours"
    moved = [Finding(names[0], lambda _: True, lambda _: evidence)] if names and all(names) else []
    return moved, compat.variancePartition.eBayes(theirs)


def _fit_findings(replayed: Replayed) -> list[Finding]:
    ours, theirs, tests = replayed.ours, replayed.call.result, replayed.once(own_tests)
    fit, rows, ddf = tests.fit, tests.contrasts, _df_method(replayed)
    noise = np.asarray(theirs.sigma)
    errors, df = np.asarray(theirs.stdev_unscaled) * noise[:, None], np.asarray(theirs.df_residual)
    r_values = [
        Quantity(noise, dense_sigma),
        Quantity(np.asarray(theirs.coefficients), dense("coefficients", rows), errors),
        Quantity(np.asarray(theirs.rdf), dense("residual_df")),
        Quantity(np.asarray(theirs.logLik), dense("log_likelihood"), np.ones(len(noise))),
    ]
    r, own = RParameters(fit, r_values), own_quantities(tests)
    reported = {
        "estimate": ours.coefficients,
        "standard error": np.asarray(ours.stdev_unscaled) * np.asarray(ours.sigma)[:, None],
        "df": ours.df_residual,
        "residual df": ours.rdf,
    }

    def follows(gene: int, name: str, point: Point | None) -> bool:
        """Whether our tests are the dense model's, and R's are those of this method at this point."""
        model = r.ours.model(gene)
        return (
            point is not None
            and all(r.ours.follows(own[k]._replace(values=np.asarray(v)), gene) for k, v in reported.items())
            and all(
                Quantity(values, dense_tests(what, rows, lambda _: name)).follows(
                    model, point, gene, "statistic"
                )
                for what, values in (("standard_errors", errors), ("df", df))
            )
        )

    def by_our_method(gene: int) -> bool:
        return follows(gene, tests.ddf[gene].replace("satterthwaite", "lmerTest"), r.point(gene))

    def adjusted(gene: int) -> Floats:
        covariance: Any = r.ours.model(gene).uncertainty(r.point(gene), "kenward-roger").covariance
        return np.linalg.eigvalsh(covariance)

    def by_the_other(gene: int) -> bool:
        other = "lmerTest" if tests.ddf[gene] == "kenward-roger" else "kenward-roger"
        return may_adjust and r.is_no_better(gene) and follows(gene, other, r.point(gene))

    def is_near_limit(gene: int) -> bool:
        """R's estimate of a condition number can be off by a factor of two."""
        return 1e6 / 2.1 < adjusted(gene)[-1] / adjusted(gene)[0] < 1e6 * 2.1

    def is_on_two_df(gene: int) -> Any:
        """A balanced design can give exactly 2 df, where Kenward and Roger's formula is 0/0."""
        at_two = np.abs(tests.df[gene] - 2) < 1e-9
        found = np.append(np.asarray(ours.df_residual)[gene], np.asarray(reported["standard error"])[gene])
        wanted = np.append(np.where(at_two, 2, df[gene]), errors[gene])
        return (
            tests.ddf[gene] == "kenward-roger" and at_two.any() and agrees("mixed fit", found, wanted).all()
        )

    may_adjust = ddf == "kenward-roger" or (ddf == "adaptive" and fit.design.n_samples < 20)
    fallbacks = {
        Explanation.EIGENVALUE_BOUND: lambda gene: 0 < adjusted(gene)[0] <= 1e-8,
        Explanation.EXACT_CONDITION_NUMBER: is_near_limit,
    }
    exact = Quantity(df, dense_tests("df", rows, tests.ddf.__getitem__))
    numerical = Finding(
        Explanation.EXACT_DERIVATIVES,
        lambda gene: (
            r.is_no_better(gene)
            and by_our_method(gene)
            and not exact.follows(r.ours.model(gene), r.point(gene), gene, "statistic")
        ),
        lambda _: "exact derivatives give our df, and lmerTest's finite differences give R's",
    )
    return [
        *(
            Finding(name, test, lambda _: "only one side gives up Kenward-Roger for it").only(by_the_other)
            for name, test in fallbacks.items()
        ),
        numerical,
        *r.findings(by_our_method),
        Finding(UNCHECKED, is_on_two_df, lambda _: "a test has exactly 2 df, where rounding decides R's"),
    ]


def voom(replayed: Replayed, difference: Difference) -> list[Finding]:
    """One gene's fit moves the trend, and so every gene's weights."""
    if not parse_formula(replayed.given["formula"]).has_random_terms or replayed.call.result.voom_xy is None:
        return []
    if difference.table == "genes" and len(replayed.call.result.genes) > len(replayed.call.result.E):
        return [
            Finding(Explanation.ANNOTATION_SHIFT, lambda _: True, lambda _: "R kept a dropped gene's row")
        ]
    findings, moved, of_points = replayed.once(_voom_findings)
    return {"weights": findings, "voom_line_y": moved, "voom_xy_y": of_points}.get(difference.table, [])


def _voom_findings(replayed: Replayed) -> tuple[list[Finding], ...]:
    ours, theirs, given = replayed.ours, replayed.call.result, replayed.given
    values, design, _ = model_inputs(replayed, theirs, theirs.index)
    prior = _prior_weights(replayed)
    fit = stats.fit_mixed_model_means(values, design, prior, method_of(replayed))
    shift = np.log2(np.asarray(theirs.targets["lib.size"]) + 1) - np.log2(1e6)
    kept = prior.T if prior is not None and given.get("rescaleWeightsAfter") else np.ones(values.T.shape)

    def weights_on(line: Any, fitted: Floats, gene: Any) -> Floats:
        return np.interp(fitted + shift, line.x, line.y) ** -4 * kept[gene]

    def line_of(side: Any) -> Any:
        """Our weights rest on the trend of all genes, which may reach further than that of R's."""
        return (replayed.whole if side is ours else side).voom_line

    def weights_of(side: Any) -> Quantity:
        def calculate(model: DenseModel, point: Point, gene: int) -> Floats:
            return weights_on(line_of(side), dense_fitted(model, point, gene), gene)

        return Quantity(np.asarray(side.weights), calculate)

    own_sigma, r_sigma = (side.voom_xy.y.reindex(theirs.index).to_numpy() ** 2 for side in (ours, theirs))
    r = RParameters(fit, [Quantity(r_sigma, dense_sigma), weights_of(theirs)])
    own = Quantity(own_sigma, dense_sigma), weights_of(ours)
    worse = r.findings(lambda gene: all(r.ours.follows(each, gene) for each in own))
    cause = cache(lambda gene: next((each for each in worse if each.holds_for(gene)), None))
    on_trend = theirs.index.get_indexer(theirs.voom_xy.y.index)
    of_points = [each.at(on_trend) for each in worse]

    distance = TOLERANCES["mixed weights"].errors(sigma(fit), r_sigma)[on_trend]
    apart = on_trend[distance > TOLERANCES["mixed weights"].limit].tolist()
    left_out = len(replayed.whole.index) - len(theirs.index)
    if not ((apart or left_out) and all(map(cause, apart)) and _is_our_trend(replayed, r_sigma)):
        return worse, [], of_points
    name = cause(apart[0]).name if apart else Explanation.WARNING_DROPS_GENE  # type: ignore[union-attr]
    evidence = f"R's trend is ours once {len(apart)} genes have R's fits and {left_out} are left out"
    moved = Finding(name, lambda _: True, lambda _: evidence)
    follow = (
        agrees("mixed weights", weights_on(line_of(side), fit.fitted_values.T, slice(None)), side.weights)
        for side in (ours, theirs)
    )
    return [moved.only(np.logical_and(*follow)), *worse], [moved], of_points


def _prior_weights(replayed: Replayed) -> Floats | None:
    """Each gene's over their mean, for R's genes and samples."""
    given, theirs = replayed.given, replayed.call.result
    counts = pd.DataFrame(getattr(given["counts"], "counts", given["counts"]))
    if given.get("weights") is not None:
        table = pd.DataFrame(np.broadcast_to(given["weights"], counts.shape), counts.index, counts.columns)
    elif given.get("priorWeightsAsCounts"):
        sizes, prior = theirs.targets["lib.size"], given.get("prior_count", 0.5)
        added = prior * (sizes / sizes.mean() if given.get("scaledByLib") else 1)
        table = counts + added + given.get("prior_count_for_weights", prior)
    else:
        return None
    weights = table.loc[theirs.index, theirs.columns].to_numpy(dtype=float).T
    return weights / weights.mean(axis=0)


def _is_our_trend(replayed: Replayed, r_sigma: Floats) -> bool:
    """Whether our smoother gives R's line through R's points."""
    theirs, sizes = replayed.call.result, np.asarray(replayed.call.result.targets["lib.size"])
    values = np.asarray(theirs.E).T
    trend = stats.weights_from_fits(
        np.ones(values.shape),
        lambda _: (r_sigma, values),
        library_sizes=sizes,
        normalize=lambda _: values,
        span=replayed.given.get("span", 0.5),
    ).trend
    line = np.interp(theirs.voom_line.x, trend.curve_x, trend.curve_y)
    return bool(agrees("mixed weights", line, theirs.voom_line.y).all())


def partition(replayed: Replayed, difference: Difference) -> list[Finding]:
    """For the table of fractions, and for the residuals and summaries of the same models."""
    formula = replayed.source.given.get("formula")
    if not (formula and parse_formula(formula).has_random_terms):
        return []
    is_of_fractions = replayed.call.name != "residuals" and difference.table != "values"
    findings = _partition_findings if is_of_fractions else _value_findings
    return replayed.once(findings) if len(difference.rows) == len(r_gene_table(replayed)) else []


def _value_findings(replayed: Replayed) -> list[Finding]:
    source, reference = replayed.source, r_gene_table(replayed)
    inputs = model_inputs(source, source.given["exprObj"], reference.index)
    fit = stats.fit_mixed_model(*inputs, method_of(source))
    is_summary = dict(replayed.call.arguments).get("fxn") == "summary"

    def calculate(model: DenseModel, point: Point, gene: int) -> Floats:
        if not is_summary:
            return inputs[0][:, gene] - dense_fitted(model, point, gene)
        found = model.estimates(point)
        estimates, errors = found["coefficients"], np.sqrt(np.diag(found["covariance"]))
        return np.column_stack([estimates, errors, estimates / errors]).ravel()

    own, theirs = (
        Quantity(values, calculate, np.abs(values) + np.abs(values).mean(axis=1, keepdims=True))
        for values in (_gene_table(replayed.ours).to_numpy(), reference.to_numpy())
    )
    r = RParameters(fit, [theirs])
    return r.findings(lambda gene: r.ours.follows(own, gene))


def _partition_findings(replayed: Replayed) -> list[Finding]:
    source, reference = replayed.source, r_gene_table(replayed)
    inputs = model_inputs(source, source.given["exprObj"], reference.index)
    result = stats.variance_fractions(*inputs, method=method_of(source), average_levels=False)
    own, theirs = fractions_of_both(result, reference.to_numpy())
    ours = _gene_table(replayed.ours)
    reported = fractions_of_both(result, ours.to_numpy())[1].values
    r = RParameters(result.fit, [theirs])  # type: ignore[arg-type]
    is_ours = cache(lambda gene: r.ours.follows(own._replace(values=reported), gene))
    slopes = Finding(
        Explanation.SLOPE_VARIANCE_FRACTION,
        lambda gene: is_ours(gene) and r.is_no_better(gene),
        lambda _: "the dense model gives our fractions, and R's without the spread of the slopes' covariates",
    )
    rounded = Finding(
        Explanation.TRUE_OPTIMUM,
        agrees("mixed fit", ours, reference, 1),
        lambda _: "R leaves a fraction that is zero slightly above it",
    )
    return [rounded, *[slopes] * has_slopes(result.fit.design), *r.findings(is_ours)]
