"""The filter, the normalisation factors and counts per million."""

import warnings
from typing import Any

import pandas as pd

from cytepool import stats
from cytepool.compat.arguments import (
    as_design,
    option,
    other_order,
    per_label,
    per_sample_labels,
    per_value,
    refuse,
)
from cytepool.compat.inputs import OF_MATRIX, count_data, per_million
from cytepool.compat.labels import named_positions
from cytepool.compat.objects import DGEList
from cytepool.errors import InputError, listing


def filterByExpr(
    y: Any,
    design: Any = None,
    group: Any = None,
    lib_size: Any = None,
    min_count: float = 10,
    min_total_count: float = 15,
    large_n: float = 10,
    min_prop: float = 0.7,
) -> pd.Series:
    """Which genes are expressed in at least as many samples as the smallest group has.

    Args:
        y: Counts, or a DGEList.
        design: A design matrix, which gives the size of the smallest group.
        group: A label for each sample, used in place of `design`. With neither, a DGEList's own design
            or groups apply, and the samples of a matrix are one group.
        lib_size: The library sizes. By default the totals, or a DGEList's times its factors.
        min_count: A gene is expressed in a sample if it has this many reads there, after scaling to the
            median library size.
        min_total_count: The fewest reads that a gene must have in all samples together.
        large_n: Up to this size of the smallest group, a gene must be expressed in as many samples as it has.
        min_prop: If that group is larger, only this share of its further samples is required.

    Returns:
        True or False for each gene.

    >>> filterByExpr([[900, 900], [0, 3]]).tolist()
    [True, False]
    """
    data = count_data(y, lib_size)
    samples = data.table.columns
    if isinstance(y, DGEList) and design is None and group is None:
        design, group = y.design, (y.samples["group"] if y.design is None else None)
    keep = stats.filter_by_expression(
        data.values,
        None if design is None else as_design(design, samples).to_numpy(),
        group=None if group is None else per_sample_labels(group, samples, "group"),
        library_sizes=data.library_sizes,
        min_count=min_count,
        min_total_count=min_total_count,
        large_n=large_n,
        min_prop=min_prop,
    )
    return pd.Series(keep, data.table.index)


@other_order(DGEList, "method", "refColumn", "logratioTrim", "sumTrim", "doWeighting", "Acutoff", "p")
def calcNormFactors(
    object: Any,
    lib_size: Any = None,
    method: str = "TMM",
    refColumn: str | None = None,
    logratioTrim: float = 0.3,
    sumTrim: float = 0.05,
    doWeighting: bool = True,
    Acutoff: float = -1e10,
    p: float = 0.75,
) -> Any:
    """The factors that make library sizes comparable. `normLibSizes` is the same function.

    Args:
        object: Counts, or a DGEList.
        lib_size: The library sizes of a matrix. By default, its totals.
        method: "TMM", "TMMwsp", "RLE", "upperquartile" or "none".
        refColumn: The name of the sample with which TMM compares the others. By default, a typical one.
        logratioTrim: The share of log-ratios that TMM drops from each tail.
        sumTrim: The share of the genes' mean abundances that it drops from each tail.
        doWeighting: Whether it weights the log-ratios by their precision.
        Acutoff: It uses only genes whose mean log2 share of the two libraries is above this.
        p: The quantile that "upperquartile" makes equal.

    Returns:
        For a matrix, a Series of the factors. For a DGEList, a copy with them in `samples["norm.factors"]`.

    >>> calcNormFactors([[10, 10], [20, 20], [30, 30], [40, 340]]).round(3).tolist()
    [2.0, 0.5]
    """
    if isinstance(object, DGEList):
        refuse(OF_MATRIX, lib_size=lib_size)
    data = count_data(object, lib_size, normalized=False)
    samples = data.table.columns
    factors = stats.normalization_factors(
        data.values,
        option(method, "method", ("TMM", "TMMwsp", "RLE", "upperquartile", "none")),
        library_sizes=data.library_sizes,
        reference=None
        if refColumn is None
        else named_positions(refColumn, samples, "refColumn", "samples")[0],
        log_ratio_trim=logratioTrim,
        abundance_trim=sumTrim,
        weighted=doWeighting,
        min_abundance=Acutoff,
        quantile=p,
    )
    if not isinstance(object, DGEList):
        return pd.Series(factors, samples)
    if object.offset is not None:
        warnings.warn(
            "The DGEList has offsets, so cpm will ignore the new normalisation factors", stacklevel=3
        )
    result = object.copy()
    result.samples["norm.factors"] = factors
    return result


normLibSizes = calcNormFactors


