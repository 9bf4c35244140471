"""`MArrayLM2`: the mixed models that `dream` returns."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.compat.fields import BOTH, GENES, Deferred
from cytepool.compat.inputs import Expression
from cytepool.compat.objects import MArrayLM
from cytepool.formula import INTERCEPT


class MArrayLM2(MArrayLM):
    """Mixed models of many genes, as variancePartition's `MArrayLM2` holds them. `dream` returns one.

    It has the fields of an `MArrayLM`, and has tests even before `eBayes`. `fit[rows, columns]` takes masks,
    names and slices.

    Attributes:
        df_residual: The degrees of freedom of each test, genes by coefficients. So is `df_total`.
        rdf: Those of `sigma`, which is the residual standard deviation at a gene's mean weight.
        edf: The effective number of parameters, which is the sum of a gene's `hatvalues`.
        hatvalues: The leverages, genes by samples.
        residuals: The values less the fixed and the predicted random effects, genes by samples.
        logLik: The log-likelihood, restricted under REML.
        cov_coefficients_list: An array with each gene's covariance of its coefficients.
        contrasts: The columns as combinations of the design's.
        F: The test of all coefficients but the intercept. `F_p_value` is on each gene's own df.

    >>> MArrayLM2(coefficients=pd.DataFrame({"a": [1.0], "b": [2.0]}))[:, "b"].shape
    (1, 1)
    """

    AXES: ClassVar = {
        **MArrayLM.AXES,
        "df_total": BOTH,
        **dict.fromkeys(["rdf", "edf", "cov_coefficients_list", "_genes"], GENES),
    }

    rdf: Any = None
    edf: Any = None
    cov_coefficients_list: Any = None
    _tests: Any = None
    """What the degrees of freedom of any F-test come from."""
    _genes: Any = None
    """Each gene's row in `_tests`."""

    @classmethod
    def _of(cls, tests: stats.FixedEffectTests, data: Expression, contrasts: pd.DataFrame) -> Self:
        """The object of some tests, with the labels of the data and the contrasts that they are from."""
        fit, (genes, samples), names = tests.fit, data.table.axes, contrasts.columns
        sigma = np.sqrt(fit.residual_variance / fit.mean_weights)
        unweighted = stats.unweighted_covariance(fit.design, tests.contrasts)
        result = cls(
            coefficients=pd.DataFrame(tests.estimate, genes, names, copy=True),
            design=data.model.design,
            rdf=pd.Series(fit.residual_df, genes, copy=True),
            df_residual=pd.DataFrame(tests.df, genes, names, copy=True),
            hatvalues=Deferred.table(fit, "hat_values", genes, samples, transposed=True),
            edf=Deferred.table(fit, "effective_df", genes),
            logLik=Deferred.table(fit, "log_likelihood", genes),
            Amean=pd.Series(fit.mean_values, genes, copy=True),
            method="lmer",
            sigma=pd.Series(sigma, genes),
            contrasts=contrasts,
            stdev_unscaled=pd.DataFrame(tests.standard_error / sigma[:, None], genes, names),
            residuals=Deferred.table(fit, "residuals", genes, samples, transposed=True),
            genes=data.genes,
            cov_coefficients=pd.DataFrame(unweighted, names, names),
            cov_coefficients_list=Deferred(_covariances, tests),
            t=pd.DataFrame(tests.t, genes, names, copy=True),
            p_value=Deferred.table(tests, "p_value", genes, names),
            _tests=tests,
            _genes=np.arange(len(genes)),
        )
        result._set_f_tests()
        return result

    def _take(self, rows: Integers | None, columns: Integers | None, **changes: Any) -> Self:
        covariances = self.cov_coefficients_list
        result = super()._take(rows, columns, **changes)
        if columns is not None and covariances is not None:
            result.cov_coefficients_list = result.cov_coefficients_list[:, columns[:, None], columns]
            result._set_f_tests()
        return result

    def _f_tests(self, columns: Integers | None = None) -> stats.CombinedTTests:
        """The test that these columns are zero. Without its fit, each column's df stand for a component's."""
        columns = np.arange(self.shape[1]) if columns is None else columns
        df = np.asarray(self.df_residual)[:, columns]
        prior_df = 0 if self.df_total is None else np.asarray(self.df_total)[:, columns[:1]] - df[:, :1]
        if self._tests is not None and len(columns) > 1:
            listed = self._tests.with_contrasts(np.asarray(self.contrasts).T[columns])
            df = stats.f_tests(listed).component_df[self._genes]  # type: ignore[index]
        return stats.f_tests_from_t(
            np.asarray(self.t)[:, columns],
            np.asarray(self.cov_coefficients_list)[:, columns[:, None], columns],
            df + prior_df,
        )

    def _set_f_tests(self) -> None:
        names = self.columns
        if self.design is not None and self.design.columns.isin(names).all():
            names = self.design.columns
        is_tested = self.columns.isin(names.drop(INTERCEPT, errors="ignore") if len(names) > 1 else names)
        needed = ("coefficients", "t", "df_residual", "df_total", "contrasts", "cov_coefficients_list")
        now = self.copy(**{name: None for name in vars(self) if name[0] != "_" and name not in needed})
        self.F, self.F_p_value = (
            Deferred(_f_field, now, np.flatnonzero(is_tested), name) for name in ("statistic", "p_value")
        )

    def _errors_and_df(self, column: int) -> tuple[Floats, Floats]:
        is_moderated = self.s2_post is not None
        sigma = np.sqrt(np.asarray(self.s2_post)) if is_moderated else np.asarray(self.sigma)
        df = self.df_total if is_moderated else self.df_residual
        return np.asarray(self.stdev_unscaled)[:, column] * sigma, np.asarray(df)[:, column]


def _covariances(tests: stats.FixedEffectTests) -> Floats:
    return tests.covariance.copy()


def _f_field(fit: MArrayLM2, columns: Integers, name: str) -> pd.Series:
    return pd.Series(getattr(fit._f_tests(columns), name), fit.index, copy=True)
