"""Tests of gene sets: `ids2indices`, `camera`, `cameraPR` and `fry`."""

import math
from collections.abc import Mapping
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats, Integers
from cytepool.compat.arguments import blocks, option, per_label, per_sample_labels, per_value
from cytepool.compat.inputs import Expression, expression, expression_table
from cytepool.compat.labels import labels_of, named_positions, positions
from cytepool.compat.limma.fitting import contrast_table
from cytepool.compat.objects import EList
from cytepool.errors import DesignError, InputError, listing
from cytepool.formula import level_label
from cytepool.stats.numerics.ordering import stable_order


def ids2indices(gene_sets: Any, identifiers: Any, remove_empty: bool = True) -> dict[Any, Integers]:
    """Find the rows of each set's genes.

    Args:
        gene_sets: A dict from the sets' names to their genes' identifiers, or the identifiers of one set.
        identifiers: The identifier of each row. Numbers match their text, as in R.
        remove_empty: Whether to leave out the sets that have no row.

    Returns:
        For each set, a numpy array of its rows' positions. Unlike R's, they count from 0.

    >>> ids2indices({"a": ["z", "x"], "b": ["q"]}, ["x", "y", "z"])
    {'a': array([0, 2])}
    """
    sets = _named(gene_sets, "Set{}")
    rows = _rows_named(list(sets.values()), identifiers)
    return {name: each for name, each in zip(sets, rows, strict=True) if len(each) or not remove_empty}


def _named(sets: Any, pattern: str) -> Mapping[Any, Any]:
    """Sets by name. Those of a list are numbered from 1, and one vector or table is a list of one."""
    if isinstance(sets, Mapping):
        return sets
    is_several = (
        isinstance(sets, list | tuple) and len(sets) and np.iterable(sets[0]) and not isinstance(sets[0], str)
    )
    return {pattern.format(number + 1): each for number, each in enumerate(sets if is_several else [sets])}


def _texts(names: Any) -> Any:
    names = np.asarray(names, dtype=object)
    return (
        names
        if pd.api.types.infer_dtype(names) == "string"
        else np.array([*map(level_label, names)], dtype=object)
    )


def _rows_named(sets: list[Any], identifiers: Any) -> list[Integers]:
    """For each set of names, all the rows that have one of them, in order."""
    from scipy.sparse import csr_array

    sets = [[each] if isinstance(each, str) or not np.iterable(each) else each for each in sets]
    codes, names = pd.factorize(_texts(identifiers), use_na_sentinel=False)
    members = np.fromiter(chain.from_iterable(sets), dtype=object)
    found = pd.Index(names).get_indexer(_texts(members))
    starts = np.cumsum([0, *map(len, sets)])
    named = csr_array((found >= 0, found.clip(0), starts), shape=(len(sets), len(names)))
    rows = named @ csr_array((np.ones(len(codes), dtype=bool), (codes, np.arange(len(codes)))))
    rows = rows.tocsc().tocsr()  # Going there and back sorts in linear time.
    members, ends = rows.indices.astype(np.int64), rows.indptr.tolist()
    return [members[start:stop] for start, stop in pairwise(ends)]


class _Sets(NamedTuple):
    """The names of the sets, the rows of each, and by its position the weights of a set that has any."""

    names: list[Any]
    rows: list[Integers]
    weights: dict[int, Floats]


