"""Tell the samples of a table from its annotation, whichever way round it is."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from cytepool.arrays import Flags
from cytepool.errors import InputError, listing, quoted
from cytepool.files.headings import is_annotation, is_row_name, is_sample_property, naming_column
from cytepool.files.labels import note_on
from cytepool.files.layouts import refuse_export
from cytepool.files.matching import find_samples, listed_samples, match_samples, refuse_ambiguous_names
from cytepool.files.numerals import decimal_mark, is_mostly_numeric, join_cells, to_numbers
from cytepool.files.sample_tables import one_row_each, require_table

_ROWS_INSPECTED, _FIRST_COLUMNS = 200, 20
_MATRICES = ("values", "weights", "offsets", "lengths")
_HTSEQ = ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]
_STAR = ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]
_UNASSIGNED = [*_HTSEQ, *(f"__{name}" for name in _HTSEQ), *_STAR]
_TOTAL = re.compile(r"(?:grand )?(?:total|sum)s?(?:[ _.](?:counts?|reads))?:?|lib(?:rary)?[ _.]?sizes?")
_AVERAGES = {"mean": "mean", "average": "mean", "median": "median"}
FEWEST_ROWS = 5
"""In a smaller table, one row may be the sum of the others by chance."""

SUMMARY_ROW = "a summary of the reads, not a feature"
UNLISTED = "not in the sample table"
"""The rule of `only_listed`, and the key in an AnnData's `uns` of the samples that it left out."""
LeftOut = tuple[Literal["sample", "feature"], list[object], str]


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """Measurements of genes in samples, with whatever came with them.

    Attributes:
        values: Genes by samples. Gene names may repeat.
        annotation: The other columns, with the rows of `values`.
        samples: The sample table that the file held, a row for each column of `values`, or None.
        library_sizes: One for each sample, or None. Those of log expression are already normalised.
        norm_factors: One for each sample, or None.
        weights: Precision weights, labelled as `values` is, or None.
        is_log: Whether the file says that the values are log expression.
        notes: How the table was read, in words for a summary.
        layer: The assay that the values are, if the file had assays.
        dropped: The samples and genes that were left out: their kind, their names and the rule.
        source: The file that it was read from, which a result will not replace.
        offsets: The natural logarithm of a library size for each count, labelled as `values` is, or None.
        lengths: Each gene's length in each sample, or any factor that acts as one, or None.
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
    dropped: tuple[LeftOut, ...] = ()
    source: Path | None = None
    offsets: pd.DataFrame | None = None
    lengths: pd.DataFrame | None = None

    def __repr__(self) -> str:
        size = "<Expression of {:,} genes by {:,} samples, in .values>".format(*self.values.shape)
        dropped = [f"Left out {listing(names)}: {rule}" for _, names, rule in self.dropped]
        return "\n".join([size, *self.notes, *dropped])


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
        feature_column: As for `read_data`. It may also name the index, or be "" for one without a name.

    Returns:
        The measurements as genes by samples, their annotation, and what was left out.

    >>> frame = pd.DataFrame({"Length": [900, 500], "a.1": [3, 0], "a.2": [5, 1]}, index=["g1", "g2"])
    >>> expression = split_table(frame, pd.DataFrame(index=["a-2", "a-1"]))
    >>> list(expression.values), list(expression.annotation)
    (['a-1', 'a-2'], ['Length'])
    """
    require_table("data", frame)
    if frame.size == 0:
        raise InputError(f"The data have {len(frame)} rows and {frame.shape[1]} columns of values")
    samples = None if samples is None else one_row_each(samples)
    refuse_export([frame.columns], samples)
    frame = with_names(frame, samples, feature_column)
    if feature_column is None:
        refuse_repeats(frame)
    if samples is not None and _has_samples_in_rows(frame, samples):
        expression = _split_rows(frame, samples)
    else:
        names = () if samples is None else samples.index
        if (first := frame.index.name) is not None and find_samples([first], names)[0] >= 0:
            raise InputError(f"The first column, {quoted(first)}, is a sample. It must name the genes")
        if not (is_sample := find_samples(frame.columns, names) >= 0).all():
            is_sample |= _unannotated(frame)
        if feature_column is None and is_sample[0] and is_sample.sum() != len(names):
            _refuse_counts_as_names(frame.loc[:, ~is_sample])
        values = _real_values(frame if is_sample.all() else frame.loc[:, is_sample])
        expression = Expression(values, frame.loc[:, ~is_sample])
    if expression.values.size == 0:
        raise InputError(f"The data have no column of measurements, only {listing(frame.columns)}")
    if samples is not None:
        expression = with_samples(expression, samples, only_listed)
    else:
        match_samples(expression.values.columns, expression.values.columns)
    values, annotation, dropped = expression.values, expression.annotation, expression.dropped
    if (flags := summary_rows(values.index, values.to_numpy())).any():
        dropped += (("feature", list(values.index[flags]), SUMMARY_ROW),)
        values, annotation = values[~flags], annotation[~flags]
    notes = note_on(annotation.columns, "Kept as annotation, not samples")
    return Expression(values, annotation, notes=tuple(notes), dropped=dropped)


