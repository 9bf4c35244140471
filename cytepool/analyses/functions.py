"""voom, limma and dream on labelled data, named after what an R user would have called."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from cytepool.analyses.differential import DifferentialExpression
from cytepool.analyses.options import ModelOptions, Span, TestOptions, VoomOptions
from cytepool.analyses.running import run
from cytepool.analyses.testing import counts_to_tests, values_to_tests
from cytepool.analyses.weighting import WeightedExpression, counts_to_weights
from cytepool.errors import DesignError
from cytepool.formula import Formula, parse_formula


def voom(
    data: Any,
    formula: str | Formula,
    *,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    reference: Mapping[str, Any] | None = None,
    filter_features: bool = True,
    normalization: str = "TMM",
    span: Span = None,
    weights: Any = None,
    quality_weights: bool = False,
    quantile_normalize: bool = False,
    block: str | None = None,
    correlation: float | None = None,
    check_scale: bool = True,
    n_threads: int | None = None,
    client: Any = None,
) -> WeightedExpression:
    """From counts to log2 counts per million with precision weights (Law et al. 2014).

    This is `filterByExpr`, `calcNormFactors`, and then `voom`, or `voomWithDreamWeights` if the formula
    has random terms. Samples that lack a variable of the formula are dropped and listed.

    Args:
        data: A DataFrame either way round, an AnnData, what `files.read_data` returns, or a `Cube`.
        formula: As in R, such as "~ group + age + (1|donor)".
        samples: The sample table, indexed by sample. It is matched to the data by name.
        layer: The layer of an AnnData to use in place of `X`.
        reference: The reference level of some columns, such as {"group": "healthy"}.
        filter_features: Whether to drop features with too few counts, and then recount the libraries.
        normalization: "TMM", "TMMwsp", "RLE", "upperquartile" or "none". Factors that come with the
            data, as in a DGEList, take the place of TMM's.
        span: The share of the features behind each point of the trend. None chooses it from their
            number, 0.5 is variancePartition's, and "auto" is dreamlet's search.
        weights: Prior weights, which multiply voom's: a column's name, a Series, a table or an array.
        quality_weights: Whether to estimate a weight for each sample, as `voomWithQualityWeights` does.
        quantile_normalize: Whether to give every sample the same distribution of log counts.
        block: A column whose levels share one correlation. voom then runs twice, with
            `duplicateCorrelation` between the passes, and `limma` uses the same blocks.
        correlation: That correlation, if it is known.
        check_scale: Whether to refuse values that look as if they are on the wrong scale.
        n_threads: The most threads to use. By default, one for each core.
        client: A Dask client that shares out a cube's cell types.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=200)
    >>> voom(study.counts, "~ group", samples=study.samples).weights.shape
    (200, 24)
    """
    model = ModelOptions(
        parse_formula(formula), reference, weights, block, correlation, check_scale, n_threads
    )
    options = VoomOptions(filter_features, normalization, span, quality_weights, quantile_normalize)
    analyse = partial(counts_to_weights, model=model, options=options)
    return WeightedExpression(*run(data, analyse, samples=samples, layer=layer, client=client))


def dream(
    data: Any,
    formula: str | Formula,
    *,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    reference: Mapping[str, Any] | None = None,
    contrasts: Any = None,
    exact_contrasts: bool = True,
    ddf: str = "adaptive",
    trend: bool = False,
    robust: bool = False,
    prior_estimator: str | None = None,
    weights: Any = None,
    quality_weights: bool = False,
    quantile_normalize: bool = False,
    block: str | None = None,
    correlation: float | None = None,
    check_scale: bool = True,
    n_threads: int | None = None,
    client: Any = None,
) -> DifferentialExpression:
    """A mixed model of each feature's log expression, with moderated tests (Hoffman and Roussos 2021).

    This is `dream` and then `eBayes`. Without random terms it is `limma`. A missing value is left out of
    its feature's fit. The options not listed here are as for `voom`.

    Args:
        data: Log expression, in any form that `voom` takes, or the result of `voom`. A cube holds
            counts, so it first goes through `voom`.
        contrasts: Names for expressions over the coefficients: {"late": "(timeT2 + timeT3)/2 - timeT1"}.
            A list of expressions, a table or a matrix will also do.
        exact_contrasts: False gives the approximate standard errors of limma's `contrasts.fit`, for
            models without random terms.
        ddf: "adaptive" (Kenward-Roger below 20 samples, Satterthwaite from 20), "satterthwaite",
            "kenward-roger" or "kenward-roger-weighted".
        trend: Whether the prior variance follows average expression.
        robust: Whether features with outlying variances are moderated less.
        prior_estimator: "moments" or "likelihood". By default limma's rule chooses.
        weights: Precision weights. A weight for each sample multiplies any that the data has, such as
            voom's. A weight for each value replaces them, as in R.
        quality_weights: Whether to estimate a weight for each sample, as `arrayWeights` does. It sees
            the fixed effects only.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, study.formula, samples=study.samples)
    >>> dream(weighted, study.formula).top_table("grouptreated").df_method.iloc[0]
    'satterthwaite'
    """
    model = ModelOptions(
        parse_formula(formula), reference, weights, block, correlation, check_scale, n_threads
    )
    options = TestOptions(
        contrasts, exact_contrasts, ddf, trend, robust, prior_estimator, quality_weights, quantile_normalize
    )
    analyse = partial(values_to_tests, model=model, options=options)
    return DifferentialExpression(*run(data, analyse, samples=samples, layer=layer, client=client))


def dream_voom(
    data: Any,
    formula: str | Formula,
    *,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    reference: Mapping[str, Any] | None = None,
    filter_features: bool = True,
    normalization: str = "TMM",
    span: Span = None,
    voom_formula: str | Formula | None = None,
    contrasts: Any = None,
    exact_contrasts: bool = True,
    ddf: str = "adaptive",
    trend: bool = False,
    robust: bool = False,
    prior_estimator: str | None = None,
    weights: Any = None,
    quality_weights: bool = False,
    quantile_normalize: bool = False,
    block: str | None = None,
    correlation: float | None = None,
    check_scale: bool = True,
    n_threads: int | None = None,
    client: Any = None,
) -> DifferentialExpression:
    """From counts to tests: `voom` and then `dream`, with the options of both.

    `voom_formula` gives the filter and the weights a model of their own.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("paired", n_features=200)
    >>> result = dream_voom(study.counts, "~ group + (1|donor)", samples=study.samples)
    >>> list(result.top_table("grouptreated"))[:7]
    ['logFC', 'AveExpr', 't', 'P.Value', 'adj.P.Val', 'B', 'z.std']
    """
    model = ModelOptions(
        parse_formula(formula), reference, weights, block, correlation, check_scale, n_threads
    )
    second = None if voom_formula is None else parse_formula(voom_formula)
    weighting = VoomOptions(filter_features, normalization, span, quality_weights, quantile_normalize, second)
    options = TestOptions(contrasts, exact_contrasts, ddf, trend, robust, prior_estimator)
    analyse = partial(counts_to_tests, model=model, voom=weighting, options=options)
    return DifferentialExpression(*run(data, analyse, samples=samples, layer=layer, client=client))


def limma(
    data: Any,
    formula: str | Formula,
    *,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    reference: Mapping[str, Any] | None = None,
    contrasts: Any = None,
    exact_contrasts: bool = True,
    ddf: str = "adaptive",
    trend: bool = False,
    robust: bool = False,
    prior_estimator: str | None = None,
    weights: Any = None,
    quality_weights: bool = False,
    quantile_normalize: bool = False,
    block: str | None = None,
    correlation: float | None = None,
    check_scale: bool = True,
    n_threads: int | None = None,
    client: Any = None,
) -> DifferentialExpression:
    """A linear model of each feature's log expression: `lmFit`, `contrasts.fit` and `eBayes` (Smyth 2004).

    The options are those of `dream`, but it takes no random terms, so `ddf` has no effect. For repeated
    measures, `block` names the column for `duplicateCorrelation`.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=200)
    >>> weighted = voom(study.counts, "~ 0 + group", samples=study.samples)
    >>> result = limma(weighted, "~ 0 + group", contrasts={"effect": "grouptreated - groupcontrol"})
    >>> len(result.top_table("effect"))
    200
    """
    formula = _fixed(formula, "limma", "dream")
    return dream(**locals())


def limma_voom(
    data: Any,
    formula: str | Formula,
    *,
    samples: pd.DataFrame | None = None,
    layer: str | None = None,
    reference: Mapping[str, Any] | None = None,
    filter_features: bool = True,
    normalization: str = "TMM",
    span: Span = None,
    voom_formula: str | Formula | None = None,
    contrasts: Any = None,
    exact_contrasts: bool = True,
    ddf: str = "adaptive",
    trend: bool = False,
    robust: bool = False,
    prior_estimator: str | None = None,
    weights: Any = None,
    quality_weights: bool = False,
    quantile_normalize: bool = False,
    block: str | None = None,
    correlation: float | None = None,
    check_scale: bool = True,
    n_threads: int | None = None,
    client: Any = None,
) -> DifferentialExpression:
    """From counts to tests: `voom` and then `limma`. The options are as for `dream_voom`.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=200)
    >>> result = limma_voom(study.counts, "~ group", samples=study.samples, block="donor")
    >>> 0 < result.part.correlation < 1
    True
    """
    formula = _fixed(formula, "limma_voom", "dream_voom")
    return dream_voom(**locals())


def _fixed(formula: str | Formula, function: str, alternative: str) -> Formula:
    formula = parse_formula(formula)
    if formula.has_random_terms:
        raise DesignError(
            f"{function} fits no random terms, but the formula has {formula.random[0]}. Use {alternative}, "
            f"or the formula '{formula.fixed_only()}' with the column {formula.random[0].group} as block"
        )
    return formula