def _sets(index: Any, genes: pd.Index, identifiers: Any = None, unnamed: str = "{}") -> _Sets:
    """A set is a mask, an array of positions or names, which may be unknown. A table adds their weights."""
    sets = _named(index, unnamed)
    sets = {"set1": index} if len(sets) == 1 and next(iter(sets.values())) is index else sets
    identifiers = genes if identifiers is None else identifiers
    rows: list[Any] = list(sets.values())
    weights: dict[int, Floats] = {}
    by_name = []
    for place, members in enumerate(rows):
        if isinstance(members, np.ndarray) and members.dtype.kind in "iu":
            continue
        if isinstance(members, pd.DataFrame):
            first = members.iloc[:, 0].to_numpy()
            own = positions(first, pd.RangeIndex(len(genes)), "genes") if first.dtype.kind in "iu" else None
            found = own if own is not None else pd.Index(_texts(identifiers)).get_indexer_for(_texts(first))
            if len(found) != len(members) or len(set(found[found >= 0])) < (found >= 0).sum():
                raise InputError(
                    "A set with weights must list each gene once, and no two genes may share a name"
                )
            rows[place], weights[place] = found[found >= 0], members.iloc[:, 1].to_numpy(float)[found >= 0]
        elif isinstance(members, range):
            rows[place] = np.asarray(members, dtype=np.int64)
        elif isinstance(members, str) or isinstance(next(iter(members), ""), str):
            by_name.append(place)
        else:
            rows[place] = positions(members, genes, "genes")
    for place, found in zip(
        by_name, _rows_named([rows[place] for place in by_name], identifiers) if by_name else (), strict=True
    ):
        rows[place] = found
    if not rows:
        raise InputError("index is empty. Give at least one gene set")
    return _Sets(list(sets), rows, weights)


def _fit(
    y: Any, design: Any, contrast: Any, weights: Any, **related: Any
) -> tuple[Expression, stats.LinearModelFit, Floats]:
    """The data, its linear models and the weights of the contrast."""
    if design is None and getattr(y if isinstance(y, EList) else None, "design", None) is None:
        raise InputError("design must be given, unless y is an EList that has one")
    data = expression(y, "y", design, weights)
    names = data.model.names
    if len(data.model.estimable) < len(names):
        raise DesignError(
            f"The coefficients {listing(names.delete(data.model.estimable))} cannot be estimated, because "
            "other columns of the design add up to theirs. Remove those columns"
        )
    if np.isnan(data.values.min()):
        raise InputError(
            "A gene set test cannot take missing or infinite values, or zero weights. Leave those genes out"
        )
    if np.ndim(contrast) and not isinstance(np.ravel(contrast)[0], str | np.bool_):
        table = contrast_table(contrast, names, "contrast")
        vector = table.to_numpy().T
    else:
        vector = np.eye(len(names))[
            [-1] if contrast is None else named_positions(contrast, names, "contrast")
        ]
    if len(vector) != 1 or not vector.any():
        raise InputError(
            "contrast must be the name of one coefficient, or one vector of weights that are not all zero"
        )
    related = blocks(related.get("block"), related.get("correlation"), data.table.columns)
    return data, data.fit(**related), vector[0]


def camera(
    y: Any,
    index: Any,
    design: Any = None,
    contrast: Any = None,
    weights: Any = None,
    use_ranks: bool = False,
    allow_neg_cor: bool = False,
    inter_gene_cor: float | None = 0.01,
    trend_var: bool = False,
    sort: bool = True,
) -> pd.DataFrame:
    """Test whether each set's genes change more than the other genes do.

    Args:
        y: Log expression, or an EList, which brings its design and weights.
        index: One set, or a dict of sets. A set is its genes' names, a mask, or a numpy array of positions
            from 0, as `ids2indices` gives.
        design: The design matrix.
        contrast: The name of a coefficient, or a vector of weights. By default, the last coefficient.
        weights: Precision weights, as for `lmFit`.
        use_ranks: Whether to use the rank sum test.
        allow_neg_cor: Whether a negative correlation narrows the test.
        inter_gene_cor: The correlation between a set's genes. None or NaN estimates each set's.
        trend_var: Whether the prior of the variances follows the genes' mean expression.
        sort: Whether to sort by p-value.

    Returns:
        A row for each set, with `NGenes`, `Correlation` if it was estimated, `Direction`, `PValue`, and for
        several sets `FDR`.

    >>> values = np.random.default_rng(0).normal(size=(200, 6))
    >>> values[:20, 3:] += 2
    >>> camera(values, np.arange(20), np.c_[np.ones(6), np.arange(6) > 2])["Direction"].item()
    'Up'
    """
    data, fit, vector = _fit(y, design, contrast, weights)
    sets, tests = _unweighted(index, data.table.index), stats.linear_tests(fit, vector)
    means = fit.mean_values
    if data.weights is not None and data.weights.ndim == 1:  # R's trend then follows the scaled values.
        means = np.sqrt(data.weights) @ data.values / len(data.values)
    prior = stats.squeeze_variances(
        fit.residual_variance, fit.residual_df, covariate=means if trend_var else None
    )
    is_estimated = inter_gene_cor is None or bool(pd.isna(inter_gene_cor))
    result = stats.camera_tests(
        tests,
        stats.moderated_t_tests(tests, prior),
        sets.rows,
        correlation=None if is_estimated else inter_gene_cor,
        ranks=use_ranks,
        like_r=True,
        allow_negative=allow_neg_cor,
    )
    return _camera_table(result, sets.names, is_estimated, sort)


