"""Tell the samples of a table from its annotation, whichever way round it is."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytepool.arrays import Flags
from cytepool.errors import InputError
from cytepool.files.cells import is_mostly_numeric, to_numbers
from cytepool.files.matching import find_samples, match_samples
from cytepool.messages import listing, quoted

_OF = "(?:gene|feature|transcript|tx|exon|exonic|protein|probe|probeset|peak)?"
_MEASURE = re.compile(
    rf"{_OF}(?:(?:eff|effective)?(?:length|len)|width|start|end|stop|position|(?:percent)?gc(?:content|percent)?)"
    r"(?:position|pos|bp)?"
)
_IDENTIFIER = re.compile(rf"{_OF}(?:ids?|idref)?")
_LABEL = re.compile(
    rf"{_OF}(?:names?|symbols?|description|(?:bio)?type|version)|chr|chrom|chromosome(?:name)?|seqnames?"
    r"|strand|(?:entrez|ncbi|ensembl|hgnc|mgi|tax)(?:gene)?(?:ids?)?"
)
_HTSEQ = ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]
_STAR = ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]
_TALLIES = [*_HTSEQ, *(f"__{name}" for name in _HTSEQ), *_STAR]
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum):?", re.IGNORECASE)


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
    """

    values: pd.DataFrame
    annotation: pd.DataFrame
    samples: pd.DataFrame | None = None
    library_sizes: pd.Series | None = None
    norm_factors: pd.Series | None = None
    weights: pd.DataFrame | None = None
    is_log: bool = False
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        size = "<Expression of {:,} features by {:,} samples>".format(*self.values.shape)
        return "\n".join([size, *self.notes])


def _is_named(pattern: re.Pattern[str], name: object) -> bool:
    letters = re.sub(r"[\W_]", "", str(name)).lower()
    return bool(letters and pattern.fullmatch(letters))


def is_gene_measure(name: object) -> bool:
    """Whether a column of this name holds a feature's length, position or the like."""
    return _is_named(_MEASURE, name)


def is_feature_identifier(name: object) -> bool:
    """Whether this is a name like "gene_id"."""
    return _is_named(_IDENTIFIER, name)


def is_annotation(name: object) -> bool:
    """Whether a column of this name describes the features, even if it holds numbers."""
    return any(_is_named(pattern, name) for pattern in (_MEASURE, _IDENTIFIER, _LABEL))


