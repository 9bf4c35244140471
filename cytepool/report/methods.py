"""A paragraph for a paper, made from what a result records of itself."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.errors import joined
from cytepool.options import DreamletOptions, ThresholdOptions, VoomOptions
from cytepool.report.references import REFERENCES
from cytepool.results import (
    ComparedFits,
    DifferentialExpression,
    ModelFrame,
    ModeratedFit,
    PartitionFit,
    Result,
)
from cytepool.results.calls import Coef, Threshold
from cytepool.results.chosen_tests import chosen_tests, main_tests, why_untested
from cytepool.results.differential_expression import MOST_DESCRIBED
from cytepool.results.display import change_of
from cytepool.results.moderated_fit import correction_notes
from cytepool.results.summaries import centering_sentences, count
from cytepool.stats.counts.filtering import LEAST_POOLED_COUNT, LEAST_POOLED_RATE
from cytepool.stats.numerics.constants import CONTRAST_TREND_FEATURES
from cytepool.study.libraries import centers_factors, keeps_low_counts, thresholds

_NORMALIZATIONS = {
    "TMM": "Libraries were scaled by the trimmed mean of M-values (Robinson and Oshlack 2010).",
    "TMMwsp": "Libraries were scaled by TMM (Robinson and Oshlack 2010) with singleton pairing.",
    "RLE": "Libraries were scaled by relative log expression (Anders and Huber 2010).",
    "upperquartile": "Libraries were scaled by their upper quartiles (Bullard et al. 2010).",
    "none": "Libraries were scaled by their sizes alone.",
    "given": "Libraries were scaled by factors that had been calculated beforehand.",
}
_DEGREES_OF_FREEDOM = {
    "satterthwaite": "Satterthwaite's method (Satterthwaite 1946)",
    "kenward-roger": "the Kenward-Roger method (Kenward and Roger 1997) in dream's unweighted form",
    "kenward-roger-weighted": "the Kenward-Roger method (Kenward and Roger 1997)",
}
_FALSE_DISCOVERIES = "to control the false discovery rate (Benjamini and Hochberg 1995)"
_ADJUSTMENTS = {
    "BH": _FALSE_DISCOVERIES,
    "fdr": _FALSE_DISCOVERIES,
    "BY": "to control the false discovery rate under any dependence (Benjamini and Yekutieli 2001)",
    "holm": "to control the family-wise error rate (Holm 1979)",
    "bonferroni": "by Bonferroni's method",
}


def methods_text(result: Result[Any], tests: Mapping[str, Coef], options: ThresholdOptions) -> str:
    """The paragraph, an empty line, and a line for each work that it cites."""
    paragraph = " ".join(_sentences(result, tests, options))
    cited = sorted(work for name, work in REFERENCES.items() if name in paragraph)
    return "\n".join([paragraph, "", *cited]).strip()


def _sentences(result: Result[Any], tests: Mapping[str, Coef], options: ThresholdOptions) -> Iterator[str]:
    parts = list(result.parts.values())
    yield _data(result)
    yield from _shared(result, lambda part: _filter(result, part))
    yield from _shared(result, _scaling)
    if voom := [part.data.weighting for part in parts if part.data.weighting is not None]:
        spans = _range((each.result.span for each in voom), ".2g")
        yield (
            "Counts became log2 counts per million with precision weights by voom (Law et al. 2014), "
            f"with a span of {spans}."
        )
    yield from _shared(result, lambda part: _weights(result, part))
    if isinstance(parts[0], ModeratedFit | PartitionFit):
        yield from _shared(result, _model)
    if isinstance(parts[0], ComparedFits):
        yield from _shared(result, _comparison)
    if isinstance(result, DifferentialExpression):
        yield from _comparisons(result, tests)
        yield from _degrees_of_freedom(result)
        yield from _shared(result, lambda part: _tests(part, main_tests(result, tests), options))
        noun = _noun(parts[0])
        scope = f"all {noun}s and cell types" if len(parts) > 1 else f"the {noun}s"
        adjusted = _ADJUSTMENTS.get(options["adjust"])
        yield (
            f"Each test's p-values were adjusted over {scope} {adjusted}."
            if adjusted
            else "P-values were not adjusted."
        )
        rule = Threshold.of(options).in_words(change_of(parts[0].data))
        yield f"A {noun} was called significant if it had {rule}."
    versions = dict(result.versions)
    release = f"cytepool {versions.pop('cytepool')}" + (
        " with like_r=True" if result.options.get("like_r") else ""
    )
    libraries = ", ".join(f"{name} {number}" for name, number in versions.items())
    yield f"The analysis ran in {release} ({libraries})."


def _noun(part: ModelFrame) -> str:
    """The paragraph goes into a paper, so it does not say "gene" of what may be proteins or taxa."""
    return part.data.noun if part.data.are_cell_ratios else "feature"


def _shared(result: Result[Any], sentences: Callable[[Any], Iterable[str]]) -> Iterator[str]:
    """Each sentence once. One that holds for some cell types alone names them."""
    owners = defaultdict(list)
    for name, part in result.parts.items():
        for sentence in sentences(part):
            owners[sentence].append(str(name))
    for sentence, names in owners.items():
        if len(names) == len(result.parts):
            yield sentence
        else:
            yield f"In {_some(result, names)}, {sentence[0].lower()}{sentence[1:]}"


def _some(result: Result[Any], names: list[str]) -> str:
    """Some of the cell types, by their names or, if that is far shorter, by those of the others."""
    others = [name for name in result.cell_types if name not in names]
    return f"all cell types but {joined(others)}" if len(names) > len(others) + 2 else joined(names)


def _comparisons(result: DifferentialExpression, tests: Mapping[str, Coef]) -> Iterator[str]:
    tests = main_tests(result, tests)
    for coef in list(tests.values())[:MOST_DESCRIBED]:
        text = str(result.describe(coef))
        if text.startswith(("The ", "An ", "Any ", "Part ", "Minus ")):  # A level's name keeps its case.
            text = text[0].lower() + text[1:]
        yield f"We tested {text}"
        unable = defaultdict(list)
        for cell_type, reason in why_untested(result, coef).items():
            unable[reason].append(str(cell_type))
        for reason, names in unable.items():
            yield f"That test could not be made in {_some(result, names)}, where {reason}."
    if len(tests) > MOST_DESCRIBED:
        yield f"We made {count(len(tests) - MOST_DESCRIBED, 'further test')}."


def _data(result: Result[Any]) -> str:
    datasets = [part.data for part in result.parts.values()]
    n_samples, n_features = (_range(each.values.shape[axis] for each in datasets) for axis in (0, 1))
    sizes = f"{n_features} features in {n_samples} samples"
    if datasets[0].are_cell_ratios:
        return (
            f"We analysed the proportions of {n_features} cell types in {n_samples} samples, as centred "
            "natural log-ratios with the precision weights of crumblr (Hoffman and Roussos 2025)."
        )
    if not result.cell_types:
        return f"We analysed {sizes}."
    text = f"We analysed pseudobulk counts of {count(len(datasets), 'cell type')}, each on its own ({sizes})"
    if result.analysis != "dreamlet":
        return f"{text}."
    return (
        f"{text}, as in dreamlet (Hoffman et al. 2026). A sample needed "
        f"{result.options['min_cells']:g} cells of a type, and a cell type "
        f"{result.options['min_samples']:g} such samples."
    )


def _filter(result: Result[Any], part: ModelFrame) -> Iterator[str]:
    is_dreamlet = result.analysis == "dreamlet"
    options: Any = result.options if is_dreamlet else part.data.weighting and part.data.weighting.options
    if is_dreamlet or (options and options["filter_features"]):
        limits = thresholds(options, DreamletOptions if is_dreamlet else VoomOptions)
        stated = ", ".join(f"{name.replace('_', '.')} {value:g}" for name, value in limits.items())
        text = f"The features analysed had passed the rule of filterByExpr (Chen et al. 2016; {stated})"
        if not is_dreamlet:
            yield f"{text} for the design."
        else:
            also = ", or that rule for the design at no less than its default thresholds"
            yield f"{text} with all samples as one group{also if options['design_filter'] else ''}."
        if keeps_low_counts(options):
            yield (
                f"A feature was also kept if, over all samples, it had {1e6 * LEAST_POOLED_RATE:g} or more "
                f"counts per million, which amounted to at least {LEAST_POOLED_COUNT:g} counts in a library "
                "of median size."
            )


def _scaling(part: ModelFrame) -> Iterator[str]:
    voom = part.data.weighting
    if voom is not None:
        yield _NORMALIZATIONS[voom.normalization]
        if centers_factors(voom.normalization, voom.options):
            yield "The scale factors came from the features with the most counts."
    yield from centering_sentences(part.data)
    if voom is not None and voom.has_offsets:
        yield "Each count was also scaled by an offset for its feature and sample."
    if part.options.get("quantile_normalize") or (voom and voom.options["quantile_normalize"]):
        yield "Log expression was quantile normalised (Bolstad et al. 2003)."


def _weights(result: Result[Any], part: ModelFrame) -> Iterator[str]:
    voom = part.data.weighting
    given: Any = result.options.get("weights")
    if voom is not None:
        if voom.result.depth_shift:
            yield "The libraries were very uneven, so voom's trend was shifted towards harmonic mean counts."
        if voom.design.formula != part.design.formula or not isinstance(part, ModeratedFit | PartitionFit):
            yield f"The model behind the weights was {voom.design.formula}."
        if voom.correlation is not None:
            yield f"The weights allowed for a correlation within {voom.options['block']}."
        if voom.result.sample_weights is not None:
            yield "The weights were combined with sample quality weights (Liu et al. 2015)."
        if np.ndim(given) == 2 and voom.options["weights"] is None:
            yield "Weights that we supplied replaced those of voom."
            return
        given = voom.options["weights"] if given is None else given
    if getattr(part, "sample_weights", None) is not None:
        yield "Samples were weighted by their estimated quality (Ritchie et al. 2006)."
    if isinstance(given, str):
        yield f"Samples were weighted by {given}."
    elif given is not None:
        yield "Precision weights that we supplied were applied."
    elif voom is None and getattr(part.data.weights, "ndim", 0) == 2 and not part.data.are_cell_ratios:
        yield "The precision weights that came with the data were applied."


def _model(part: ModeratedFit | PartitionFit) -> Iterator[str]:
    formula, is_tested = part.design.formula, isinstance(part, ModeratedFit)
    if isinstance(part.fit, stats.MixedModelEstimates):
        method = "restricted maximum likelihood" if part.fit.method == "reml" else "maximum likelihood"
        dream = ", as in dream (Hoffman and Roussos 2021)" if is_tested else ""
        yield f"Each {_noun(part)} was fitted by {method} with the linear mixed model {formula}{dream}."
    else:
        limma = ", as in limma (Smyth 2004)" if is_tested else ""
        yield f"Each {_noun(part)} was fitted with the linear model {formula}{limma}."
    if not isinstance(part, ModeratedFit):
        yield "Its variance was divided among the terms as in variancePartition (Hoffman and Schadt 2016)."
    elif part.correlation is not None and not part.design.random_terms:
        source = (
            f"estimated from all {_noun(part)}s" if part.options["correlation"] is None else "that we set"
        )
        value = f" of {part.correlation:.2f}" if part.data.cell_type is None else ""
        block = part.options["block"]
        yield f"Samples of one {block} shared a correlation{value} {source} (Smyth et al. 2005)."


def _comparison(part: ComparedFits) -> Iterator[str]:
    yield (
        f"Each {_noun(part)} was fitted by maximum likelihood with the models {part.design.formula} and "
        f"{part.alternative.formula}, which were compared by the Bayesian information criterion."
    )


def _degrees_of_freedom(result: DifferentialExpression) -> Iterator[str]:
    used: Counter[str] = Counter()
    for part in result.parts.values():
        if isinstance(part.first_tests, stats.FixedEffectTests):
            used.update(part.first_tests.ddf[part.fit.has_fit].tolist())
    methods = [
        _DEGREES_OF_FREEDOM[name] + f" for {count(number, 'fit')}" * (len(used) > 1)
        for name, number in used.most_common()
    ]
    if methods:
        yield f"The mixed models' degrees of freedom came from {joined(methods)}."


def _tests(part: ModeratedFit, tests: Mapping[str, Coef], options: ThresholdOptions) -> Iterator[str]:
    if isinstance(part.first_tests, stats.LinearTests) and not part.first_tests.exact:
        yield "Contrasts had the approximate standard errors of limma's contrasts.fit."
    if options["moderated"]:
        text = f"Residual variances were moderated across {_noun(part)}s by empirical Bayes (Smyth 2004)"
        if not isinstance(part.prior, stats.VariancePrior):
            text = (
                f"The variance of each contrast was moderated across {_noun(part)}s, by cytepool's extension "
                "of empirical Bayes (Smyth 2004)"
            )
        extras = ["a trend in average expression"] * _has_trend(part.prior)
        extras += ["a robust prior (Phipson et al. 2016)"] * part.options["robust"]
        apart = "a separate prior for each stratum of abundance"
        extras += [apart] * part.options["low_count_moderation"]
        yield f"{text}, with {joined(extras)}." if extras else f"{text}."
        if part.sandwich is not None and part.sandwich.groups:
            yield (
                "The variance of each test was checked against a cluster-robust one "
                "(Bell and McCaffrey 2002). "
                f"If all {_noun(part)}s together showed that the model's variance was too small, the "
                "cluster-robust one was moderated and used instead."
            )
            named = (chosen_tests(part, coef).items() for coef in tests.values())
            yield from correction_notes(part, dict(chain.from_iterable(named)))
    else:
        yield "The tests were not moderated."
    if part.min_residual_df and options["moderated"]:
        yield f"Fits whose residual degrees of freedom were below {part.min_residual_df:g} were not tested."
    if part.data.weighting is not None and not part.options["test_zero_counts"]:
        yield "A feature without counts in the samples compared was not tested."
    if options["treat_lfc"] is not None:
        size = options["treat_lfc"]
        yield f"Tests were of a log fold change beyond {size:g} in size (McCarthy and Smyth 2009)."


def _has_trend(prior: stats.Prior) -> bool:
    too_few = isinstance(prior, stats.ContrastPrior) and prior.included.sum() < CONTRAST_TREND_FEATURES
    return prior.covariate is not None and not too_few


def _range(values: Iterable[float], form: str = ",") -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(format(value, form) for value in (ordered[0], ordered[-1])))
