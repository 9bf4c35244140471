"""The summary of a model of one response, as lmerTest lays it out: as text, and as tables in a notebook."""

from collections.abc import Iterable, Iterator
from html import escape

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.errors import NO_GLMER, listing, quoted
from cytepool.formula import RandomTerm
from cytepool.results.random_effects import RESIDUAL, named_terms
from cytepool.results.response_fit import ResponseFit, n_parameters
from cytepool.results.summaries import design_lines, dropped_lines, untypeset
from cytepool.stats.inference.intervals import correlations
from cytepool.stats.numerics import constants

Section = tuple[str, pd.DataFrame | None]
"""A line of text, and any table of text below it."""

DF_NAMES = {
    "satterthwaite": "Satterthwaite's method",
    "kenward-roger": "Kenward-Roger's method",
    "kenward-roger-weighted": "Kenward-Roger's method",
    "asymptotic": "the normal distribution",
}
_COEFFICIENT_COLUMNS = pd.Index(["Estimate", "Std. Error", "df", "t value", "Pr(>|t|)"])
_MOST_CORRELATIONS = 12


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """A table with its numbers rounded for reading."""

    def spelt(column: pd.Series) -> list[str]:
        if column.dtype.kind != "f":
            return [str(each) for each in column]
        pattern = "{:.3g}" if str(column.name).startswith(("Pr(", "p.")) else "{:.5g}"
        return ["" if np.isnan(each) else pattern.format(each) for each in column]

    return pd.DataFrame({name: spelt(column) for name, column in table.items()}, table.index)


def coefficient_table(model: ResponseFit, ddf: str | None = None) -> pd.DataFrame:
    """`coef(summary(m))`."""
    tests = model.tests if ddf is None else model.tests_of(None, model.df_method(ddf))
    columns = np.vstack([tests.estimate, tests.standard_error, tests.df, tests.t, tests.p_value])
    return pd.DataFrame(columns.T, list(tests.contrast_names), _COEFFICIENT_COLUMNS.copy())


def scaled_residuals(model: ResponseFit) -> Floats:
    """Each residual over the standard deviation that the model gives its error."""
    weights = 1.0 if model.observations.weights is None else model.observations.weights
    return model.fit.residuals[:, 0] * np.sqrt(weights / model.fit.residual_variance[0])


def sections(model: ResponseFit) -> Iterator[Section]:
    """The parts of the summary, from the top."""
    fit, design = model.fit, model.fit.design
    method = "REML" if fit.method == "reml" else "maximum likelihood"
    yield f"Linear mixed model fit by {method}. t-tests use {DF_NAMES[model.tests.ddf[0]]}", None
    yield f"Formula: {model.observations.formula}", None
    for name in ("weights", "offset"):
        if (given := model.options[name]) is not None:
            yield f"{name.capitalize()}: {given if isinstance(given, str) else 'as given'}", None
    deviance, size = -2 * fit.log_likelihood[0], n_parameters(design)
    if fit.method == "reml":
        yield f"REML criterion at convergence: {deviance:.1f}", None
    else:
        found = deviance + 2 * size, deviance + size * np.log(design.n_samples), -deviance / 2, deviance
        headings = "AIC", "BIC", "logLik", "-2*log(L)"
        row = {name: f"{value:.1f}" for name, value in zip(headings, found, strict=True)}
        yield "Likelihood:", pd.DataFrame(row | {"df.resid": str(design.n_samples - size)}, [""])
    quartiles = [f"{value:.4f}" for value in np.quantile(scaled_residuals(model), np.linspace(0, 1, 5))]
    yield "Scaled residuals:", pd.DataFrame([quartiles], [""], ["Min", "1Q", "Median", "3Q", "Max"])
    yield "Random effects:", _random_effects(model)
    sizes = dict.fromkeys(f"{term.group}, {len(term.levels)}" for term in design.random_terms)
    yield f"Number of obs: {design.n_samples}, groups: {'; '.join(sizes)}", None
    yield "Fixed effects:", as_text(coefficient_table(model))
    if 1 < len(names := design.coefficient_names) <= _MOST_CORRELATIONS:
        matrix = correlations(model.tests.covariance)[0]
        lower = [
            [f"{value:.3f}" if j < i else "" for j, value in enumerate(row)] for i, row in enumerate(matrix)
        ]
        yield "Correlation of Fixed Effects:", pd.DataFrame(lower, list(names), list(names)).iloc[1:, :-1]
    yield from ((note, None) for note in notes(model))


