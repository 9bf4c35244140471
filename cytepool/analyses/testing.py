"""Fit and test one study: limma's and dream's steps, and the part of a result that they make."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.analyses.cell_types.coverage import Coverage
from cytepool.analyses.dataset import Dataset
from cytepool.analyses.dropped import Dropped
from cytepool.analyses.model import block_codes, block_correlation, design_for, usable_samples
from cytepool.analyses.options import ModelOptions, TestOptions, VoomOptions
from cytepool.analyses.results import FittedPart
from cytepool.analyses.scales import checked_log_values
from cytepool.analyses.summaries import Line, count, tally, weight_range
from cytepool.analyses.supplied_weights import multiply_weights
from cytepool.analyses.weighting import counts_to_weights, weigh
from cytepool.arrays import Flags, Floats, Labels
from cytepool.errors import InputError
from cytepool.formula import Design, contrast_matrix
from cytepool.messages import listing
from cytepool.stats.numerics.status import SHRUNKEN_ERROR

_UNEVEN_WEIGHTS = (
    "The weights are too uneven for dream's Kenward-Roger adjustment, which ignores them. Its numbers are "
    'R\'s, but some p-values are far too small: use ddf="kenward-roger-weighted" (--ddf)'
)


@dataclass(frozen=True, eq=False, repr=False)
class TestedPart(FittedPart):
    """The tests of a bulk study, or of one cell type.

    Attributes:
        options: The options of the tests.
        coverage: Which contrasts of the whole study's coefficients this part can test.
        contrasts: The user's contrasts, as weights on the whole study's coefficients.
        tests: The unmoderated tests of the design's coefficients, with their `fit`.
        prior: The empirical Bayes prior and posterior of the residual variances.
        correlation: The correlation within blocks, if there are blocks.
        sample_weights: The quality weights, if they were estimated at this step.
    """

    __test__ = False  # Not a test class, whatever pytest makes of its name.

    options: TestOptions
    coverage: Coverage
    contrasts: Mapping[str, Floats]
    tests: stats.LinearTests | stats.FixedEffectTests
    prior: stats.VariancePrior
    correlation: float | None
    sample_weights: Floats | None

    @property
    def too_few_df(self) -> Flags:
        """The fitted features that `min_residual_df` keeps out of the moderated tests."""
        return self.fit.has_fit & (self.tests.fit.residual_df < self.options.min_residual_df)

    @property
    def status(self) -> Labels:
        """What became of each feature's fit, and of the tests of its coefficients."""
        return self.status_of(self.tests)

    def status_of(self, tests: stats.LinearTests | stats.FixedEffectTests) -> Labels:
        """The status of some tests of these fits or, if only that is missing, of their moderation."""
        status = self.data.qualified(tests.status)
        return np.where(self.too_few_df, self._df_rule, status) if self.too_few_df.any() else status

    @property
    def _df_rule(self) -> str:
        return f"residual df below {self.options.min_residual_df:g}"

    def lines(self) -> Iterator[Line]:
        yield from super().lines()
        yield "Coefficients", listing(self.coverage.whole.coefficient_names, 20)
        if named := [name for name in self.contrasts if name not in self.coverage.whole.coefficient_names]:
            yield "Contrasts", listing(named, 20)
        if self.sample_weights is not None:
            yield "Weights", weight_range(self.sample_weights)
        yield "Fit", self._method()
        yield "Status", tally(self.status)
        if isinstance(self.tests, stats.FixedEffectTests):
            yield "Df method", tally(self.tests.ddf[self.fit.has_fit])
            if (self.status == SHRUNKEN_ERROR).any():
                yield "Hint", _UNEVEN_WEIGHTS
        chosen = [name for name in ("trend", "robust") if getattr(self.options, name)]
        yield "Moderation", ", ".join([f"prior df {np.nanmax(self.prior.prior_df):.3g}", *chosen])

    def all_dropped(self) -> Iterator[Dropped]:
        yield from super().all_dropped()
        if self.too_few_df.any():
            yield Dropped("feature", self.data.features[self.too_few_df], self._df_rule, self.data.cell_type)
        reasons = dict(self.coverage.withheld)
        if self.contrasts:
            _, why = self.coverage.restrict(np.array(list(self.contrasts.values())))
            reasons |= {name: reason for name, reason in zip(self.contrasts, why, strict=True) if reason}
        for name, reason in reasons.items():
            yield Dropped("test", [name], reason, self.data.cell_type)

    def resolved(self) -> dict[str, Any]:
        methods: Any = (
            self.tests.ddf[self.fit.has_fit] if isinstance(self.tests, stats.FixedEffectTests) else []
        )
        return super().resolved() | {
            "contrasts": {name: weights.tolist() for name, weights in self.contrasts.items()},
            "coefficients": self.coverage.whole.coefficient_names,
            "correlation": self.correlation,
            "df_methods": dict(Counter(methods)),
            "prior_estimator": self.prior.prior_estimator,
        }

    def _method(self) -> str:
        if isinstance(self.fit, stats.MixedModelFit):
            zero = count(int(self.fit.boundary.sum()), "feature")
            return f"mixed models by REML; {zero} with a variance on the boundary"
        if self.correlation is None:
            return "linear models"
        return f"linear models, correlation {self.correlation:.3f} within {self.model.block}"


