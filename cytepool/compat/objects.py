"""The objects of edgeR and limma: `DGEList`, `EList` and `MArrayLM`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.compat.arguments import as_factor, as_table, holds_numbers, per_label, table_of
from cytepool.compat.fields import BOTH, GENES, PER_COLUMN, Deferred, GeneTables
from cytepool.compat.labels import is_labelled, named_positions
from cytepool.errors import InputError
from cytepool.files import Expression

_ONE_GROUP = pd.CategoricalDtype(["1"])


class DGEList(GeneTables):
    """Counts with their library sizes and annotation, as edgeR's `DGEList` holds them.

    `y[rows, columns]` takes masks, names and slices, and keeps the library sizes, as in R.

    Args:
        counts: A DataFrame or an array, with a row for each gene. Leading columns of text become `genes`.
        lib_size: The library sizes. By default, the samples' total counts.
        norm_factors: The factors that multiply them. By default, 1.
        samples: More columns for the table of samples.
        group: The group of each sample. By default, the column `group` of `samples`, or one group.
        genes: The annotation, with a row for each gene.
        remove_zeros: Whether to leave out genes without any count.
        annotation_columns: The names of the columns of `counts` that are annotation.

    Attributes:
        counts: A DataFrame of genes by samples.
        samples: A DataFrame with the columns `group`, `lib.size` and `norm.factors`, and any others.
        genes: The annotation, or None.
        offset: Natural logarithms of a library size for each count, if you assign them.

    >>> y = DGEList(pd.DataFrame({"a": [5, 0, 15], "b": [7, 1, 22]}, index=["x", "y", "z"]))
    >>> y[["x", "z"], :].samples
      group  lib.size  norm.factors
    a     1      20.0           1.0
    b     1      30.0           1.0
    """

    AXES: ClassVar = {
        **dict.fromkeys(["counts", "offset", "weights", "pseudo_counts"], BOTH),
        **dict.fromkeys(["genes", "AveLogCPM", "trended_dispersion", "tagwise_dispersion"], GENES),
        **dict.fromkeys(["samples", "design"], PER_COLUMN),
    }

    counts: Any = None
    samples: Any = None
    offset: Any = None
    weights: Any = None

    def __init__(
        self,
        counts: Any,
        lib_size: Any = None,
        norm_factors: Any = None,
        samples: Any = None,
        group: Any = None,
        genes: Any = None,
        remove_zeros: bool = False,
        annotation_columns: Any = None,
    ) -> None:
        counts, annotation = _without_annotation(counts, annotation_columns)
        counts = counts.copy()
        totals = stats.total_counts(counts.to_numpy().T)
        if not is_labelled(counts.columns):
            counts.columns = pd.Index([f"Sample{number + 1}" for number in range(counts.shape[1])])
        names = counts.columns
        others = None if samples is None else table_of(samples, names, "samples", "samples")
        if group is None and others is not None and "group" in others:
            group = others.pop("group")
        sizes = totals if lib_size is None else per_label(lib_size, names, "lib_size", "samples")
        factors = per_label(1 if norm_factors is None else norm_factors, names, "norm_factors", "samples")
        groups = groups_of(group, names)
        table = pd.DataFrame({"group": groups, "lib.size": sizes, "norm.factors": factors}, names, copy=False)
        if others is not None:
            others = others.rename(columns={name: f"{name}.1" for name in table})
        self.counts, self.samples = counts, table if others is None else pd.concat([table, others], axis=1)
        parts = [
            table_of(part, counts.index, "genes", "genes") for part in (annotation, genes) if part is not None
        ]
        self.genes = pd.concat(parts, axis=1) if parts else None
        if remove_zeros:
            vars(self).update(vars(self[counts.to_numpy().any(axis=1), :]))

    def subset(
        self, rows: Any = slice(None), columns: Any = slice(None), keep_lib_sizes: bool = True
    ) -> Self:
        """R's `y[rows, columns, keep.lib.sizes = FALSE]`.

        Args:
            rows: The genes to keep: a mask, names or a slice.
            columns: The samples to keep, chosen in the same ways.
            keep_lib_sizes: With False, the library sizes become the totals of the counts that are kept.

        Returns:
            A new DGEList.

        >>> y = DGEList([[5, 7], [0, 1], [15, 22]])
        >>> y.subset([True, False, True], keep_lib_sizes=False).samples["lib.size"].tolist()
        [20.0, 29.0]
        """
        result = self[rows, columns]
        if not keep_lib_sizes:
            result.samples["lib.size"] = stats.total_counts(result._main.to_numpy().T)
        return result

    def to_expression(self) -> Expression:
        """The counts as `cytepool.dream_voom` and the other analyses read them when given this object.

        Returns:
            The counts, with their annotation, samples, library sizes, factors, offsets and weights.

        >>> DGEList([[5, 7], [0, 1]]).to_expression().library_sizes.tolist()
        [5.0, 8.0]
        """
        data = self._expression(self.samples, "samples")
        assert data.samples is not None
        sizes, factors = (data.samples.get(name) for name in ("lib.size", "norm.factors"))
        return replace(data, library_sizes=sizes, norm_factors=factors, offsets=self._by_value("offset"))

    def _take(self, rows: Integers | None, columns: Integers | None, **changes: Any) -> Self:
        result = super()._take(rows, columns, **changes)
        group = None if columns is None else result.samples["group"].values
        if isinstance(group, pd.Categorical) and len({*group.codes.tolist(), -1}) <= len(group.categories):
            result.samples["group"] = group.remove_unused_categories()
        return result


def groups_of(group: Any, samples: pd.Index) -> pd.Categorical:
    """The column `group` of a DGEList's samples. For None they are one group."""
    if group is None:
        return pd.Categorical.from_codes(np.zeros(len(samples), np.int8), dtype=_ONE_GROUP)
    return as_factor(group, samples, "group")


