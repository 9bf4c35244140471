"""`compare_formulas`: which of two models suits each feature, by the BIC of maximum likelihood fits."""

from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.analyses.each_study import for_each_study
from cytepool.analyses.voom import weighted_counts
from cytepool.arrays import Floats
from cytepool.formula import Design, Formula, parse_formula
from cytepool.options import DataOptions, VoomOptions, resolve, takes_options
from cytepool.results import ComparedFits, FormulaComparison
from cytepool.results.response_fit import n_parameters
from cytepool.study import Dataset, usable_samples
from cytepool.study.designs import design_for
from cytepool.study.scales import checked_log_values


@takes_options
def compare_formulas(
    data: Any, formula: str | Formula, alternative: str | Formula, **options: Unpack[DataOptions]
) -> FormulaComparison:
    """Compare two models gene by gene, by the Bayesian information criterion (BIC, Schwarz 1978).

    The model with the lower BIC fits better for its number of parameters, and a difference beyond 6 is
    usually called strong. Both are fitted by maximum likelihood to the same samples with the same weights,
    and may differ in fixed and in random terms. As in lme4, the parameters are the coefficients, variances
    and covariances. Choose one formula for the whole study: if you choose one for each gene, the p-values
    will not allow for that choice.

    Args:
        data: Log expression or the result of `voom`. A cube is first weighted by `voom`, under `formula`.
        formula: One model.
        alternative: The other.

    Returns:
        A result whose `table()` has each gene's BIC under both models, and which it prefers.

    >>> from cytepool import simulate, voom
    >>> study = simulate.simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, "~ group", samples=study.samples)
    >>> table = compare_formulas(weighted, "~ group", "~ group + (1|donor)").table()
    >>> list(table)
    ['logLik', 'BIC', 'logLik.alternative', 'BIC.alternative', 'BIC.difference', 'preferred']
    """
    other = parse_formula(alternative)
    steps = partial(_steps, alternative=other)
    return for_each_study(FormulaComparison, "compare_formulas", steps, data, formula, options, [other])


def _steps(data: Dataset, formula: Formula, options: DataOptions, alternative: Formula) -> ComparedFits:
    if not data.is_pseudobulk_counts:
        data = checked_log_values(data, check_scale=options["check_scale"])
    data = usable_samples(data, formula, {**options, "voom_formula": alternative})
    data, first, _ = design_for(data, formula)
    data, second, _ = design_for(data, alternative)
    if data.is_pseudobulk_counts:
        data = weighted_counts(data, formula, first, resolve(VoomOptions, options))
    columns = {}
    for suffix, design in (("", first), (".alternative", second)):
        columns[f"logLik{suffix}"], columns[f"BIC{suffix}"] = _scores(data, design, options["n_threads"])
    gain = columns["BIC"] - columns["BIC.alternative"]
    preferred = np.select([np.isnan(gain), gain > 0], ["not fitted", "alternative"], "formula")
    table = pd.DataFrame(columns | {"BIC.difference": gain, "preferred": preferred}, data.features)
    return ComparedFits(data, formula, first, options, second, table)


def _scores(data: Dataset, design: Design, n_threads: int | None) -> tuple[Floats, Floats]:
    """Each feature's greatest log-likelihood, and its BIC."""
    if design.random_terms:
        mixed = stats.fit_mixed_model_means(data.values, design, data.weights, "ml", n_threads)
        n, log_likelihood = mixed.n_observed, mixed.log_likelihood
        size: Any = n_parameters(design)
    else:
        fit = stats.fit_linear_model(data.values, design, data.weights, n_threads=n_threads)
        n = np.maximum(fit.n_observed, 1)
        variance, size = fit.residual_variance * fit.residual_df / n, n - fit.residual_df + 1
        log_weights = np.log(fit.weights).sum(axis=0, where=~np.isnan(data.values))
        log_likelihood = (log_weights - n * (np.log(2 * np.pi * variance) + 1)) / 2
    return log_likelihood, size * np.log(np.maximum(n, 1)) - 2 * log_likelihood
