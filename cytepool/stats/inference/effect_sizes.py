"""How large an effect is: tests against a fold-change threshold, and confidence limits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cytepool.arrays import Floats, Frozen, read_only
from cytepool.stats.numerics.distributions import f_quantile, log_f_tail, signed_z, t_tail
from cytepool.stats.numerics.validation import number_between, real_array


@dataclass(frozen=True, eq=False)
class TreatTests(Frozen):
    """Tests against a fold-change threshold, in the shape of the estimates.

    `p_value` and `z` are computed when first read.

    Attributes:
        t: The distance from the threshold in standard errors, signed; 0 for an estimate within it.
        near: The estimate's size less the threshold, in standard errors.
        far: Its size plus the threshold, likewise.
        df: The degrees of freedom.
    """

    t: Floats
    near: Floats
    far: Floats
    df: Floats

    @cached_property
    def _tails(self) -> tuple[Floats, Floats]:
        return t_tail(self.near, self.df), t_tail(self.far, self.df)

    @cached_property
    def p_value(self) -> Floats:
        """The p-values of the hypothesis that the true size is at most the threshold."""
        return read_only(np.asarray(sum(self._tails)))

    @cached_property
    def z(self) -> Floats:
        """Normal statistics with the sign of `t` and these two-sided p-values; 0 where `t` is."""
        sides = zip((self.near, self.far), self._tails, strict=True)
        with np.errstate(invalid="ignore"):
            log_p = np.logaddexp(*(log_f_tail(each**2, 1, self.df, 2 * tail) for each, tail in sides))
        return read_only(np.asarray(signed_z(self.t, log_p - np.log(2))))

    def of_contrast(self, position: int) -> "TreatTests":
        """The tests of one column, whose p-values then cost nothing for the others.

        Args:
            position: The number of the column, from 0.

        Returns:
            Tests with one column.

        >>> treat_tests([[2.0, -3.0]], 0.5, 10, lfc=1).of_contrast(1).t
        array([[-4.]])
        """
        return TreatTests(*(each[:, position, None] for each in (self.t, self.near, self.far, self.df)))


def _t_test_arrays(estimate: ArrayLike, standard_error: ArrayLike, df: ArrayLike) -> list[Floats]:
    named = {"estimate": estimate, "standard_error": standard_error, "df": df}
    return list(np.broadcast_arrays(*(real_array(value, name) for name, value in named.items())))


def treat_tests(estimate: ArrayLike, standard_error: ArrayLike, df: ArrayLike, lfc: float) -> TreatTests:
    """Test whether contrasts exceed `lfc` in size: `treat` and `getTreat` (McCarthy and Smyth 2009).

    For R's results, pass the `estimate`, `standard_error` and `df_total` of moderated tests.

    Args:
        estimate: The estimates, in any shape.
        standard_error: Their standard errors.
        df: The degrees of freedom of those.
        lfc: The size of log2 fold change that is to be exceeded.

    Returns:
        The t-statistics, their p-values and the z-scores with the same p-values.

    >>> treat_tests([2.0, -0.2], 0.5, 10, lfc=1).t
    array([2., 0.])
    """
    lfc = number_between(lfc, "lfc", 0, np.inf, ends="[)")
    estimate, standard_error, df = _t_test_arrays(estimate, standard_error, df)
    near, far = (np.abs(estimate) - lfc) / standard_error, (np.abs(estimate) + lfc) / standard_error
    t = np.sign(estimate) * np.maximum(near, 0) + 0.0  # Adding zero turns -0 into 0.
    return TreatTests(t, near, far, df.copy("F"))


def confidence_limits(
    estimate: ArrayLike, standard_error: ArrayLike, df: ArrayLike, level: float = 0.95
) -> tuple[Floats, Floats]:
    """The lower and upper limits of t intervals, each on its own degrees of freedom: CI.L and CI.R.

    Args:
        estimate: The estimates, in any shape.
        standard_error: Their standard errors.
        df: The degrees of freedom of those.
        level: The chance that an interval holds the truth.

    Returns:
        The lower limits and the upper limits, each in the shape of the estimates.

    >>> [limit.round(2) for limit in confidence_limits([1.0], 0.5, 10)]
    [array([-0.11]), array([2.11])]
    """
    level = number_between(level, "level", 0, 1)
    estimate, standard_error, df = _t_test_arrays(estimate, standard_error, df)
    distinct, which = np.unique(df, return_inverse=True)
    margin = standard_error * np.sqrt(f_quantile(np.log1p(-level), 1, distinct))[which].reshape(df.shape)
    return estimate - margin, estimate + margin
