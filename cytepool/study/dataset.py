"""One study's values with their labels and what was left out, in the form that every analysis works on."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cytepool import stats
from cytepool.arrays import Flags, Floats, Frozen, Integers, Labels
from cytepool.errors import InputError, listing, quoted, suggestion
from cytepool.formula import Design
from cytepool.options import VoomOptions
from cytepool.stats.numerics.status import LABELS, NO_COUNTS, Status
from cytepool.study.cube_design import CubeDesign

Kind = Literal["sample", "feature", "cell type", "term", "test", "cell"]

CELL_RATIO_UNITS = "The values are centred log-ratios of numbers of cells, so logFC is in natural logarithms"
_SYMBOLS = re.compile(r".*symbols?|.*gene.?names?|feature.?name", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Dropped:
    """The `names` of one `kind` that one `rule` left out, in one cell type or in all.

    Genes keep their `symbols`, if the annotation has them, so that a reader can still find them.
    """

    kind: Kind
    names: Sequence[object] | pd.Index
    rule: str
    cell_type: str | None = None
    symbols: pd.Index | None = None


def symbol_column(annotation: pd.DataFrame) -> int | None:
    """The place of the annotation's column of gene symbols, which is known by its name."""
    return next((place for place, name in enumerate(annotation) if _SYMBOLS.fullmatch(str(name))), None)


def dropped_table(records: Sequence[Dropped]) -> pd.DataFrame:
    """One row for each name: its kind, the name, the rule and the cell type."""
    rows = [(each.kind, name, each.rule, each.cell_type) for each in records for name in each.names]
    return pd.DataFrame(rows, columns=["kind", "name", "rule", "cell_type"])


@dataclass(frozen=True, eq=False, repr=False)
class Weighting:
    """How voom weighted a dataset.

    Attributes:
        design: The model behind the filter and the weights.
        options: The options that it ran with.
        normalization: The dataset's `normalization`.
        correlation: The correlation within blocks that the second pass used, if there are blocks.
        result: The arrays, the span, the trend and any quality weights.
        has_offsets: Whether each count had a library size of its own.
    """

    design: Design
    options: VoomOptions
    normalization: str
    correlation: float | None
    result: stats.VoomResult
    has_offsets: bool = False