def with_samples(expression: Expression, samples: pd.DataFrame, only_listed: bool) -> Expression:
    """The expression with its samples named as in `samples` and, if asked, without the others."""
    labels, dropped = expression.values.columns, expression.dropped
    refuse_ambiguous_names(labels, samples)
    keep = listed_samples(labels, samples.index) if only_listed else np.full(len(labels), True)
    if not keep.all():
        dropped += (("sample", list(labels[~keep]), UNLISTED),)
    names = samples.index[match_samples(labels[keep], samples.index)]
    parts = {}
    for field in (*_MATRICES, "samples", "library_sizes", "norm_factors"):
        if (part := getattr(expression, field)) is not None:
            axis = int(field in _MATRICES)
            parts[field] = part.copy(deep=False) if keep.all() else part.take(np.flatnonzero(keep), axis=axis)
            setattr(parts[field], ("index", "columns")[axis], names)
    return replace(expression, **parts, dropped=dropped)


def with_features(expression: Expression, chosen: str | None) -> Expression:
    """The expression with its features named by a column of its annotation, or else checked for repeats."""
    if chosen is None:
        refuse_repeats(expression.annotation, is_wide=True)
        return expression
    annotation = with_names(expression.annotation, None, chosen)
    tables = {field: getattr(expression, field) for field in _MATRICES}
    parts = {field: part.set_axis(annotation.index) for field, part in tables.items() if part is not None}
    return replace(expression, **parts, annotation=annotation)


def _holds_measurements(frame: pd.DataFrame) -> Flags:
    """Which columns are numbers, even as text, but not as categories."""
    flags = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], dtype=bool)
    for index in np.flatnonzero(~flags):
        column = frame.iloc[:, index]
        flags[index] = column.dtype != "category" and is_mostly_numeric(map(str, column.dropna()))
    return flags


def with_names(frame: pd.DataFrame, samples: pd.DataFrame | None, chosen: str | None) -> pd.DataFrame:
    """A table whose rows are only numbered takes their names from its first column, or one of samples."""
    is_index = chosen == (frame.index.name or "") and chosen not in frame.columns
    if is_index or (chosen is None and not isinstance(frame.index, pd.RangeIndex)):
        return frame
    top = frame.iloc[:_ROWS_INSPECTED].to_numpy(dtype=object)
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


def refuse_repeats(frame: pd.DataFrame, *, is_wide: bool = False) -> None:
    """Refuse rows whose names are mostly repeats, as in a long table or under a column of gene classes."""
    names = frame.index.unique()
    if len(frame) < 4 or 2 * len(names) > len(frame):
        return
    if 2 * len(names) == len(frame) and (is_wide or _unannotated(frame).sum() > 2):  # Two probes a gene.
        return
    labels = frame.loc[:, ~_unannotated(frame)]
    distinct = labels.columns[2 * labels.astype(str).nunique() > len(frame)]
    raise InputError(
        f"The {len(frame):,} rows have only {len(names):,} different names, such as {listing(names, 3)}. If "
        "the data are in long format, or several tables are stacked, pivot them into one table of genes by "
        "samples (DataFrame.pivot, or R's pivot_wider). Otherwise choose the column of names with "
        "feature_column= in files.read_data or files.split_table (--feature-column): "
        f"{listing([*distinct[:3], frame.index.name or ''])}. The last of those keeps the present names"
    )


