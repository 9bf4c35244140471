"""`voom`: from counts to weighted log expression."""

from typing import Any, Unpack

from cytepool.analyses.each_study import for_each_study
from cytepool.formula import Design, Formula
from cytepool.options import VoomOptions, takes_options
from cytepool.results import ModelFrame, WeightedExpression
from cytepool.study import Dataset, usable_samples
from cytepool.study.designs import design_for, with_random_block
from cytepool.study.libraries import filter_features, normalize_libraries
from cytepool.study.samples import weights_formula
from cytepool.study.weighting import voom_weights, weights_design


@takes_options
def voom(data: Any, formula: str | Formula, **options: Unpack[VoomOptions]) -> WeightedExpression:
    """From counts to log2 counts per million with precision weights (Law et al. 2014).

    It drops genes with too few counts, normalises the libraries, and gives each value a weight that is high
    where its count is precise. In R, that is `filterByExpr`, `calcNormFactors`, and then `voom`, or
    `voomWithDreamWeights` if the formula has random terms. Samples that lack a variable of the formula are
    dropped and listed.

    Args:
        data: Counts: a DataFrame either way round, an AnnData, what `files.read_data` returns, a `Cube`, or
            a `DGEList` of `cytepool.compat`.
        formula: As in R, such as "~ group + age + (1|donor)".

    Returns:
        `log_cpm`, `weights` and `libraries`, in a result that `limma`, `dream` and `variance_partitioning`
        take.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=200)
    >>> voom(study.counts, "~ group", samples=study.samples).weights.shape
    (200, 24)
    """
    return for_each_study(WeightedExpression, "voom", _steps, data, formula, options)


def _steps(data: Dataset, formula: Formula, options: VoomOptions) -> ModelFrame:
    """voom on one study."""
    data, formula, options = with_random_block(usable_samples(data, formula, options), formula, options)
    formula = weights_formula(formula, options)
    data, design, _ = design_for(data, formula)
    return ModelFrame(weighted_counts(data, formula, design, options), formula, design, options)


def weighted_counts(data: Dataset, formula: Formula, design: Design, options: VoomOptions) -> Dataset:
    """The pipeline's filter, normalisation and weights, for an analysis that tests nothing."""
    data, design = weights_design(data, formula, design, options)
    data = normalize_libraries(filter_features(data, design, options), design, options)
    return voom_weights(data, formula, design, options)
