"""F-tests of a mixed model's fixed terms, and likelihood-ratio tests of random terms and whole models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import special

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import InputError, quoted
from cytepool.formula import INTERCEPT, Design, RandomTerm, anova_hypotheses
from cytepool.formula.designs import random_term
from cytepool.formula.estimability import spans
from cytepool.formula.evaluation import Evaluator
from cytepool.formula.formulas import RandomPart
from cytepool.formula.terms import Terms, term_name
from cytepool.results.response_fit import ResponseFit, fit_response, n_parameters
from cytepool.stats.inference.anova import uncorrelated_contrasts
from cytepool.stats.mixed_models.one_response import Deviance
from cytepool.stats.numerics.validation import choice

_TYPES = {"1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}
_COLUMNS = ["Sum Sq", "Mean Sq", "NumDF", "DenDF", "F value", "Pr(>F)"]


def _type_number(kind: int | str) -> int:
    if str(kind) not in _TYPES:
        raise InputError(f"type must be 1, 2 or 3, got {quoted(kind)}. To compare two models, use compare")
    return _TYPES[str(kind)]


def anova_table(model: ResponseFit, kind: int | str, ddf: str | None) -> pd.DataFrame:
    """lmerTest's `anova` of one model, or lme4's own."""
    if ddf == "lme4":
        return _sequential_table(model, kind)
    kept, method, rows = model.observations.coverage.kept, model.df_method(ddf), {}
    hypotheses = anova_hypotheses(model.grid, kept, _type_number(kind), test_level=model.options["like_r"])
    for term, contrasts in hypotheses.items():
        rows[term] = [np.nan, np.nan, 0, np.nan, np.nan, np.nan]
        if len(contrasts):
            test = stats.anova_test(model.tests_of(contrasts, method))
            mean_square = test.unscaled * model.fit.residual_variance[0]
            rows[term] = [
                mean_square * test.df1,
                mean_square,
                test.df1,
                test.df2,
                test.statistic,
                test.p_value,
            ]
    return pd.DataFrame(rows.values(), list(rows), _COLUMNS)


def _sequential_table(model: ResponseFit, kind: int | str) -> pd.DataFrame:
    """lme4's sums of squares allow for the random effects, while lmerTest's type 1 hypotheses do not."""
    if _type_number(kind) != 1:
        raise InputError("lme4's own table tests each term after those before it, so it needs type=1")
    tests = wald_table(model, 1, "Chisq", None).query("Df > 0")
    f, variance = tests["Chisq"] / tests["Df"], model.fit.residual_variance[0]
    return pd.DataFrame(
        {"npar": tests["Df"], "Sum Sq": tests["Chisq"] * variance, "Mean Sq": f * variance, "F value": f}
    )


def wald_table(model: ResponseFit, kind: int | str, statistic: str, ddf: str | None) -> pd.DataFrame:
    """car's `Anova`. A term that has no coefficient has no test."""
    number, is_f = _type_number(kind), choice(statistic, "statistic", ("F", "Chisq")) == "F"
    method, coverage = model.df_method(ddf) if is_f else "asymptotic", model.observations.coverage
    covariance, owners = (
        model.tests_of(None, method).covariance[0],
        coverage.whole.column_terms[coverage.kept],
    )
    terms, rows = [set(term) for term in model.grid.formula.fixed.terms], {}
    for place, name in enumerate([INTERCEPT, *coverage.whole.term_names], -1):
        if place < 0 and not (number == 3 and (owners < 0).any()):
            continue
        containing = [other for other, term in enumerate(terms) if number == 2 and term > terms[place]]
        ignored = owners > place if number == 1 else np.isin(owners, containing)
        contrasts = uncorrelated_contrasts(covariance, owners == place, ignored)
        rows[name] = (np.nan, 0, np.nan, np.nan)
        if len(contrasts):
            rows[name] = stats.anova_test(model.tests_of(contrasts, method))[:4]
    table = pd.DataFrame(rows.values(), list(rows), ["F", "Df", "Df.res", "Pr(>F)"])
    if is_f:
        return table
    return pd.DataFrame({"Chisq": table["F"] * table["Df"], "Df": table["Df"], "Pr(>Chisq)": table["Pr(>F)"]})


