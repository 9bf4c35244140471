"""Whether a mixed model is within `cytepool.limits`, known before any feature is fitted."""

from cytepool import limits
from cytepool.errors import LimitError
from cytepool.formula import Design
from cytepool.stats.mixed_models.structure import structure_of


def kenward_roger_is_within_limit(design: Design) -> bool:
    """Whether either form of Kenward and Roger's method can test a mixed model of this size.

    The limit is on coefficients times variance parameters. Samples and features do not count.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbcc")}))
    >>> kenward_roger_is_within_limit(design)
    True
    """
    return (structure_of(design).n_components + 1) * design.matrix.shape[1] <= limits.KENWARD_ROGER_SIZE


def require_mixed_model_limits(design: Design, n_features: int, *, kenward_roger: bool = False) -> None:
    """Refuse at once what `fit_mixed_model`, or `fixed_effect_tests` after it, would refuse for its size.

    Args:
        design: With at least one random term.
        n_features: How many features are to be fitted.
        kenward_roger: Whether they are to be tested by either form of Kenward and Roger's method.

    Raises:
        ValueError: A `LimitError` that names the limit, or a `DesignError` if the design cannot be estimated.

    >>> import pandas as pd
    >>> design = Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": list("aabbcc")}))
    >>> require_mixed_model_limits(design, 20_000, kenward_roger=True)
    """
    n_parameters, p = structure_of(design).n_components + 1, design.matrix.shape[1]
    size = n_features * (n_parameters + 1) * p * p
    if size > limits.MIXED_COVARIANCE_NUMBERS:
        raise LimitError(
            f"The covariances of {p} coefficients for {n_features:,} features would take {size:,} numbers, "
            f"and the limit is {limits.MIXED_COVARIANCE_NUMBERS:,}. Make a factor with many levels a "
            "random term."
        )
    if kenward_roger and not kenward_roger_is_within_limit(design):
        raise LimitError(
            f"Kenward and Roger's method is limited to {limits.KENWARD_ROGER_SIZE:,} coefficients times "
            f"variance parameters, and this model has {p} times {n_parameters}. Use ddf='satterthwaite'."
        )
