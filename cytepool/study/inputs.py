"""Turn the forms that users' data comes in into a `Dataset`, with samples matched by name."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cytepool import limits
from cytepool.arrays import Floats, Integers
from cytepool.cube.joining import agree, as_texts, merged_column, without_unused_words
from cytepool.errors import InputError, LimitError, listing, quoted, suggestion
from cytepool.files import Expression, match_samples, split_table
from cytepool.files.expression import SUMMARY_ROW, UNLISTED, summary_rows
from cytepool.files.labels import NOTES
from cytepool.files.matching import refuse_ambiguous_names
from cytepool.files.readers import FEATURE_COLUMN
from cytepool.files.sample_tables import one_row_each
from cytepool.study.dataset import Dataset, Dropped
from cytepool.study.supplied_libraries import with_lengths, with_offsets

_NO_SAMPLE_TABLE = "The data have no sample table: give one with samples= (--samples)"


def as_dataset(data: Any, samples: pd.DataFrame | None = None, layer: str | None = None) -> Dataset:
    """A DataFrame, an `Expression` or an AnnData, with the sample table's rows in the data's order."""
    if not isinstance(samples, pd.DataFrame | None):
        raise TypeError(f"samples must be a pandas DataFrame indexed by sample, got {type(samples).__name__}")
    data = data.to_expression() if hasattr(type(data), "to_expression") else data  # A DGEList or an EList.
    if isinstance(data, pd.DataFrame):
        refuse_layer(layer)
        return _from_table(data, samples)
    if is_anndata(data):
        dataset = _from_anndata(data, layer)
        names = () if samples is None else samples.index
        if data.var_names.isin(names).all() and not data.obs_names.isin(names).any():
            raise InputError(
                "The AnnData has its samples in var, and they belong in obs. Transpose it with .T"
            )
    elif isinstance(data, Expression):
        refuse_layer(None if layer == data.layer else layer)
        if samples is None and data.samples is None:
            raise InputError(_NO_SAMPLE_TABLE)
        dataset = _from_expression(data)
    else:
        raise TypeError(
            f"data must be a DataFrame, an AnnData, a Cube, a DGEList, an EList, or what voom or "
            f"files.read_data returns, got {type(data).__name__}. Samples are matched by name: "
            "for plain arrays use cytepool.stats"
        )
    if dataset.library_sizes is None:
        dataset = dataset.keep_features(~summary_rows(dataset.features, dataset.values.T), SUMMARY_ROW)
    if samples is None:
        match_samples(dataset.samples.index, dataset.samples.index)
        return dataset
    return with_sample_table(dataset, samples)


def is_anndata(data: Any) -> bool:
    """Whether `data` is an AnnData. None exists before its module is imported, which takes long."""
    return "anndata" in sys.modules and isinstance(data, sys.modules["anndata"].AnnData)


def _from_table(frame: pd.DataFrame, samples: pd.DataFrame | None) -> Dataset:
    """`split_table` matches the samples, and gives them the names that they have in the sample table."""
    if samples is None:
        raise InputError(_NO_SAMPLE_TABLE)
    samples = one_row_each(samples)
    data = _from_expression(split_table(frame, samples))
    data = replace(data, samples_in_rows=data.features[0] in frame.columns)
    return _joined(data, samples, samples.index.get_indexer(data.samples.index))


def with_sample_table(data: Dataset, samples: pd.DataFrame) -> Dataset:
    """The data with the rows of `samples` that it names, beside its own columns."""
    samples = one_row_each(samples)
    refuse_ambiguous_names(data.samples.index, samples)
    return _joined(data, samples, match_samples(data.samples.index, samples.index))


def _joined(data: Dataset, samples: pd.DataFrame, positions: Integers) -> Dataset:
    """The data with these rows of `samples` beside its own columns.

    A table that contradicts those is refused, unless voom has run: then it changes them, with a note.
    """
    unused, notes = samples.index.delete(positions), list(samples.attrs.get(NOTES, ()))
    table = samples.iloc[positions].rename(columns=str)
    table.attrs = {}
    if len(unused):
        data = replace(data, dropped=(*data.dropped, *without_data(unused, data.dropped)))
        given, table = table, without_unused_words(table, samples)
        kinds = zip(table.columns, given.dtypes, table.dtypes, strict=True)
        if numbers := [name for name, before, after in kinds if before.kind != after.kind]:
            notes.append(
                "Taken as numbers, since their only words are in rows that match no sample: "
                f"{listing(numbers)}"
            )
    own = data.samples.set_axis(table.index)
    shared = table.columns.drop_duplicates(keep=False).intersection(own.columns.drop_duplicates(keep=False))
    if data.weighting is None:
        names = pd.Series(table.index, name="sample")
        for name in shared:
            if name != "group" or set(as_texts(own[name])) != {"1"}:  # Unasked, a DGEList has that group.
                table[name] = merged_column(own[name], table[name], names, "data")
    elif changed := [name for name in shared if not agree(own[name], table[name]).all()]:
        notes.append(f"The sample table changes {listing(changed)} from what voom was given")
    table = pd.concat([table, own.loc[:, ~own.columns.isin(table.columns)]], axis=1)
    notes = [*data.notes, *(note for note in notes if note not in data.notes)]
    return replace(data, samples=table, in_table_order=_is_increasing(positions), notes=tuple(notes))


def without_data(names: pd.Index, earlier: Sequence[Dropped]) -> tuple[Dropped, ...]:
    """The rows of a sample table that match no sample, unless an earlier step dropped that sample."""
    known = [name for each in earlier if each.kind == "sample" for name in each.names]
    new = Dropped("sample", names[~names.isin(known)], "in the sample table, but not in the data")
    return (new,) if len(new.names) else ()


def refuse_layer(layer: str | None) -> None:
    """Refuse `layer` for data that has no layers."""
    if layer is not None:
        raise InputError(
            f"layer={layer!r} chooses a matrix of an AnnData, but the data are not one. The assay of a "
            "SummarizedExperiment is chosen in files.read_data"
        )


def _is_increasing(positions: Integers) -> bool:
    return bool((np.diff(positions) > 0).all())


def _from_expression(expression: Expression) -> Dataset:
    matrix = expression.values.to_numpy()
    if matrix.dtype.kind not in "iuf" or len(matrix) != len(expression.annotation):
        raise InputError("An Expression needs numbers as its values, and a row of annotation for each gene")
    values, factors = expression.values, _by_sample(expression.norm_factors, expression)
    names, weights = values.columns, expression.weights
    own = expression.samples
    table = pd.DataFrame(index=names) if own is None else own.iloc[match_samples(names, own.index)]
    data = Dataset(
        values=matrix.T,
        features=values.index,
        annotation=expression.annotation,
        samples=table.rename(columns=str),
        library_sizes=_by_sample(expression.library_sizes, expression),
        norm_factors=None if factors is None or (factors == 1).all() else factors,
        weights=None if weights is None else np.array(weights[names].to_numpy().T, np.float64, order="C"),
        is_log=expression.is_log,
        dropped=tuple(Dropped(*each) for each in expression.dropped),
        notes=expression.notes,
    )
    if expression.offsets is not None:
        return with_offsets(data, expression.offsets)
    return data if expression.lengths is None else with_lengths(data, expression.lengths)


def _by_sample(column: pd.Series | None, expression: Expression) -> Floats | None:
    if column is None:
        return None
    return column.to_numpy(np.float64)[match_samples(expression.values.columns, column.index)]


def _from_anndata(data: Any, layer: str | None) -> Dataset:
    from cytepool.cube import is_saved_cube
    from cytepool.cube.sources import layers_of, refuse_repeated_names

    layers = layers_of(data)
    names = [name for name in layers if name is not None]
    if layer is not None and layer not in layers:
        known = f"Its layers are {listing(names)}" if names else "It has only X"
        raise InputError(f"The AnnData has no layer {quoted(layer)}.{suggestion(layer, names)} {known}")
    if layer not in layers or 0 in data.shape:
        raise InputError(f"The AnnData has no values in X. Its layers are: {listing(names) or 'none'}")
    features = layers[layer].features()
    if data.n_obs * len(features) > limits.ANNDATA_VALUES:
        raise LimitError(
            f"The AnnData has {data.n_obs:,} rows of {len(features):,} genes, and the limit is "
            f"{limits.ANNDATA_VALUES:,} values. If the rows are cells, sum them with pseudobulk first"
        )
    if FEATURE_COLUMN not in data.uns:
        refuse_repeated_names(features)
    notes = ["These are a cube's profiles, taken as one study. Cube.from_anndata keeps cell types apart"]
    unlisted = list(data.uns.get(UNLISTED, ()))
    return Dataset(
        values=_dense(layers[layer].stored()),
        features=features.index,
        annotation=features.copy(),
        samples=data.obs.rename(columns=str),
        samples_in_rows=True,
        layers=tuple(names),
        dropped=(Dropped("sample", unlisted, UNLISTED),) if unlisted else (),
        notes=tuple(notes * is_saved_cube(data)),
    )


def _dense(matrix: Any) -> NDArray[Any]:
    """An AnnData's matrix as an array, whether it is sparse, on disk or lazy."""
    for method in ("to_memory", "compute", "toarray"):
        if hasattr(matrix, method):
            matrix = getattr(matrix, method)()
    values = np.asarray(matrix)
    if values.dtype.kind not in "iuf":
        raise InputError(f"The AnnData must hold real numbers, got {values.dtype}")
    return values
