"""The samples as points in a plane: the coordinates of `plotMDS`."""

from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.compat.arguments import option, refuse
from cytepool.compat.fields import Fields
from cytepool.compat.inputs import Expression, expression_table, per_million
from cytepool.compat.objects import DGEList
from cytepool.errors import InputError


def plotMDS(
    x: Any,
    top: int = 500,
    labels: Any = None,
    pch: Any = None,
    cex: Any = 1,
    dim_plot: Any = (1, 2),
    gene_selection: str = "pairwise",
    xlab: str | None = None,
    ylab: str | None = None,
    plot: bool = True,
    var_explained: bool = True,
    *,
    method: str = "logFC",
    prior_count: float = 2,
) -> Fields:
    """Place the samples so that their distances show the log fold changes between them. Nothing is drawn.

    Args:
        x: Log expression or an EList; or a DGEList, whose log counts per million are used.
        top: The number of genes from which each distance is computed.
        labels: For R's drawing. It has no effect.
        pch: For R's drawing. It has no effect.
        cex: For R's drawing. It has no effect.
        dim_plot: The two dimensions to give as `x` and `y`. As in R, the largest is number 1.
        gene_selection: "pairwise" takes the genes that differ most in each pair, and "common" the most
            variable ones for all pairs.
        xlab: For R's drawing. It has no effect.
        ylab: For R's drawing. It has no effect.
        plot: For R's drawing. It has no effect.
        var_explained: For R's drawing. It has no effect.
        method: Only "logFC" is supported.
        prior_count: For a DGEList, the prior count of `cpm`.

    Returns:
        A list with the fields `x`, `y`, `var_explained`, `eigen_values`, `eigen_vectors` and
        `distance_matrix_squared`, which as in R is centred. The sign of a dimension means nothing.

    >>> plotMDS([[0, 1, 5], [0, 1, 5]]).x.abs().round(6).tolist()
    [2.0, 1.0, 3.0]
    """
    refuse(
        "must be 'logFC': edgeR's dispersions are not supported",
        method=None if method.lower() == "logfc" else method,
    )
    if isinstance(x, DGEList):
        x = per_million(x, log=True, prior_count=prior_count)
    data = Expression.of(expression_table(x, "x"))
    samples, dimensions = data.table.columns, np.asarray(dim_plot)
    if len(samples) < 3 or dimensions.shape != (2,) or not np.isin(dimensions - 1, range(len(samples))).all():
        raise InputError(
            f"plotMDS needs 3 or more samples, and dim_plot must be two numbers from 1 to {len(samples)}"
        )
    selection = option(gene_selection, "gene_selection", ("pairwise", "common"))
    result = stats.principal_coordinates(data.values, top=top, selection=selection)
    first, second = result.scores.T[dimensions.astype(int) - 1]
    return Fields(
        eigen_values=result.eigenvalues.copy(),
        eigen_vectors=pd.DataFrame(result.vectors, samples, copy=True),
        var_explained=result.variance_explained,
        dim_plot=dimensions.astype(int),
        distance_matrix_squared=pd.DataFrame(-2 * result.products, samples, samples),
        top=result.top,
        gene_selection=selection,
        axislabel="Leading logFC dim" if selection == "pairwise" else "Principal Component",
        x=pd.Series(first, samples),
        y=pd.Series(second, samples),
    )
