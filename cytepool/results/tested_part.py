"""The tests of a bulk study or one cell type, with what the summary says of them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytepool import stats
from cytepool.arrays import Flags, Floats, Labels
from cytepool.messages import listing
from cytepool.results.parts import FittedPart
from cytepool.results.summaries import Line, count, tally, weight_range
from cytepool.stats.numerics.status import SHRUNKEN_ERROR
from cytepool.study import Dropped
from cytepool.study.cell_types.coverage import Coverage

_UNEVEN_WEIGHTS = (
    "The weights are too uneven for dream's Kenward-Roger adjustment, which ignores them. Its numbers are "
    'R\'s, but some p-values are far too small: use ddf="kenward-roger-weighted" (--ddf)'
)


@dataclass(frozen=True, eq=False, repr=False)
class TestedPart(FittedPart):
    """The tests of a bulk study, or of one cell type.

    Attributes:
        coverage: Which contrasts of the whole study's coefficients this part can test.
        contrasts: The user's contrasts, as weights on the whole study's coefficients.
        tests: The unmoderated tests of the design's coefficients, with their `fit`.
        prior: The empirical Bayes prior and posterior of the residual variances.
        min_residual_df: Mixed fits with fewer residual degrees of freedom are not moderated, as in dreamlet.
        correlation: The correlation within blocks, if there are blocks.
        sample_weights: The quality weights, if they were estimated at this step.
    """

    __test__ = False  # Not a test class, whatever pytest makes of its name.

    coverage: Coverage
    contrasts: Mapping[str, Floats]
    tests: stats.LinearTests | stats.FixedEffectTests
    prior: stats.VariancePrior
    min_residual_df: float
    correlation: float | None
    sample_weights: Floats | None = None

    @property
    def too_few_df(self) -> Flags:
        """The fitted features that `min_residual_df` keeps out of the moderated tests."""
        return self.fit.has_fit & (self.tests.fit.residual_df < self.min_residual_df)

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
        return f"residual df below {self.min_residual_df:g}"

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
        chosen = [name for name in ("trend", "robust") if self.options[name]]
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
        return f"linear models, correlation {self.correlation:.3f} within {self.options['block']}"