@other_order(DGEList, "normalized_lib_sizes", "log", "prior_count")
def cpm(
    y: Any,
    lib_size: Any = None,
    offset: Any = None,
    log: bool = False,
    prior_count: Any = 2,
    *,
    normalized_lib_sizes: bool = True,
) -> pd.DataFrame:
    """Counts per million.

    Args:
        y: Counts, or a DGEList, which brings its library sizes or offsets.
        lib_size: The library sizes of a matrix. By default, its totals.
        offset: Natural logarithms of library sizes, for each sample or each count, in place of `lib_size`.
        log: Whether to take log2, after adding a prior count.
        prior_count: The count that is added to a library of average size, to avoid the logarithm of zero.
        normalized_lib_sizes: Whether a DGEList's factors multiply its library sizes.

    Returns:
        A table of genes by samples.

    >>> cpm([[1, 0], [3, 8]]).to_numpy().tolist()
    [[250000.0, 0.0], [750000.0, 1000000.0]]
    """
    return per_million(y, lib_size, offset, log, prior_count, normalized_lib_sizes)


@other_order(DGEList, "gene_length", "normalized_lib_sizes", "log", "prior_count")
def rpkm(
    y: Any,
    gene_length: Any = None,
    lib_size: Any = None,
    offset: Any = None,
    log: bool = False,
    prior_count: Any = 2,
    *,
    normalized_lib_sizes: bool = True,
) -> pd.DataFrame:
    """Counts per kilobase of the gene, per million.

    Args:
        y: Counts, or a DGEList.
        gene_length: The genes' lengths in bases, or the name of the column of a DGEList's `genes` that has
            them. By default, the column named "Length" or "length", or the one whose name holds that word.
        lib_size: As for `cpm`.
        offset: As for `cpm`.
        log: As for `cpm`.
        prior_count: As for `cpm`.
        normalized_lib_sizes: As for `cpm`.

    Returns:
        A table of genes by samples.

    >>> rpkm([[1], [3]], gene_length=[500, 3000]).to_numpy().round().tolist()
    [[500000.0], [250000.0]]
    """
    if gene_length is None or isinstance(gene_length, str):
        genes = y.genes if isinstance(y, DGEList) and y.genes is not None else pd.DataFrame()
        found = [name for name in ([gene_length] if gene_length else ["Length", "length"]) if name in genes][
            :1
        ]
        if not found and gene_length is None:
            found = [name for name in genes if "length" in str(name).lower()]
        if len(found) != 1:
            raise InputError(
                "Give the genes' lengths as gene_length, or the name of the column of a DGEList's genes that "
                f"has them. The columns there are {listing(genes) or 'none'}"
            )
        gene_length = genes[found[0]]
    return per_million(y, lib_size, offset, log, prior_count, normalized_lib_sizes, gene_length)


@other_order(DGEList, "normalized_lib_sizes", "prior_count", "dispersion")
def aveLogCPM(
    y: Any,
    lib_size: Any = None,
    offset: Any = None,
    prior_count: Any = 2,
    dispersion: Any = None,
    weights: Any = None,
    *,
    normalized_lib_sizes: bool = True,
) -> pd.Series:
    """Each gene's average log2 count per million, in which larger libraries count for more.

    Args:
        y: Counts, or a DGEList, which brings its library sizes and weights, but as in R not its offsets.
        lib_size: As for `cpm`.
        offset: As for `cpm`.
        prior_count: As for `cpm`.
        dispersion: The negative binomial dispersion, of all genes or of each. By default, a DGEList's
            `common_dispersion` or else 0.05.
        weights: Positive weights for the counts of a matrix.
        normalized_lib_sizes: As for `cpm`.

    Returns:
        The average of each gene.

    >>> aveLogCPM([[1, 7]], lib_size=[1e6, 1e6], prior_count=0).tolist()
    [2.0]
    """
    if isinstance(y, DGEList):
        refuse(OF_MATRIX, lib_size=lib_size, offset=offset, weights=weights)
        weights = y.weights
        dispersion = getattr(y, "common_dispersion", None) if dispersion is None else dispersion
    data = count_data(y, lib_size, normalized=normalized_lib_sizes)
    genes = data.table.index
    averages = stats.average_log_cpm(
        data.values,
        library_sizes=data.library_sizes if offset is None else None,
        offsets=per_value(offset, data.table, "offset"),
        prior_count=per_label(prior_count, genes, "prior_count", "genes"),
        dispersion=per_label(0.05 if dispersion is None else dispersion, genes, "dispersion", "genes"),
        weights=per_value(weights, data.table, "weights"),
    )
    return pd.Series(averages, genes)