def _random_effects(model: ResponseFit) -> pd.DataFrame:
    fit, groups, rows = model.fit, [], []
    for position, group in named_terms(fit.design.random_terms):
        covariance = fit.random_covariances[position]
        for i, name in enumerate(fit.design.random_terms[position].column_names):
            earlier = " ".join(f"{value:.2f}" for value in correlations(covariance)[0, i, :i])
            groups.append("" if i else group)
            rows.append((name, covariance[0, i, i], covariance[0, i, i] ** 0.5, earlier))
    rows.append(("", fit.residual_variance[0], fit.residual_variance[0] ** 0.5, ""))
    table = pd.DataFrame(rows, [*groups, RESIDUAL], ["Name", "Variance", "Std.Dev.", "Corr"])
    return as_text(table if table["Corr"].any() else table.drop(columns="Corr")).rename_axis(columns="Groups")


def notes(model: ResponseFit) -> Iterator[str]:
    """What was dropped, why a fit is singular, and anything else that the reader should know."""
    fit, rows = model.fit, model.observations
    lines = [
        *dropped_lines(rows.dropped),
        *(line for line in design_lines(fit.design) if line[0] != "Groups"),
    ]
    yield from (f"{'Variable' if label == 'Variables' else label}: {text}" for label, text in lines)
    for place, codings in (("", fit.design.codings), (" in the random terms", fit.design.random_codings)):
        if coded := [f"{variable} by {coding.source}" for variable, coding in codings.items()]:
            yield f"Contrasts{place}: {', '.join(coded)}"
    if fit.boundary[0]:
        terms = zip(fit.design.random_terms, fit.random_covariances, strict=True)
        variance = fit.residual_variance[0] / fit.mean_weights[0]
        reasons = [why for term, covariance in terms if (why := _why_singular(term, covariance / variance))]
        yield (
            f"Singular fit: {'; '.join(reasons)}. This is common with few groups, where a small variance "
            "looks like zero and a strong correlation looks perfect. The fit is valid, but a simpler random "
            "term would fit as well"
        )
    if fit.status[0] != "ok":
        yield f"Caution: the fit is {fit.status[0]}"
    if len(np.unique(rows.response)) == 2:
        yield f"Caution: the response has only two values, but its errors are taken to be normal. {NO_GLMER}"


def _why_singular(term: RandomTerm, ratios: Floats) -> str | None:
    """`ratios` is (1, k, k) the term's covariance over the residual's variance."""
    smallest, names = constants.BOUNDARY_RATIO**2, np.array(term.column_names)
    moments = term.matrix.T @ term.matrix / len(term.matrix)
    if np.linalg.eigvals(ratios[0] @ moments).real.min() >= smallest:
        return None
    if (is_zero := np.diag(ratios[0]) * np.diag(moments) < smallest).any():
        return f"in {term.name}, the variance of {listing(names[is_zero])} is estimated as zero"
    if len(names) > 2:
        return f"in {term.name}, one effect is estimated as a combination of the others"
    perfect = round(correlations(ratios)[0, 0, 1], 3)
    return (
        f"in {term.name}, the correlation of {' and '.join(map(quoted, names))} is estimated as {perfect:g}"
    )


def summary_text(parts: Iterable[Section]) -> str:
    """Sections as text, with an empty line around each table."""
    lines = [text if table is None else f"\n{text}\n{table.to_string()}\n" for text, table in parts]
    return "\n".join(
        line.rstrip() for line in "\n".join(lines).replace("\n\n\n", "\n\n").splitlines()
    ).strip()


def summary_html(parts: Iterable[Section]) -> str:
    """Sections as HTML, in which the user's names stay text."""
    blocks = (
        f"<p>{escape(text)}</p>" + ("" if table is None else table.to_html(border=0)) for text, table in parts
    )
    return untypeset("".join(blocks))
