"""Which genes R fits, since it is too slow for all: some of every kind in the study, and then any."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Floats

_OF_A_KIND = 20


def genes_of_each_kind(result: Any, tests: Sequence[str], cell_types: Sequence[str | None]) -> pd.Index:
    """The genes in which a fault is most likely to show, with one of each kind first."""
    kinds, tables = [], [result.top_table(each, sort_by="none") for each in tests]
    for name in cell_types:
        genes = result.parts[name].data.features.map(str)
        own = [each if name is None else each[each["cell_type"] == name] for each in tables]
        kinds += [genes[rows] for rows in _kinds(result.parts[name], [each for each in own if len(each)])]
    return pd.Index([gene for gene in chain(*zip_longest(*kinds)) if gene is not None], dtype=object).unique()


def _kinds(part: Any, tables: Sequence[pd.DataFrame]) -> Iterator[Any]:
    """The positions of a few genes of each kind: top hits, outliers, each status, zeros and gaps."""
    fit, detected = getattr(part, "fit", None), part.data.detected
    labels = [table[column] for table in tables for column in ("status", "df_method") if column in table]
    yield from (_lowest(table["P.Value"].to_numpy()) for table in tables[:1])
    if fit is not None:
        is_mixed = isinstance(fit, stats.MixedModelEstimates)
        labels += [fit.status, *([fit.boundary] if is_mixed else [])]
        variances = fit.residual_variance / (fit.mean_weights if is_mixed else 1)
        yield from (_lowest(-variances), _lowest(variances))
    if labels:
        codes = pd.factorize(pd.MultiIndex.from_arrays([np.asarray(each) for each in labels]))[0]
        yield from (np.flatnonzero(codes == code)[:_OF_A_KIND] for code in np.unique(codes))
    if detected is not None:
        yield from (_lowest(detected.mean(axis=0)), np.flatnonzero(~detected.all(axis=0))[:_OF_A_KIND])
    if (is_missing := np.isnan(part.data.values).any(axis=0)).any():
        yield np.flatnonzero(is_missing)[:_OF_A_KIND]
    for table in tables:
        yield from (_lowest(table["P.Value"].to_numpy()), _lowest(-table["SE"].to_numpy()))


def _lowest(values: Floats) -> Any:
    return np.argsort(values, kind="stable")[:_OF_A_KIND]