@dataclass(frozen=True, eq=False)
class Dataset(Frozen):
    """A bulk study, or one cell type of a cube. Its arrays are read-only, so that fits need not copy them.

    Attributes:
        values: (n_samples, n_features) counts or log expression, of any real type and layout.
        features: The names of the columns of `values`. They may repeat.
        annotation: A row for each feature.
        samples: A row for each row of `values`.
        library_sizes: (n_samples,) library sizes, as they came with the counts or as voom counted them.
        keeps_library_sizes: Whether they were given on purpose, and are not counted again after the filter.
        offsets: (n_samples, n_features) beside counts, the natural logarithm of a factor for each count.
        norm_factors: (n_samples,) normalisation factors, as they came or as they were calculated.
        normalization: The method behind those factors, or "given" if they came with the counts.
        shifts: How far those factors moved the log2 fold changes of each term that they centred.
        weights: (n_samples,) or (n_samples, n_features) precision weights.
        detected: (n_samples, n_features) beside log expression, where the count was not zero, if known.
        digests: (n_samples,) numbers by which the samples' raw values are known in another study.
        is_log: Whether the values are known to be log expression.
        are_cell_ratios: Whether they are crumblr's natural log-ratios of numbers of cells.
        samples_in_rows: Whether the user's matrix had a row for each sample.
        in_table_order: Whether the user's sample table listed the samples as the matrix did.
        layers: The names of the other matrices that the data had, for messages.
        weighting: How voom made the values and weights, if it did.
        cell_type: In a cube, the name of the cell type.
        all_samples: In a cube, the sample rows of every cell type.
        cube_designs: In a cube, the design that the cell types share, by the text of its formula.
        dropped: What has been left out so far.
        notes: What the summary should say about the input.
    """

    values: NDArray[Any]
    features: pd.Index
    annotation: pd.DataFrame
    samples: pd.DataFrame
    library_sizes: Floats | None = None
    keeps_library_sizes: bool = False
    offsets: Floats | None = None
    norm_factors: Floats | None = None
    normalization: str = "given"
    shifts: Mapping[str, float] = field(default_factory=dict)
    weights: Floats | None = None
    detected: Flags | None = None
    digests: NDArray[np.uint64] | None = None
    is_log: bool = False
    are_cell_ratios: bool = False
    samples_in_rows: bool = False
    in_table_order: bool = True
    layers: tuple[str, ...] = ()
    weighting: Weighting | None = None
    cell_type: str | None = None
    all_samples: pd.DataFrame | None = None
    cube_designs: Mapping[str, CubeDesign] = field(default_factory=dict)
    dropped: tuple[Dropped, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def noun(self) -> str:
        """What summaries, plots and reports call one of the features."""
        return "cell type" if self.are_cell_ratios else "gene"

    @property
    def is_pseudobulk_counts(self) -> bool:
        """Whether this is a cell type of a cube that voom has not yet weighted."""
        return self.cell_type is not None and self.weighting is None

    def keep_samples(self, keep: Flags, rule: str) -> Self:
        """These samples alone. The others are recorded as dropped by `rule`."""
        if keep.all():
            return self
        names = ("values", "library_sizes", "norm_factors", "offsets", "weights", "detected", "digests")
        kept = {name: getattr(self, name)[keep] for name in names if getattr(self, name) is not None}
        dropped = (*self.dropped, Dropped("sample", self.samples.index[~keep], rule, self.cell_type))
        return replace(self, samples=self.samples.loc[keep], dropped=dropped, **kept)

    def without_empty_samples(self) -> Self:
        """Without the samples whose values are all missing, unless that is every sample."""
        if not np.isnan(self.values[:, :1]).any():  # This rules out most data.
            return self
        is_empty = np.isnan(self.values).all(axis=1)
        return self.keep_samples(~is_empty | is_empty.all(), "no values")

    def keep_features(self, keep: Flags, rule: str) -> Self:
        """These features alone. The others are recorded as dropped by `rule`."""
        if keep.all():
            return self
        arrays = {name: getattr(self, name) for name in ("values", "offsets", "weights", "detected")}
        kept: Any = {
            name: np.compress(keep, array, axis=1) for name, array in arrays.items() if np.ndim(array) == 2
        }
        column = symbol_column(self.annotation)
        symbols = None if column is None else pd.Index(self.annotation.iloc[:, column].array[~keep])
        dropped = (*self.dropped, Dropped("feature", self.features[~keep], rule, self.cell_type, symbols))
        return replace(
            self, features=self.features[keep], annotation=self.annotation.loc[keep], dropped=dropped, **kept
        )

    def with_note(self, note: str) -> Self:
        """The same data, with one more line for the summary."""
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, note])))

    def qualified(self, status: Labels) -> Labels:
        """The status of fits to these values, which cannot tell that some were made from zeros alone."""
        empty = self.undetected()
        return np.where(empty & (status == LABELS[Status.OK]), NO_COUNTS, status) if empty.any() else status

    def undetected(self, samples: Flags | slice = slice(None)) -> Flags:
        """The features that are known to have no count in these samples."""
        if self.detected is None:
            return np.zeros(len(self.features), dtype=bool)
        return ~np.logical_or.reduce(self.detected[samples], axis=0)

    def labelled(self, array: NDArray[Any]) -> pd.DataFrame:
        """An (n_samples, n_features) array as a table of features by samples, without a copy."""
        return pd.DataFrame(array.T, index=self.features, columns=self.samples.index, copy=False)


def positions(index: pd.Index, features: Any) -> Integers:
    """Where one feature, or each of several, stands in `index`. A repeated name gives all its places.

    A number, such as an Entrez id, is the same name as its text.
    """
    names = list(features) if pd.api.types.is_list_like(features) else [features]
    if not names:
        raise InputError("Name at least one gene")
    if not all(name in index for name in names):
        index, names = index.map(str), [str(name) for name in names]
    for name in names:
        if not isinstance(name, Hashable) or name not in index:
            raise InputError(
                f"{quoted(name)} is not among the genes analysed.{suggestion(name, index.unique())} They are "
                f"named like {listing(index.unique()[:2])}, and result.dropped lists those left out"
            )
    return index.get_indexer_for(names).astype(np.int64)


def position(index: pd.Index, feature: Hashable) -> int:
    """Where the only feature of this name stands in `index`."""
    found = positions(index, [feature])
    if len(found) > 1:
        raise InputError(
            f"{len(found)} genes are named {quoted(feature)}, so it is unclear which is meant. Give them "
            "distinct names"
        )
    return int(found[0])