def _without_annotation(counts: Any, names: Any) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The counts, and the columns of annotation: those named, or all up to the last that holds text."""
    if not isinstance(counts, pd.DataFrame):
        return as_table(counts, "counts"), None
    if names is None and counts.size and holds_numbers(counts):
        return counts, None
    is_annotation = np.zeros(counts.shape[1], dtype=bool)
    if names is not None:
        is_annotation[named_positions(names, counts.columns, "annotation_columns", "columns")] = True
    else:
        text = np.flatnonzero([not pd.api.types.is_numeric_dtype(dtype) for dtype in counts.dtypes])
        is_annotation[: text.max(initial=-1) + 1] = True
        if len(text) and is_annotation.all():
            raise InputError(
                f"The last column of counts, {counts.columns[-1]!r}, does not hold numbers. If it is "
                "annotation, name it in annotation_columns"
            )
    annotation = counts.loc[:, is_annotation] if is_annotation.any() else None
    return as_table(counts.loc[:, ~is_annotation], "counts"), annotation


class EList(GeneTables):
    """Log expression with its weights, as limma's `EList` holds them. `voom` returns one.

    `v[rows, columns]` takes masks, names and slices.

    Attributes:
        E: A DataFrame of genes by samples.
        weights: The precision weights, in the same shape, or None.
        design: The design matrix, or None.
        targets: A DataFrame with a row for each sample, or None.
        genes: The annotation, or None.

    >>> EList(E=pd.DataFrame(np.ones((5, 3))))[:2, :].shape
    (2, 3)
    """

    AXES: ClassVar = {"E": BOTH, "weights": BOTH, "genes": GENES, "targets": PER_COLUMN, "design": PER_COLUMN}

    E: Any = None
    weights: Any = None
    targets: Any = None
    span: Any = None
    voom_xy: Any = None
    voom_line: Any = None

    def to_expression(self) -> Expression:
        """The values as `cytepool.dream` and the other analyses read them when given this object.

        Returns:
            The log expression, with its annotation, its `targets` as the sample table, and its weights.

        >>> EList(E=pd.DataFrame(np.ones((5, 3)))).to_expression()
        <Expression of 5 genes by 3 samples, in .values>
        """
        return replace(self._expression(self.targets, "targets"), is_log=True)


class MArrayLM(GeneTables):
    """Linear models of many genes, as limma's `MArrayLM` holds them. `lmFit` returns one.

    `fit[rows, columns]` takes masks, names and slices. The columns are coefficients or contrasts, and
    choosing some of them computes the F-test again. Tables are DataFrames, and vectors are Series.

    Attributes:
        coefficients: The estimates, genes by coefficients.
        stdev_unscaled: Their standard errors, divided by `sigma`.
        sigma: The residual standard deviations.
        df_residual: Their degrees of freedom.
        Amean: The mean log expression of each gene.
        cov_coefficients: The unscaled covariance that all genes are taken to share.
        pivot: R's numbers, from 1, of the design's columns: first the `rank` that can be estimated.
        qr: The QR decomposition of the design as R keeps it, if no gene has weights or gaps of its own.
        assign: With `qr`, the number of each coefficient's term, if `design` came from `model_matrix`.
        t: The moderated t-statistics, after `eBayes`. It also adds `p_value`, `lods`, `F`, `F_p_value`,
            `s2_post`, `df_total`, `s2_prior`, `df_prior`, `var_prior` and `proportion`.

    >>> MArrayLM(coefficients=pd.DataFrame({"a": [1.0], "b": [2.0]}))[:, "b"].shape
    (1, 1)
    """

    AXES: ClassVar = {
        **dict.fromkeys(["coefficients", "stdev_unscaled", "t", "p_value", "lods", "df_residual"], BOTH),
        **dict.fromkeys(["df_total", "sigma", "Amean", "genes", "s2_post", "s2_prior", "df_prior"], GENES),
        **dict.fromkeys(["F", "F_p_value", "logLik", "BIC", "residuals", "hatvalues"], GENES),
        "var_prior": PER_COLUMN,
    }
    COLUMNS_ARE: ClassVar = "coefficients"

    coefficients: Any = None
    stdev_unscaled: Any = None
    sigma: Any = None
    df_residual: Any = None
    Amean: Any = None
    cov_coefficients: Any = None
    pivot: Any = None
    rank: Any = None
    qr: Any = None
    assign: Any = None
    method: Any = None
    block: Any = None
    correlation: Any = None
    contrasts: Any = None
    t: Any = None
    p_value: Any = None
    lods: Any = None
    F: Any = None
    F_p_value: Any = None
    s2_post: Any = None
    df_total: Any = None
    s2_prior: Any = None
    df_prior: Any = None
    var_prior: Any = None
    proportion: Any = None
    treat_lfc: Any = None
    targets: Any = None
    EList: Any = None
    residuals: Any = None
    hatvalues: Any = None
    logLik: Any = None
    BIC: Any = None
    formula: Any = None
    data: Any = None

    def _take(self, rows: Integers | None, columns: Integers | None, **changes: Any) -> Self:
        result = super()._take(rows, columns, **changes)
        if columns is None:
            return result
        names = self.columns
        if self.cov_coefficients is not None:
            among = pd.Index(self._estimable()).get_indexer(columns)
            if (among < 0).any():
                raise InputError(
                    f"The coefficient {names[columns[among < 0][0]]!r} cannot be estimated, because other "
                    "columns of the design add up to its column"
                )
            covariance = np.asarray(self.cov_coefficients)[np.ix_(among, among)]
            result.cov_coefficients = pd.DataFrame(covariance, names[columns], names[columns])
        identity = pd.DataFrame(np.eye(len(names)), names, names)
        result.contrasts = pd.DataFrame(identity if self.contrasts is None else self.contrasts).take(
            columns, axis=1
        )
        if self._has("F"):
            result._set_f_tests()
        return result

    def _estimable(self) -> Integers:
        """The positions of the columns that `cov_coefficients` covers."""
        count = len(self.cov_coefficients)
        return (
            np.arange(count) if count == self.shape[1] else np.asarray(self.pivot, dtype=np.int64)[:count] - 1
        )

    def _columns(self, column: int, *names: str) -> Iterator[Any]:
        """One column of each field, or None. The others are not computed if they have not been read yet."""
        of_contrast = cache(lambda tests: tests.of_contrast(column))
        for name in names:
            field = vars(self).get(name)
            if isinstance(field, Deferred) and hasattr(field.args[0], "of_contrast"):
                yield getattr(of_contrast(field.args[0]), field.args[1])[:, 0]
            else:
                yield None if field is None else self._array(name)[:, column]

    def _errors_and_df(self, column: int) -> tuple[Floats, Floats]:
        """The standard errors and degrees of freedom of one column's tests."""
        unscaled = self._array("stdev_unscaled")[:, column]
        return unscaled * np.sqrt(self._array("s2_post")), self._array("df_total")

    def _f_tests(self, columns: Integers | None = None) -> stats.CombinedTTests:
        """The moderated test that these columns are zero. By default, all."""
        df, t = self._array("df_prior") + self._array("df_residual"), self._array("t")
        covariance = np.eye(t.shape[1]) if self.cov_coefficients is None else self._array("cov_coefficients")
        if columns is not None:
            t, covariance = t[:, columns], covariance[columns[:, None], columns]
        return stats.f_tests_from_t(t, covariance, df)

    def _set_f_tests(self) -> None:
        tests = self._f_tests()
        self.F, self.F_p_value = (
            Deferred.table(tests, name, self.index) for name in ("statistic", "p_value")
        )