def split_table(frame: pd.DataFrame, samples: pd.DataFrame | None = None) -> Expression:
    """Split a table into measurements and annotation.

    The sample axis is the one whose labels are in `samples.index`, or the columns if `samples` is None.
    The samples keep their order and take the sample table's spelling. Text columns, and those with names
    such as Length, are annotation. Any other column of numbers without a row in `samples` is an error.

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
    frame = _with_identifiers(frame, samples)
    if frame.size == 0:
        raise InputError(f"The data have {len(frame)} rows and {frame.shape[1]} columns of values")
    if samples is not None and _has_samples_in_rows(frame, samples):
        values, annotation, notes = _split_rows(frame, samples)
    else:
        values, annotation, notes = _split_columns(frame, samples)
    if values.size == 0:
        raise InputError(f"The data have no column of measurements, only {listing(frame.columns)}")
    names = values.columns.astype(str) if samples is None else samples.index
    values = values.copy(deep=False)
    positions = match_samples(values.columns, names)
    if samples is not None:
        values.columns = samples.index[positions]
    tallies = _tallies(values)
    if tallies.any():
        notes.append(f"Left out as tallies, not features: {listing(values.index[tallies])}")
        values, annotation = values[~tallies], annotation[~tallies]
    return Expression(values, annotation, notes=tuple(notes))


def _is_numeric(dtype: object) -> bool:
    return getattr(dtype, "kind", "O") in "iuf"


def _holds_measurements(frame: pd.DataFrame) -> Flags:
    """Which columns are numbers, whatever their dtype."""
    flags = np.array([_is_numeric(dtype) for dtype in frame.dtypes], dtype=bool)
    for index in np.flatnonzero(~flags):
        flags[index] = is_mostly_numeric(map(str, frame.iloc[:, index].dropna()))
    return flags


def _with_identifiers(frame: pd.DataFrame, samples: pd.DataFrame | None) -> pd.DataFrame:
    """A table whose rows are only numbered takes their names from its first column, if that has names."""
    if not isinstance(frame.index, pd.RangeIndex) or frame.shape[1] == 0:
        return frame
    name, first = frame.columns[0], frame.iloc[:, 0]
    if samples is not None and find_samples([name], samples.index)[0] >= 0:
        return frame
    is_named = is_annotation(name) and not is_gene_measure(name)
    if (
        is_named
        or (samples is not None and name == samples.index.name)
        or not _holds_measurements(first.to_frame())[0]
    ):
        return frame.iloc[:, 1:].set_axis(pd.Index(first, name=name))
    return frame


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
    for name, column in samples.items():
        if column.is_unique and any((find_samples(axis, column) >= 0).sum() > 1 for axis in frame.axes):
            return (
                f"{message} The names are in its column {quoted(name)}: make that the index, or pass it "
                "as the sample column (--sample-column)"
            )
    return f"{message} Samples are matched by name, never by position"


def _unannotated(frame: pd.DataFrame) -> Flags:
    """Which columns look like samples."""
    return _holds_measurements(frame) & ~np.array([is_annotation(name) for name in frame.columns], dtype=bool)


def _split_columns(
    frame: pd.DataFrame, samples: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    is_sample = _unannotated(frame)
    if samples is not None:
        is_sample |= find_samples(frame.columns, samples.index) >= 0
        if frame.index.name is not None and find_samples([frame.index.name], samples.index)[0] >= 0:
            raise InputError(
                f"The first column, {quoted(frame.index.name)}, is a sample. It must name the features"
            )
    annotation = frame.loc[:, ~is_sample]
    notes = [f"Kept as annotation, not samples: {listing(annotation.columns)}"] * (not is_sample.all())
    return _real_values(frame if is_sample.all() else frame.loc[:, is_sample]), annotation, notes


def _split_rows(frame: pd.DataFrame, samples: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    is_sample = find_samples(frame.index, samples.index) >= 0
    is_sample |= [not is_annotation(name) for name in frame.index]
    is_feature = _holds_measurements(frame[is_sample]) & ~frame.columns.isin(samples.columns)
    notes = []
    if not is_feature.all():
        notes.append(f"Left out as descriptions of the samples: {listing(frame.columns[~is_feature])}")
        frame = frame.loc[:, is_feature]
    if not is_sample.all():
        notes.append(f"Kept as annotation, not samples: {listing(frame.index[~is_sample])}")
    return _real_values(frame if is_sample.all() else frame[is_sample]).T, frame[~is_sample].T, notes


def _real_values(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with numpy numbers in every column."""
    if all(isinstance(dtype, np.dtype) and _is_numeric(dtype) for dtype in set(frame.dtypes)):
        return frame
    values = np.empty(frame.shape)
    for index, (name, column) in enumerate(frame.items()):
        if _is_numeric(column.dtype):
            values[:, index] = column.to_numpy(dtype=np.float64, na_value=np.nan)
            continue
        cells = ["" if absent else str(cell) for cell, absent in zip(column, column.isna(), strict=True)]
        try:
            values[:, index] = to_numbers(cells, ".")
        except ValueError as error:
            row = frame.index[[cell.strip() for cell in cells].index(str(error))]
            raise InputError(
                f"{quoted(error)} in row {quoted(row)}, column {quoted(name)}, is not a number"
            ) from None
    return pd.DataFrame(values, index=frame.index, columns=frame.columns, copy=False)


def _tallies(values: pd.DataFrame) -> Flags:
    """The rows in which HTSeq and STAR count unassigned reads, and a spreadsheet's row of totals."""
    flags = np.array(values.index.isin(_TALLIES))
    for row in (0, -1) if len(values) > 2 else ():
        name = str(values.index[row])
        if _TOTAL.fullmatch(name) or not name:
            # SUM could be a gene, and a row without a name a feature, unless it adds up the others.
            flags[row] = "total" in name.lower() or np.allclose(2 * values.iloc[row], values.sum(), rtol=1e-3)
    return flags
