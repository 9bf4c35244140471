"""The tests of a bulk study or one cell type, with what the summary says of them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats, Labels
from cytepool.errors import listing
from cytepool.formula import INTERCEPT
from cytepool.results.model_frames import ModelFit
from cytepool.results.sandwich_notes import correction_note, suggestion
from cytepool.results.summaries import Line, count, label_counts, weight_range
from cytepool.stats.numerics.status import SHRUNKEN_ERROR
from cytepool.study import Dropped
from cytepool.study.comparisons import samples_compared
from cytepool.study.coverage import Coverage

_NO_COUNTS = "no counts in the samples compared"
_HALVED = "unreliable: Kenward-Roger halved the SE"
_DREAMS_DF = ("adaptive", "kenward-roger")
_TESTS_DESCRIBED = 10
_PRIOR_OPTIONS = {"trend": "with a trend in expression", "robust": "robust to outliers"}
_PAST_SANDWICH = (
    "The crossed random terms are past the size limit of the cluster-robust (sandwich) variance, so the "
    "model's standard errors are not checked against it"
)
_UNEVEN_WEIGHTS = (
    "The weights are too uneven for dream's Kenward-Roger adjustment, which ignores them. Some of its "
    'p-values would be far too small: use ddf="kenward-roger-weighted" (--ddf)'
)


@dataclass(frozen=True, eq=False, repr=False)
class ModeratedFit(ModelFit):
    """The tests of a bulk study, or of one cell type.

    Attributes:
        coverage: Which contrasts of the whole study's coefficients this part can test.
        contrasts: The user's contrasts, as weights on the whole study's coefficients.
        first_tests: Unmoderated tests of one contrast or none, from which any others are made.
        prior: How the variances are moderated. Each contrast's prior is in `moderated(...).priors`.
        min_residual_df: Mixed fits with fewer residual degrees of freedom are not moderated, as in dreamlet.
        correlation: The correlation within any blocks. If they are a random term, its median over the genes.
        sample_weights: The quality weights, if they were estimated at this step.
    """

    coverage: Coverage
    contrasts: Mapping[str, Floats]
    first_tests: stats.LinearTests | stats.FixedEffectTests
    prior: stats.Prior
    min_residual_df: float
    correlation: float | None
    sample_weights: Floats | None = None

    @cached_property
    def tests(self) -> stats.LinearTests | stats.FixedEffectTests:
        """The unmoderated tests of all the design's coefficients, with their `fit`."""
        return self.first_tests.with_contrasts(None)

    @property
    def too_few_df(self) -> Flags:
        """The fitted features that `min_residual_df` keeps out of the moderated tests."""
        return self.fit.has_fit & (self.first_tests.fit.residual_df < self.min_residual_df)

    @property
    def status(self) -> Labels:
        """What became of each feature's fit, and of the tests of its coefficients."""
        return self.status_of(self.tests)

    def tests_of(self, contrasts: Floats) -> stats.LinearTests | stats.FixedEffectTests:
        """The unmoderated tests of contrasts of the design's coefficients, which are taken together.

        Unless `test_zero_counts`, a feature without counts in the samples that they compare is NaN: its log
        counts per million there follow the library sizes alone. Unless `test_unreliable`, a test that cannot
        be trusted keeps only its estimate.
        """
        tests = self.first_tests.with_contrasts(contrasts)
        empty = self._without_counts(contrasts)
        if not (untested := empty | self._halved(contrasts) | (self.too_few_df & self._withholds)).any():
            return tests
        rows = {"estimate": empty} | dict.fromkeys(("standard_error", "df", "t"), untested)
        blank: Any = {
            name: np.where(each[:, None], np.nan, getattr(tests, name)) for name, each in rows.items()
        }
        return replace(tests, **blank)

    @cached_property
    def sandwich(self) -> stats.Sandwich | None:
        """The check of the model's variances. None if it is off, or if blocks share one correlation."""
        if not self.options["sandwich"] or (self.correlation is not None and not self.design.random_terms):
            return None
        return stats.Sandwich(self.first_tests.fit, self.options["n_threads"], self.options["fixed_clusters"])

    def moderated(self, tests: stats.LinearTests | stats.FixedEffectTests) -> stats.ModeratedTests:
        """The moderated t-tests that the tables show, of some `tests_of`."""
        if self.sandwich is None:
            return stats.moderated_t_tests(tests, self.prior, n_threads=self.options["n_threads"])
        return self.sandwich.t_tests(tests, self.prior)

    def joint(self, tests: stats.LinearTests | stats.FixedEffectTests) -> stats.FTests:
        """The moderated F-test that the tables show, of some `tests_of`."""
        if self.sandwich is None:
            return stats.f_tests(tests, self.prior, n_threads=self.options["n_threads"])
        return self.sandwich.f_tests(tests, self.prior)

    @cached_property
    def corrections(self) -> tuple[str, ...]:
        """A note on each of the first contrasts, or else coefficients, that got the sandwich variance.

        Terms with few coefficients come first, so that those of fixed donors do not crowd the others out.
        """
        names, terms = self.coverage.whole.coefficient_names, self.coverage.whole.column_terms
        order = 1 + np.argsort(np.bincount(terms + 1)[terms[1:] + 1], kind="stable")
        differences = {names[k]: 1.0 * (np.arange(len(names)) == k) for k in order if INTERCEPT in names}
        return tuple(correction_notes(self, self.contrasts or differences))

    @property
    def _withholds(self) -> bool:
        return not self.options["test_unreliable"]

    def _halved(self, contrasts: Floats) -> Flags:
        """The tests that are withheld because dream's form of Kenward-Roger halved a standard error."""
        if not (self._withholds and self.design.random_terms and self.options["ddf"] in _DREAMS_DF):
            return np.zeros(len(self.data.features), dtype=bool)
        return np.asarray(self.first_tests.with_contrasts(contrasts).status == SHRUNKEN_ERROR)

    def _without_counts(self, contrasts: Floats) -> Flags:
        if self.options["test_zero_counts"] or self.data.detected is None:
            return np.zeros(len(self.data.features), dtype=bool)
        return self.fit.has_fit & self.data.undetected(samples_compared(self.design, contrasts))

    def status_of(self, tests: stats.LinearTests | stats.FixedEffectTests) -> Labels:
        """The status of some tests of these fits or, if only that is missing, of their moderation."""
        status = self.data.qualified(tests.status)
        for flags, label in (
            (self._halved(tests.contrasts), _HALVED),
            (self.too_few_df, self._df_rule),
            (self._without_counts(tests.contrasts), _NO_COUNTS),
        ):
            status = np.where(flags, label, status) if flags.any() else status
        return status

    @property
    def _df_rule(self) -> str:
        return f"residual df below {self.min_residual_df:g}"

    def lines(self) -> Iterator[Line]:
        yield from super().lines()
        yield "Coefficients", listing(self.coverage.whole.coefficient_names, 20)
        if named := [name for name in self.contrasts if name not in self.coverage.whole.coefficient_names]:
            yield "Contrasts", listing(named, 20)
        if self.sample_weights is not None:
            yield "Weights", weight_range(self.sample_weights)
        yield "Fit", self._method()
        yield "Status", label_counts(self.status)
        if isinstance(self.first_tests, stats.FixedEffectTests):
            yield "Df method", label_counts(self.first_tests.ddf[self.fit.has_fit])
            if (self.tests.status == SHRUNKEN_ERROR).any():
                yield "Hint", _UNEVEN_WEIGHTS
        yield "Test", self._test()
        yield from (("Corrected", note) for note in self.corrections)
        if self.sandwich is not None and not self.sandwich.groups:
            yield "Note", _PAST_SANDWICH
        if isinstance(self.prior, stats.VariancePrior):
            added = f"as many as {np.nanmax(self.prior.prior_df):.3g} degrees of freedom (the prior df)"
            yield "Moderation", f"the other {self.data.noun}s add {added}"
        if self.options["low_count_moderation"]:
            yield "Moderation", "many genes have low counts, so rare and abundant ones are moderated apart"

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
            self.first_tests.ddf[self.fit.has_fit]
            if isinstance(self.first_tests, stats.FixedEffectTests)
            else []
        )
        return super().resolved() | {
            "contrasts": {name: weights.tolist() for name, weights in self.contrasts.items()},
            "coefficients": self.coverage.whole.coefficient_names,
            "correlation": self.correlation,
            "df_methods": dict(Counter(methods)),
            "prior_estimator": self.prior.prior_estimator,
            "trend": self.options["trend"],
            "robust": self.options["robust"],
        }

    def _test(self) -> str:
        test = "limma's, which moderates the residual variance"
        if isinstance(self.first_tests, stats.FixedEffectTests):
            is_dreams = isinstance(self.prior, stats.VariancePrior)
            test = (
                "dream's, which moderates the residual variance"
                if is_dreams
                else "moderates each contrast's own variance"
            )
        checked = ["checked against the cluster-robust (sandwich) variance"] * bool(
            self.sandwich and self.sandwich.groups
        )
        return "; ".join(
            [test, *(words for name, words in _PRIOR_OPTIONS.items() if self.options[name]), *checked]
        )

    def _method(self) -> str:
        if isinstance(self.fit, stats.MixedModelFit):
            zero = count(int(self.fit.boundary.sum()), self.data.noun)
            has_slopes = any(term.matrix.shape[1] > 1 for term in self.design.random_terms)
            what = "a random term's variance estimated as zero" + ", or a perfect correlation" * has_slopes
            blocks = (
                ""
                if self.correlation is None
                else f"; median correlation {self.correlation:.3f} within blocks"
            )
            return f"mixed models by REML; {zero} with {what}{blocks}"
        if self.correlation is None:
            return "linear models"
        return f"linear models, correlation {self.correlation:.3f} within {self.options['block']}"


def correction_notes(part: ModeratedFit, contrasts: Mapping[str, Floats]) -> Iterator[str]:
    """A note on each of the first of these contrasts that got the sandwich variance."""
    if part.sandwich is None:
        return
    for name, contrast in islice(part.coverage.estimable(contrasts).items(), _TESTS_DESCRIBED):
        if found := part.sandwich.corrections(part.tests_of(contrast[None]), part.prior)[0]:
            advice = suggestion(part.design, part.data.samples, contrast, found.group)
            yield f"{correction_note(name, found)} {advice}"
