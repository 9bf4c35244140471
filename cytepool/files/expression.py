"""Tell the samples of a table from its annotation, whichever way round it is."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cytepool.arrays import Flags
from cytepool.errors import InputError, listing, quoted
from cytepool.files.headings import is_annotation, is_row_name, is_sample_name
from cytepool.files.layouts import naming_exports, refuse_export
from cytepool.files.matching import find_samples, listed_samples, match_samples, refuse_rival_names
from cytepool.files.naming import naming_column
from cytepool.files.notes import note_on
from cytepool.files.numerals import NotANumberError, as_block, decimal_mark, is_mostly_numeric, to_numbers
from cytepool.files.sample_tables import one_row_each
from cytepool.files.tallies import tally_rows

_ROWS_LOOKED_AT, _WIDEST_LONG_TABLE = 200, 30
_SAMPLE_AXES = {"values": 1, "weights": 1, "samples": 0, "library_sizes": 0, "norm_factors": 0}


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """Measurements of features in samples, with whatever came with them.

    Attributes:
        values: Features by samples. Feature names may repeat.
        annotation: The other columns, with the rows of `values`.
        samples: The sample table that the file held, a row for each column of `values`, or None.
        library_sizes: One for each sample, or None. Those of log expression are already normalised.
        norm_factors: One for each sample, or None.
        weights: Precision weights, labelled as `values` is, or None.
        is_log: Whether the file says that the values are log expression.
        notes: What was set aside, in words for a summary.
        layer: The assay that the values are, if the file had assays.
    """

    values: pd.DataFrame
    annotation: pd.DataFrame
    samples: pd.DataFrame | None = None
    library_sizes: pd.Series | None = None
    norm_factors: pd.Series | None = None
    weights: pd.DataFrame | None = None
    is_log: bool = False
    notes: tuple[str, ...] = ()
    layer: str | None = None

    def __repr__(self) -> str:
        size = "<Expression of {:,} features by {:,} samples>".format(*self.values.shape)
        return "\n".join([size, *self.notes])


def split_table(
    frame: pd.DataFrame,
    samples: pd.DataFrame | None = None,
    *,
    only_listed: bool = False,
    feature_column: str | None = None,
) -> Expression:
    """Split a table into measurements and annotation.

    The sample axis is the one whose labels are in `samples.index`, or the columns if `samples` is None.
    The samples keep their order and take the sample table's spelling. Text columns, and those with names
    such as Length, are annotation. Any other column of numbers without a row in `samples` is an error.

    Args:
        frame: The table, either way round.
        samples: The sample table.
        only_listed: As for `read_data`.
        feature_column: As for `read_data`.

    >>> frame = pd.DataFrame({"Length": [900, 500], "a.1": [3, 0], "a.2": [5, 1]}, index=["g1", "g2"])
    >>> expression = split_table(frame, pd.DataFrame(index=["a-2", "a-1"]))
    >>> list(expression.values), list(expression.annotation)
    (['a-1', 'a-2'], ['Length'])
    """
    for name, table in (("data", frame), ("samples", frame if samples is None else samples)):
        if not isinstance(table, pd.DataFrame):
            raise TypeError(f"{name} must be a pandas DataFrame, got {type(table).__name__}")
        if isinstance(table.index, pd.MultiIndex) or isinstance(table.columns, pd.MultiIndex):
            raise InputError(f"{name} has a MultiIndex: give each row and column one name")
    if frame.size == 0:
        raise InputError(f"The data have {len(frame)} rows and {frame.shape[1]} columns of values")
    if samples is None:
        refuse_export(frame.columns)
    else:
        samples = one_row_each(samples)
    with naming_exports([*frame.columns, *frame.index[:10]]):
        frame = _with_names(frame, samples, feature_column)
        _refuse_long(frame, samples)
        if samples is not None and _has_samples_in_rows(frame, samples):
            values, annotation, notes = _split_rows(frame, samples)
        else:
            values, annotation, notes = *_split_columns(frame, samples), []
        notes += note_on(annotation.columns, "Kept as annotation, not samples")
        if values.size == 0:
            raise InputError(f"The data have no column of measurements, only {listing(frame.columns)}")
        expression = Expression(values, annotation, notes=tuple(notes))
        if samples is not None:
            expression = with_samples(expression, samples, only_listed)
        else:
            match_samples(values.columns, values.columns)
    flags = tally_rows(expression.values.index, expression.values.to_numpy())
    if not flags.any():
        return expression
    note = f"Left out as tallies, not features: {listing(expression.values.index[flags])}"
    return Expression(expression.values[~flags], annotation[~flags], notes=(*expression.notes, note))


def with_samples(expression: Expression, samples: pd.DataFrame, only_listed: bool) -> Expression:
    """The expression with its samples named as in `samples` and, if asked, without the others."""
    labels = expression.values.columns
    refuse_rival_names(labels, samples)
    keep, notes = listed_samples(labels, samples.index) if only_listed else (np.full(len(labels), True), [])
    names = samples.index[match_samples(labels[keep], samples.index)]
    parts = {}
    for field, axis in _SAMPLE_AXES.items():
        if (part := getattr(expression, field)) is not None:
            parts[field] = part.copy(deep=False) if keep.all() else part.take(np.flatnonzero(keep), axis=axis)
            setattr(parts[field], ("index", "columns")[axis], names)
    return replace(expression, **parts, notes=(*expression.notes, *notes))


def _is_numeric(dtype: object) -> bool:
    return getattr(dtype, "kind", "O") in "iuf"


def _holds_measurements(frame: pd.DataFrame) -> Flags:
    """Which columns are numbers, even as text, but not as categories."""
    flags = np.array([_is_numeric(dtype) for dtype in frame.dtypes], dtype=bool)
    for index in np.flatnonzero(~flags):
        column = frame.iloc[:, index]
        flags[index] = column.dtype != "category" and is_mostly_numeric(map(str, column.dropna()))
    return flags


def _with_names(frame: pd.DataFrame, samples: pd.DataFrame | None, chosen: str | None) -> pd.DataFrame:
    """A table whose rows are only numbered takes their names from its first column, or one of samples."""
    if chosen is None and not isinstance(frame.index, pd.RangeIndex):
        return frame
    top = frame.iloc[:_ROWS_LOOKED_AT].to_numpy(dtype=object)
    naming = naming_column(frame.columns, lambda index: list(map(str, top[:, index])), samples, chosen)
    if naming.position is None:
        return frame
    names = frame.iloc[:, naming.position]
    if chosen is None:
        is_placed = naming.position == (0 if naming.row_numbers is None else 1)
        is_headed = is_row_name(names.name)
        if samples is not None:
            is_placed |= bool((find_samples(top[:, naming.position], samples.index) >= 0).any())
            is_headed |= names.name == samples.index.name
        if not is_placed or (not is_headed and _holds_measurements(names.to_frame())[0]):
            return frame
    return frame.iloc[:, [i for i in range(frame.shape[1]) if i not in naming]].set_axis(pd.Index(names))


def _refuse_long(frame: pd.DataFrame, samples: pd.DataFrame | None) -> None:
    """Refuse a table whose rows are pairs of a feature and a sample, with few columns of values."""
    if not 2 <= frame.shape[1] <= _WIDEST_LONG_TABLE:
        return
    if samples is not None and (find_samples(frame.columns, samples.index) >= 0).any():
        return
    if not 2 <= (n_names := frame.index.nunique()) <= len(frame) / 2:
        return
    is_narrow = samples is not None or _unannotated(frame).sum() <= 2
    for name, column in frame.items():
        pairs = pd.MultiIndex.from_arrays([frame.index, column])
        is_crossed = 2 * len(frame) > n_names * column.nunique() and column.nunique() > 1
        if (
            is_crossed
            and pairs.is_unique
            and (is_sample_name(name) or (is_narrow and column.dtype.kind == "O"))
        ):
            raise InputError(
                f"The data are in long format, with a row for each {quoted(frame.index.name or 'name')} and "
                f"{quoted(name)}. Pivot them into a table of features by samples, with pandas's "
                "DataFrame.pivot or R's tidyr::pivot_wider"
            )


def _has_samples_in_rows(frame: pd.DataFrame, samples: pd.DataFrame) -> bool:
    in_columns = find_samples(frame.columns, samples.index) >= 0
    if in_columns.sum() == frame.shape[1] and len(frame) > len(samples):
        return False
    in_rows = find_samples(frame.index, samples.index) >= 0
    if not (in_rows.any() or in_columns.any()):
        raise InputError(_no_sample_found(frame, samples))
    if not (in_rows.any() and in_columns.any()):
        return bool(in_rows.any())
    # Both axes have some of the names, as when samples and genes are both numbered.
    share = in_columns.sum() / (in_columns | _unannotated(frame)).sum()
    rows = in_rows.mean(), in_rows.sum() == len(samples)
    columns = share, in_columns.sum() == len(samples)
    if rows == columns:
        raise InputError("Both the rows and the columns of the data are named like the samples: rename one")
    return bool(rows > columns)


def _no_sample_found(frame: pd.DataFrame, samples: pd.DataFrame) -> str:
    message = (
        f"No sample of the sample table ({listing(samples.index, 3)}) is among the data's columns "
        f"({listing(frame.columns[_unannotated(frame)], 3)}) or rows ({listing(frame.index, 3)})."
    )
    for name, column in sorted(samples.astype(str).items(), key=lambda item: -item[1].nunique()):
        if any((find_samples(axis, column.unique()) >= 0).sum() > 1 for axis in frame.axes):
            return (
                f"{message} The names are in its column {quoted(name)}: make that the index, or pass it "
                "as the sample column (--sample-column)"
            )
    if any((find_samples(axis, samples.columns) >= 0).sum() > 1 for axis in frame.axes):
        return f"{message} The sample table has a column for each sample. Transpose it"
    return f"{message} Samples are matched by name, never by position"


def _unannotated(frame: pd.DataFrame) -> Flags:
    """Which columns look like samples."""
    return _holds_measurements(frame) & ~np.array([is_annotation(name) for name in frame.columns], dtype=bool)


def _split_columns(frame: pd.DataFrame, samples: pd.DataFrame | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    names = () if samples is None else samples.index
    is_sample = find_samples(frame.columns, names) >= 0
    if not is_sample.all():
        is_sample |= _unannotated(frame)
    if frame.index.name is not None and find_samples([frame.index.name], names)[0] >= 0:
        raise InputError(
            f"The first column, {quoted(frame.index.name)}, is a sample. It must name the features"
        )
    return _real_values(frame if is_sample.all() else frame.loc[:, is_sample]), frame.loc[:, ~is_sample]


def _split_rows(frame: pd.DataFrame, samples: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    is_sample = find_samples(frame.index, samples.index) >= 0
    is_sample |= [not is_annotation(name) for name in frame.index]
    is_feature = _holds_measurements(frame[is_sample]) & ~frame.columns.isin(samples.columns)
    notes = note_on(frame.columns[~is_feature], "Left out as descriptions of the samples")
    frame = frame if is_feature.all() else frame.loc[:, is_feature]
    return _real_values(frame if is_sample.all() else frame[is_sample]).T, frame[~is_sample].T, notes


def _real_values(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with numpy numbers in every column."""
    if all(isinstance(dtype, np.dtype) and _is_numeric(dtype) for dtype in set(frame.dtypes)):
        return frame
    is_text = np.array([not _is_numeric(dtype) for dtype in frame.dtypes])
    values, texts = np.empty(frame.shape), frame.loc[:, is_text]
    values[:, ~is_text] = frame.loc[:, ~is_text].to_numpy(dtype=np.float64, na_value=np.nan)
    cells = list(map(str, texts.astype(object).mask(texts.isna(), "").to_numpy().ravel()))
    block = as_block(cells)
    try:
        numbers = to_numbers(block, decimal_mark([block], "\t", quoted, may_be_counts=True))
    except NotANumberError as error:
        row, column = divmod(error.args[0], texts.shape[1])
        raise InputError(
            f"{quoted(cells[error.args[0]])} in row {quoted(texts.index[row])}, column "
            f"{quoted(texts.columns[column])}, is not a number"
        ) from None
    values[:, is_text] = numbers.reshape(texts.shape)
    return pd.DataFrame(values, index=frame.index, columns=frame.columns, copy=False)
