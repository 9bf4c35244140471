"""The data argument of R's functions, which may be a matrix or one of R's objects."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from cytepool import stats
from cytepool.arrays import Floats, Integers, read_only
from cytepool.compat.arguments import (
    as_design,
    as_table,
    by_sample,
    field_table,
    like,
    per_label,
    per_value,
    refuse,
    table_of,
)
from cytepool.compat.labels import is_labelled
from cytepool.compat.objects import DGEList, EList
from cytepool.errors import DesignError, InputError, quoted
from cytepool.formula import independent_columns
from cytepool.stats.numerics.validation import are_finite

OF_MATRIX = "can be given only with a matrix of counts. A DGEList brings its own, so change it there"


class CountData(NamedTuple):
    """Counts of genes by samples, with the library sizes that apply. None stands for the totals."""

    table: pd.DataFrame
    library_sizes: Floats | None

    @property
    def values(self) -> Any:
        """The counts as samples by genes, in their own type."""
        return np.ascontiguousarray(self.table.to_numpy().T)


def count_data(counts: Any, lib_size: Any = None, *, normalized: bool = True) -> CountData:
    """The counts of a matrix or a DGEList, whose library sizes apply unless `lib_size` is given."""
    table = (
        field_table(counts.counts, "counts") if isinstance(counts, DGEList) else as_table(counts, "counts")
    )
    if lib_size is not None:
        return CountData(table, per_label(lib_size, table.columns, "lib_size", "samples"))
    if not isinstance(counts, DGEList):
        return CountData(table, None)
    samples = counts.samples
    sizes = per_label(samples["lib.size"], table.columns, "The table of samples", "samples")
    if not sizes.all():
        raise InputError(
            f"The sample {quoted(table.columns[sizes == 0][0])} has a library size of 0. Leave it out"
        )
    return CountData(
        table, sizes * np.asarray(samples["norm.factors"].values, float) if normalized else sizes
    )


def per_million(
    y: Any,
    lib_size: Any = None,
    offset: Any = None,
    log: bool = False,
    prior_count: Any = 2,
    normalized: bool = True,
    lengths: Any = None,
) -> pd.DataFrame:
    """edgeR's `cpm` of a matrix or a DGEList or, with the genes' lengths, its `rpkm`."""
    if isinstance(y, DGEList):
        refuse(OF_MATRIX, lib_size=lib_size, offset=offset)
        offset = y.offset
    data = count_data(y, lib_size, normalized=normalized)
    genes = data.table.index
    values = stats.cpm(
        data.values,
        library_sizes=data.library_sizes if offset is None else None,
        offsets=per_value(offset, data.table, "offset"),
        log=log,
        prior_count=per_label(prior_count, genes, "prior_count", "genes")
        if np.ndim(prior_count)
        else prior_count,
        lengths=None if lengths is None else per_label(lengths, genes, "gene_length", "genes"),
    )
    return like(data.table, values)


def genes_of(data: Any, labels: pd.Index) -> pd.DataFrame | None:
    """A copy of the annotation of an object, or None."""
    genes = data.genes if isinstance(data, DGEList | EList) else None
    return None if genes is None else table_of(genes, labels, "genes", "genes")


class Model(NamedTuple):
    """A design, and the positions of the columns that can be estimated. R gives the others NA."""

    design: pd.DataFrame
    estimable: list[int]

    @classmethod
    def of(cls, design: Any, samples: pd.Index) -> "Model":
        """The model of a design matrix, or of one mean if there is none."""
        table = as_design(design, samples)
        estimable = [0] if design is None else independent_columns(table.to_numpy()).tolist()
        if not estimable:
            raise DesignError("Every column of the design is zero, so there is nothing to estimate")
        return cls(table, estimable)

    @property
    def matrix(self) -> Floats:
        """The columns that can be estimated."""
        return self.design.to_numpy()[:, self.estimable]

    @property
    def pivot(self) -> Integers:
        """R's numbers, from 1, of the columns: first those that can be estimated."""
        others = sorted({*range(self.design.shape[1])} - {*self.estimable})
        return np.array(self.estimable + others) + 1

    @property
    def names(self) -> pd.Index:
        """The names of all the coefficients."""
        columns = self.design.columns
        return columns if is_labelled(columns) else pd.Index([f"x{j + 1}" for j in range(len(columns))])


class Expression(NamedTuple):
    """Log expression, ready to be fitted. As in R, an infinite value or one of weight 0 is missing.

    Attributes:
        table: The values as given, genes by samples.
        values: The values that count, samples by genes.
        weights: Positive weights, (n_samples,) or like `values`, or None.
        model: The design.
        genes: The annotation, or None.
    """

    table: pd.DataFrame
    values: Floats
    weights: Floats | None
    model: Model
    genes: pd.DataFrame | None

    @classmethod
    def of(
        cls, table: pd.DataFrame, design: Any = None, weights: Any = None, genes: Any = None
    ) -> "Expression":
        """From a table that `as_table` has checked."""
        values, weights = by_sample(table), per_value(weights, table, "weights")
        if weights is not None and not weights.min() > 0:
            if (weights < 0).any():
                raise InputError(f"weights must not be negative, got {weights[weights < 0][0]}")
            counted = weights > 0
            values = np.where(counted.reshape(len(values), -1), values, np.nan)
            weights = np.where(counted, weights, 1)
        if not are_finite(values):
            values = np.where(np.isinf(values), np.nan, values)
        return cls(table, values, weights, Model.of(design, table.columns), genes)

    def fit(self, **options: Any) -> stats.LinearModelFit:
        """The linear models. They share the user's tables, which saves a copy, so do not keep them."""
        weights = None if self.weights is None else read_only(self.weights)
        return stats.fit_linear_model(read_only(self.values), self.model.matrix, weights, **options)


def expression_table(data: Any, name: str) -> pd.DataFrame:
    """The log expression of a matrix or an EList."""
    if isinstance(data, DGEList):
        raise TypeError(
            f"{name} must be log expression, but a DGEList holds counts. Use voom, or cpm with log=True"
        )
    return field_table(data.E, name) if isinstance(data, EList) else as_table(data, name)


def expression(data: Any, name: str, design: Any = None, weights: Any = None) -> Expression:
    """A matrix or an EList, whose own design and weights apply unless others are given."""
    genes = None
    if isinstance(data, pd.DataFrame) and data.shape[1] > 1 and not is_numeric_dtype(data.dtypes.values[0]):
        genes, data = data.iloc[:, :1].copy(), data.iloc[:, 1:]
    table = expression_table(data, name)
    if isinstance(data, EList):
        design, weights = (
            (data.design if design is None else design),
            (data.weights if weights is None else weights),
        )
        genes = genes_of(data, table.index)
    return Expression.of(table, design, weights, genes)
