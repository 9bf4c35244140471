"""The options of each step, as the public functions resolve them and results keep them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from cytepool.formula import Formula
from cytepool.stats.counts.normalization import NORMALIZATION_METHODS
from cytepool.stats.mixed_models import DF_METHODS
from cytepool.stats.numerics.validation import choice, switch
from cytepool.stats.weights.precision_weights import Span
from cytepool.threads import thread_count


@dataclass(frozen=True, eq=False)
class ModelOptions:
    """What every analysis is told.

    Attributes:
        formula: The model.
        reference: The reference level of some columns.
        weights: The weights that the user gave, in the form given.
        block: The column whose levels share one correlation.
        correlation: That correlation, if it is not to be estimated.
        check_scale: Whether to refuse values that look as if they are on the wrong scale.
        n_threads: The most threads to use.
    """

    formula: Formula
    reference: Mapping[str, Any] | None = None
    weights: Any = None
    block: str | None = None
    correlation: float | None = None
    check_scale: bool = True
    n_threads: int | None = None

    def __post_init__(self) -> None:
        _require_switches(self)
        thread_count(self.n_threads)


@dataclass(frozen=True, eq=False)
class VoomOptions:
    """The options of `cytepool.voom`. `formula` is the weights' own model, if they have one."""

    filter_features: bool = True
    normalization: str = "TMM"
    span: Span = None
    quality_weights: bool = False
    quantile_normalize: bool = False
    formula: Formula | None = None

    def __post_init__(self) -> None:
        _require_switches(self)
        object.__setattr__(
            self, "normalization", choice(self.normalization, "normalization", NORMALIZATION_METHODS)
        )


@dataclass(frozen=True, eq=False)
class TestOptions:
    """The options of `cytepool.limma` and `cytepool.dream`.

    Mixed fits with fewer residual degrees of freedom than `min_residual_df` are left out before
    moderation, as dreamlet leaves them out.
    """

    __test__ = False  # Not a test class, whatever pytest makes of its name.

    contrasts: Any = None
    exact_contrasts: bool = True
    ddf: str = "adaptive"
    trend: bool = False
    robust: bool = False
    prior_estimator: str | None = None
    quality_weights: bool = False
    quantile_normalize: bool = False
    min_residual_df: float = 0

    def __post_init__(self) -> None:
        _require_switches(self)
        choice(self.ddf, "ddf", DF_METHODS)


def _require_switches(options: Any) -> None:
    for field in fields(options):
        if field.type is bool:
            switch(getattr(options, field.name), field.name)