def counts_to_tests(
    data: Dataset, model: ModelOptions, voom: VoomOptions, options: TestOptions
) -> TestedPart:
    """voom, then the tests. The model and the contrasts are checked before anything is fitted."""
    data = usable_samples(data, model, voom.formula)
    data, design, coverage = design_for(data, model.formula)
    contrasts = named_contrasts(coverage.whole, options.contrasts)
    return _fit_and_test(weigh(data, design, model, voom), design, coverage, contrasts, model, options)


def values_to_tests(data: Dataset, model: ModelOptions, options: TestOptions) -> TestedPart:
    """The tests of log expression, or of voom's result, whose blocks carry over. A cube holds counts."""
    if data.is_pseudobulk_counts:
        return values_to_tests(_weighted(data, model), replace(model, weights=None), options)
    if data.weighting is not None and model.block is None and not model.formula.has_random_terms:
        earlier = data.weighting.model
        correlation = earlier.correlation if model.correlation is None else model.correlation
        model = replace(model, block=earlier.block, correlation=correlation)
    data = usable_samples(checked_log_values(data, check_scale=model.check_scale), model)
    data, design, coverage = design_for(data, model.formula)
    contrasts = named_contrasts(coverage.whole, options.contrasts)
    if options.quantile_normalize:
        data = replace(data, values=stats.quantile_normalize(data.values, n_threads=model.n_threads))
        data = data.with_note("The values are quantile normalised")
    return _fit_and_test(data, design, coverage, contrasts, model, options)


def _weighted(data: Dataset, model: ModelOptions) -> Dataset:
    return counts_to_weights(data, model, VoomOptions()).data


def named_contrasts(design: Design, contrasts: Any) -> dict[str, Floats]:
    """Contrasts in any form, as weights by name."""
    if contrasts is None or (isinstance(contrasts, Mapping | list | tuple) and not contrasts):
        return {}
    return dict(zip(*contrast_matrix(design, contrasts), strict=True))


def _fit_and_test(
    data: Dataset,
    design: Design,
    coverage: Coverage,
    contrasts: Mapping[str, Floats],
    model: ModelOptions,
    options: TestOptions,
) -> TestedPart:
    block = block_codes(data, model, model.formula)
    sample_weights = correlation = None
    if options.quality_weights:
        sample_weights = stats.array_weights(
            data.values, design.fixed_only(), data.weights, n_threads=model.n_threads
        )
        data = replace(data, weights=multiply_weights(data.weights, sample_weights))
    tests: stats.LinearTests | stats.FixedEffectTests
    if design.random_terms:
        fit = stats.fit_mixed_model(
            data.values, design, data.weights, n_threads=model.n_threads, start=_start(data, design)
        )
        tests = stats.fixed_effect_tests(fit, None, options.ddf, n_threads=model.n_threads)
    else:
        if block is not None:
            correlation, data = block_correlation(data, design, block, model)
        linear = stats.fit_linear_model(
            data.values, design, data.weights, block=block, correlation=correlation, n_threads=model.n_threads
        )
        tests = stats.linear_tests(linear, None, exact=options.exact_contrasts)
    if not tests.fit.has_fit.any():
        raise InputError(f"No feature could be fitted: {tally(tests.fit.status)}")
    prior = stats.variance_prior(
        tests.fit,
        trend=options.trend,
        robust=options.robust,
        prior_estimator=options.prior_estimator,
        min_residual_df=options.min_residual_df,
    )
    return TestedPart(
        data,
        design,
        model,
        tests.fit,
        options,
        coverage,
        contrasts,
        tests,
        prior,
        correlation,
        sample_weights,
    )


def _start(data: Dataset, design: Design) -> stats.MixedModelEstimates | None:
    """voom's maximum likelihood fit, if it has these samples and random terms."""
    if data.weighting is None:
        return None
    earlier, later = (
        [(t.name, t.matrix.shape) for t in each.random_terms] for each in (data.weighting.design, design)
    )
    return data.weighting.result.fit if earlier == later else None