def cameraPR(
    statistic: Any, index: Any, use_ranks: bool = False, inter_gene_cor: Any = 0.01, sort: bool = True
) -> pd.DataFrame:
    """`camera`, on a statistic that each gene has already.

    Args:
        statistic: A number for each gene, such as its t-statistic. Make it a Series to choose genes by name.
        index: As for `camera`.
        use_ranks: As for `camera`.
        inter_gene_cor: The correlation between a set's genes: one number, or one for each set.
        sort: As for `camera`.

    Returns:
        The columns of `camera`.

    >>> cameraPR([3.0, 2.5, 0.1, -0.4, 0.3, -1.0], np.array([0, 1]))["PValue"].round(3).item()
    0.003
    """
    genes = labels_of(statistic)
    values, sets = per_label(statistic, genes, "statistic", "genes"), _unweighted(index, genes)
    if np.isnan(values).any():
        raise InputError(
            f"statistic is missing for the genes {listing(genes[np.isnan(values)])}. Leave them out"
        )
    correlation = np.nan if inter_gene_cor is None else inter_gene_cor
    if np.ndim(correlation):
        correlation = per_label(correlation, pd.Index(sets.names), "inter_gene_cor", "sets")
    result = stats.competitive_tests(values, sets.rows, correlation, ranks=use_ranks, allow_negative=True)
    return _camera_table(result, sets.names, np.size(inter_gene_cor) > 1, sort)


def _unweighted(index: Any, genes: pd.Index) -> _Sets:
    sets = _sets(index, genes)
    if sets.weights:
        raise InputError("Only fry takes a set as a table of genes and weights. Give just the genes")
    return sets


def _directions(statistics: Floats) -> Any:
    return np.array(["Up", "Down"], dtype=object)[(statistics < 0).astype(np.int64)]


def _camera_table(
    tests: stats.CompetitiveTests, names: list[Any], has_correlation: bool, sort: bool
) -> pd.DataFrame:
    columns = {
        "NGenes": tests.size,
        **({"Correlation": tests.correlation} if has_correlation else {}),
        "Direction": _directions(tests.delta),
        "PValue": tests.p_value,
        **({"FDR": stats.adjust_p_values(tests.p_value)} if len(names) > 1 else {}),
    }
    order = stable_order(tests.p_value) if sort else np.arange(len(names))
    return _set_table(columns, names, order)


def _set_table(columns: dict[str, Any], names: list[Any], order: Integers) -> pd.DataFrame:
    ordered = {name: values[order] for name, values in columns.items()}
    return pd.DataFrame(ordered, pd.Index(names)[order], copy=False)