def _refuse_counts_as_names(annotation: pd.DataFrame) -> None:
    """Refuse rows that are named by numbers beside the samples, if a later column could name them."""
    first, names = annotation.index.name, annotation.index
    may_be_counts = not (first is None or is_annotation(first)) and is_mostly_numeric(map(str, names))
    for name, column in annotation.astype(str).items() if may_be_counts else ():
        if 2 * column.nunique() > len(column) and (is_row_name(name) or not is_mostly_numeric(column)):
            raise InputError(
                f"The first column, {quoted(first)}, may be a sample. Does it or {quoted(name)} name the "
                "genes? Say so with feature_column= (--feature-column), after reset_index() for a DataFrame"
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
    rows = in_rows.mean(), in_rows.sum() == len(samples)
    columns = in_columns.sum() / (in_columns | _unannotated(frame)).sum(), in_columns.sum() == len(samples)
    if rows == columns:
        raise InputError("Both the rows and the columns of the data are named like the samples: rename one")
    return bool(rows > columns)


def _no_sample_found(frame: pd.DataFrame, samples: pd.DataFrame) -> str:
    message = (
        f"No sample of the sample table ({listing(samples.index, 3)}) is among the data's columns "
        f"({listing(frame.columns[_unannotated(frame)], 3)}) or rows ({listing(frame.index, 3)})."
    )
    for axis in frame.axes:
        refuse_ambiguous_names(axis, samples)
    first = re.compile(rf"(?<![^\W_]){re.escape(str(samples.index[0]))}(?![^\W_])") if len(samples) else None
    if first and (longer := [label for axis in frame.axes for label in axis if first.search(str(label))]):
        return f"{message} The data's names are longer, as in {listing(longer, 3)}: take off the rest"
    if any((find_samples(axis, samples.columns) >= 0).sum() > 1 for axis in frame.axes):
        return f"{message} The sample table has a column for each sample. Transpose it"
    return f"{message} Samples are matched by name, never by position"


def _unannotated(frame: pd.DataFrame) -> Flags:
    """Which columns look like samples."""
    return _holds_measurements(frame) & ~np.array([is_annotation(name) for name in frame.columns], dtype=bool)


def _split_rows(frame: pd.DataFrame, samples: pd.DataFrame) -> Expression:
    is_sample = find_samples(frame.index, samples.index) >= 0
    is_sample |= [not is_annotation(name) for name in frame.index]
    is_measured = _holds_measurements(frame[is_sample])
    is_feature = is_measured & ~frame.columns.isin(samples.columns)
    is_feature[:_FIRST_COLUMNS] &= [not is_sample_property(name) for name in frame.columns[:_FIRST_COLUMNS]]
    if is_measured.any() and not is_feature.any():
        raise InputError(
            f"The data's columns of numbers ({listing(frame.columns[is_measured], 3)}) are all in the sample "
            "table too, so they count as descriptions of the samples. Take the genes out of that table"
        )
    dropped: tuple[LeftOut, ...] = ()
    if not is_feature.all():
        dropped = (("feature", list(frame.columns[~is_feature]), "it describes the samples"),)
        frame = frame.loc[:, is_feature]
    values = _real_values(frame if is_sample.all() else frame[is_sample])
    return Expression(values.T, frame[~is_sample].T, dropped=dropped)


def _real_values(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with numpy numbers in every column."""
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(frame.dtypes)):
        return frame
    is_text = np.array([dtype.kind not in "iuf" for dtype in frame.dtypes])
    values, texts = np.empty(frame.shape), frame.loc[:, is_text]
    values[:, ~is_text] = frame.loc[:, ~is_text].to_numpy(dtype=np.float64, na_value=np.nan)
    cells = list(map(str, texts.astype(object).mask(texts.isna(), "").to_numpy().ravel()))

    def place(position: int) -> str:
        row, column = divmod(position, texts.shape[1])
        return f"row {quoted(texts.index[row])}, column {quoted(texts.columns[column])}"

    block = join_cells(cells)
    numbers = to_numbers(block, decimal_mark([block], "\t", quoted, may_be_counts=True), place)
    values[:, is_text] = numbers.reshape(texts.shape)
    return pd.DataFrame(values, index=frame.index, columns=frame.columns, copy=False)


def summary_rows(names: pd.Index, values: np.ndarray) -> Flags:
    """The unassigned reads of HTSeq and STAR, and the rows that add up or average the others.

    A sum is known by its values, under any name. A name such as "Total" needs values that fit it.
    """
    flags = np.array(names.isin(_UNASSIGNED))
    ends = {end: str(names[end]).lower() for end in (0, -1, -2, -3)} if len(names) > 2 else {}
    named = [end for end, name in ends.items() if names_a_summary(name)]
    is_plain = ~flags & ~names.isin(names[named])
    with np.errstate(all="ignore"):
        if len(names) >= FEWEST_ROWS and values.shape[1] > 1:
            for counted in np.ones(len(names), dtype=bool), is_plain:
                rows = np.flatnonzero(is_half(values[:, :1], values[counted, :1]))  # This rules out most.
                if len(rows):
                    flags[rows] |= is_half(values[rows], values[counted]) & values[rows].any(axis=1)
        for end in named:
            others = values[is_plain & ~flags]
            if average := _AVERAGES.get(ends[end]):
                flags[end] |= np.allclose(values[end], pd.DataFrame(others).agg(average), rtol=0.01, atol=0.5)
            else:  # A total may date from before rows were taken out.
                sums = np.nansum(others, axis=0, dtype=np.float64)
                flags[end] |= ((values[end] >= sums / 2) & (sums > 0)).all()
    return flags


def names_a_summary(label: object) -> bool:
    """Whether a label is a word such as "Total" or "Mean"."""
    return (word := str(label).lower()) in _AVERAGES or bool(_TOTAL.fullmatch(word))


def is_half(rows: np.ndarray, table: np.ndarray) -> Flags:
    """Which rows are half of the table's sums, and so the sum of its other rows."""
    sums = np.nansum(table, axis=0, dtype=np.float64)
    return np.asarray(np.isclose(2.0 * rows, sums, rtol=1e-3, atol=0).all(axis=1))