def _chi_square_tail(statistic: Floats, df: Floats) -> Floats:
    return special.chdtrc(np.where(df > 0, df, np.nan), np.maximum(statistic, 0))


def ranova_table(model: ResponseFit, reduce_terms: bool) -> pd.DataFrame:
    """lmerTest's `ranova`: the model beside each one that lacks a random term or slope."""
    rows, fit = model.observations, model.fit
    found = {"<none>": (n_parameters(fit.design), fit.log_likelihood[0])}
    for label, terms in _reductions(fit.design, reduce_terms):
        smaller = replace(fit.design, random_terms=terms)
        if terms:
            likelihood = fit_response(rows, smaller, fit.method, model.options["n_threads"]).log_likelihood[0]
        else:
            likelihood = -Deviance(fit).without_random_terms() / 2
        found[label] = n_parameters(smaller), likelihood
    size, likelihoods = map(np.array, zip(*found.values(), strict=True))
    statistic, df = (
        np.append(np.nan, 2 * (likelihoods[0] - likelihoods[1:])),
        np.append(np.nan, size[0] - size[1:]),
    )
    columns = {
        "npar": size,
        "logLik": likelihoods,
        "AIC": 2 * (size - likelihoods),
        "LRT": statistic,
        "Df": df,
    }
    return pd.DataFrame(columns | {"Pr(>Chisq)": _chi_square_tail(statistic, df)}, list(found))


def _reductions(design: Design, reduce_terms: bool) -> Iterator[tuple[str, tuple[RandomTerm, ...]]]:
    """The random terms without each intercept that stands alone, and each slope that no other contains.

    As in lmerTest, a slope that stands alone gives way to an intercept, unless its factor has one already.
    """
    assert design.formula is not None
    assert design.samples is not None
    evaluator = Evaluator(design.samples, before_dropping=design.before_dropping)
    fitted = {term.name for term in design.random_terms}
    for part in (part for part in design.formula.random if str(part) in fitted):
        others, slopes = (
            tuple(each for each in design.random_terms if each.name != str(part)),
            part.effects.terms if reduce_terms else (),
        )
        spelt = f"({part.written or part.effects} | {term_name(part.factors)})"
        if not slopes:
            yield spelt, others
        for slope in (each for each in slopes if not any(set(each) < set(other) for other in slopes)):
            left = tuple(each for each in slopes if each != slope)
            smaller = RandomPart(Terms(part.effects.intercept or not left, left), part.factors)
            term = random_term(smaller, evaluator, design.random_codings)
            is_repeat = any(each.group == term.group and spans(each.matrix, term.matrix) for each in others)
            yield f"{term_name(slope)} in {spelt}", others if is_repeat else (*others, term)


def comparison_table(models: Sequence[ResponseFit], refit: bool) -> pd.DataFrame:
    """lme4's `anova` of several models, each tested against the next smaller one."""
    models = sorted(models, key=lambda model: n_parameters(model.fit.design))
    for smaller, larger in pairwise(models):
        _require_same_rows(smaller, larger)
        if not (refit or all(model.options["like_r"] for model in models)):
            _require_same_likelihood(smaller.fit, larger.fit)
    size = np.array([n_parameters(model.fit.design) for model in models])
    deviance = np.array(
        [-2 * (model.fitted_by("ml") if refit else model.fit).log_likelihood[0] for model in models]
    )
    statistic, df = np.append(np.nan, np.maximum(-np.diff(deviance), 0)), np.append(np.nan, np.diff(size))
    columns = {
        "npar": size,
        "AIC": deviance + 2 * size,
        "BIC": deviance + size * np.log(len(models[0].fit.values)),
    }
    columns |= {"logLik": -deviance / 2, "-2*log(L)": deviance, "Chisq": statistic, "Df": df}
    columns["Pr(>Chisq)"] = _chi_square_tail(statistic, df)
    if not all(model.options["like_r"] for model in models):
        columns["Pr(>Chisq)"][[False, *(not _is_nested(*pair) for pair in pairwise(models))]] = np.nan
        tests = np.array([[np.nan] * 3, *(_f_test(*pair) for pair in pairwise(models))])
        columns |= dict(zip(["DenDF", "F value", "Pr(>F)"], tests.T, strict=True))
    return pd.DataFrame(columns, [str(model.observations.formula) for model in models])