def fry(
    y: Any,
    index: Any = None,
    design: Any = None,
    contrast: Any = None,
    geneid: Any = None,
    gene_weights: Any = None,
    standardize: str = "posterior.sd",
    sort: str | bool = "directional",
    *,
    weights: Any = None,
    array_weights: Any = None,
    block: Any = None,
    correlation: float | None = None,
    trend: bool = False,
    trend_var: bool = False,
    robust: bool = False,
    winsor_tail_p: Any = (0.05, 0.1),
) -> pd.DataFrame:
    """Test whether any gene of each set changes.

    Args:
        y: As for `camera`.
        index: As for `camera`. A set may also be a table of genes and their weights. By default, all genes.
        design: As for `camera`.
        contrast: As for `camera`.
        geneid: The name of each gene in the sets, or the column of an EList's `genes` that has them.
        gene_weights: A weight for each gene. A negative one expects a change in the other direction.
        standardize: What each gene is divided by: "posterior.sd", "residual.sd", "p2" or "none".
        sort: "directional" sorts by `PValue`, "mixed" by `PValue.Mixed`, and "none" not at all.
        weights: As for `lmFit`, but as in R a vector multiplies an EList's own weights.
        array_weights: A weight for each sample, which multiplies the others.
        block: As for `lmFit`.
        correlation: As for `lmFit`.
        trend: As for `eBayes`.
        trend_var: The same as `trend`.
        robust: As for `eBayes`.
        winsor_tail_p: As for `eBayes`.

    Returns:
        A row for each set, with `NGenes`, `Direction`, `PValue` for a change in one direction and
        `PValue.Mixed` for changes in any. For several sets, `FDR` and `FDR.Mixed` follow each.

    >>> values = np.random.default_rng(0).normal(size=(200, 6))
    >>> values[:20, 3:] += 2
    >>> fry(values, np.arange(20), np.c_[np.ones(6), np.arange(6) > 2])["PValue"].item() < 0.01
    True
    """
    own = [y.weights] if isinstance(y, EList) and np.ndim(weights) < 2 else []
    weights = _product(expression_table(y, "y"), [*own, weights, array_weights])
    data, fit, vector = _fit(y, design, contrast, weights, block=block, correlation=correlation)
    genes = data.table.index
    if isinstance(geneid, str):
        if data.genes is None or geneid not in data.genes:
            raise InputError(f"geneid names the column {geneid!r}, but y has no such annotation")
        geneid = data.genes[geneid]
    identifiers = None if geneid is None else per_sample_labels(geneid, genes, "geneid", "genes")
    sets = _sets(np.arange(len(genes)) if index is None else index, genes, identifiers, "set{}")
    member_weights = None
    if gene_weights is not None or sets.weights:
        shared = per_label(1 if gene_weights is None else gene_weights, genes, "gene_weights", "genes")
        sets = sets._replace(
            rows=[positions(pd.unique(rows), pd.RangeIndex(len(genes)), "genes") for rows in sets.rows]
        )
        member_weights = [sets.weights.get(place, shared[rows]) for place, rows in enumerate(sets.rows)]
    tests = stats.limma_fry_tests(
        fit,
        vector,
        sets.rows,
        standardize=option(standardize, "standardize", ("none", "residual.sd", "posterior.sd", "p2")),
        member_weights=member_weights,
        covariate=fit.mean_values if trend or trend_var else None,
        robust=robust,
        winsor_tail_p=winsor_tail_p,
    )
    columns = {"NGenes": tests.size, "Direction": _directions(tests.t)}
    for suffix, p in (("", tests.p_value), (".Mixed", tests.p_mixed)):
        columns |= {f"PValue{suffix}": p} | ({f"FDR{suffix}": stats.adjust_p_values(p)} if len(p) > 1 else {})
    by = option(
        sort if isinstance(sort, str) else "directional" if sort else "none",
        "sort",
        ("directional", "mixed", "none"),
    )
    first, last = (tests.p_mixed, tests.p_value) if by == "mixed" else (tests.p_value, tests.p_mixed)
    order = np.arange(len(first)) if by == "none" else np.lexsort((last, -tests.size, first))
    return _set_table(columns, sets.names, order)


def _product(table: pd.DataFrame, weights: list[Any]) -> Any:
    """Several kinds of weights as one. Some may be None."""
    given = [each for each in weights if each is not None]
    if len(given) < 2:
        return given[0] if given else None
    return math.prod((per_value(each, table, "weights").T for each in given), start=np.ones(table.shape))