def _require_same_rows(first: ResponseFit, second: ResponseFit) -> None:
    one, other = first.observations, second.observations
    if len(one.response) != len(other.response):
        raise InputError(
            f"The models were fitted to {len(one.response):,} and {len(other.response):,} rows, so their "
            "likelihoods cannot be compared. Fit both to the rows that have every value, as data.dropna() "
            "gives them"
        )
    weights = [1.0 if each.weights is None else each.weights for each in (one, other)]
    if not (np.array_equal(one.response, other.response) and np.all(weights[0] == weights[1])):
        raise InputError(
            f"The models of {quoted(one.formula.response)} and {quoted(other.formula.response)} differ in "
            "their responses, weights or order of rows, so their likelihoods cannot be compared. Fit both to "
            "the same response and table"
        )


def _require_same_likelihood(first: stats.MixedModelEstimates, second: stats.MixedModelEstimates) -> None:
    """A REML likelihood depends even on how the fixed effects are coded."""
    matrices = (sorted(fit.design.matrix.T.tolist()) for fit in (first, second))
    if "reml" in (first.method, second.method) and (
        first.method != second.method or next(matrices) != next(matrices)
    ):
        raise InputError(
            "A likelihood by REML can be compared only with another one, of the same fixed effects. Leave "
            "out refit=False, and the models are fitted again by ML"
        )


def _is_nested(smaller: ResponseFit, larger: ResponseFit) -> bool:
    """False if the larger model surely cannot do what the smaller does: it lacks a column or a grouping."""
    inner, outer = smaller.fit.design, larger.fit.design
    shift = smaller.observations.offset - larger.observations.offset
    return spans(outer.matrix, np.column_stack([inner.matrix, shift])) and all(
        any(_is_within(term, other) for other in outer.random_terms) for term in inner.random_terms
    )


def _is_within(term: RandomTerm, other: RandomTerm) -> bool:
    """Whether each level of `term` lies within one level of `other`."""
    return len(np.unique(term.codes * len(other.levels) + other.codes)) == len(term.levels)


def _f_test(smaller: ResponseFit, larger: ResponseFit) -> list[float]:
    """The df, F and p-value of the fixed effects that the smaller model lacks, if it lacks nothing else."""
    inner, outer = smaller.fit.design, larger.fit.design
    lacking = outer.matrix.shape[1] - inner.matrix.shape[1]
    same_rest = np.array_equal(smaller.observations.offset, larger.observations.offset) and (
        n_parameters(outer) - n_parameters(inner) == lacking
    )
    if lacking < 1 or not (same_rest and _is_nested(smaller, larger)):
        return [np.nan] * 3
    triangle = np.asarray(np.linalg.qr(np.hstack([inner.matrix, outer.matrix]), mode="r"))
    contrasts = triangle[inner.matrix.shape[1] :, inner.matrix.shape[1] :]  # What the smaller model leaves.
    lengths = np.linalg.norm(outer.matrix, axis=0)
    contrasts = np.linalg.svd(contrasts / lengths)[2][:lacking] * lengths
    within_limit = stats.kenward_roger_is_within_limit(outer)
    method = "kenward-roger-weighted" if within_limit else "satterthwaite"
    test = stats.anova_test(stats.fixed_effect_tests(larger.fitted_by("reml"), contrasts, method))
    return [test.df2, test.statistic, test.p_value]
