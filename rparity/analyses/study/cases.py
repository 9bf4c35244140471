"""A case that is one study, one formula and its options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError
from cytepool.formula import (
    Design,
    Formula,
    contrast_matrix,
    parse_formula,
    require_columns,
    require_estimable,
)
from cytepool.options import among
from rparity import bridge
from rparity.analyses.study.options import FOR_TABLES, R_PREPARATION, Options
from rparity.engine import Call, Case, Ledger
from rparity.engine.cases import Parts
from rparity.engine.stored_tables import table_from_json, table_to_json

_TELLING_SHARE = 0.4


@dataclass(frozen=True, eq=False, repr=False)
class StudyCase(Case):
    """One analysis of one study.

    Attributes:
        data: Counts or log expression, features by samples, with distinct text labels. It may be empty.
        samples: A row for each column of `data`, in the same order.
        formula: The model, as the user wrote it.
        options: Everything else that the analysis is told.
        weights: Prior weights, (n_samples,) or shaped like `data`.
        r_function: The analysis in R.
        function_name: The analysis in cytepool, by its dotted name.
        on_values: For an analysis of counts, that of log expression which it goes on with.
    """

    r_function: ClassVar[str]
    function_name: ClassVar[str]
    on_values: ClassVar["type[StudyCase] | None"] = None

    data: pd.DataFrame
    samples: pd.DataFrame
    formula: str
    options: Options = field(default_factory=Options)
    weights: Floats | None = None

    @classmethod
    def of(
        cls,
        name: str,
        data: pd.DataFrame,
        samples: pd.DataFrame,
        formula: str,
        weights: Any = None,
        **options: Any,
    ) -> Self:
        """The case with these `Options`."""
        return cls(name, data, samples, formula, Options(**options), weights)

    @classmethod
    def function(cls) -> Any:
        """The public function."""
        return resolve_name(cls.function_name)

    def __post_init__(self) -> None:
        require_columns(self.columns, self.samples)
        data = self.data
        if len(data) and (list(data.columns) != list(self.samples.index) or not data.index.is_unique):
            raise InputError(
                "data must have no gene twice, and a column for each row of samples, in the same order"
            )
        if self.weights is not None and np.shape(self.weights) not in (data.shape, data.shape[1:]):
            raise InputError(f"weights must have shape {data.shape[1:]} or {data.shape}")

    def __repr__(self) -> str:
        size = f"{len(self.samples)} samples, {len(self.data)} features"
        return f"<Case {self.name}: {self.analysis} of {self.formula}; {size}; {self.options.changed()}>"

    @cached_property
    def model(self) -> Formula:
        """The parsed formula."""
        return parse_formula(self.formula)

    @cached_property
    def voom_model(self) -> Formula:
        """The formula behind the filter and the weights."""
        return parse_formula(self.options.voom_formula or self.model)

    @property
    def mixed(self) -> bool:
        """Whether the formula has random terms."""
        return self.model.has_random_terms

    @property
    def from_counts(self) -> bool:
        """Whether `data` holds counts."""
        return self.on_values is not None

    @property
    def columns(self) -> list[str]:
        """The columns of `samples` that the analysis uses."""
        block = [] if self.options.block is None else [self.options.block]
        return list(dict.fromkeys([*self.model.variables, *self.voom_model.variables, *block]))

    @cached_property
    def complete(self) -> Flags:
        """Which samples have a value in each of `columns`. Both sides leave out the others."""
        return self.samples[self.columns].notna().all(axis=1).to_numpy()

    @cached_property
    def design(self) -> Design:
        """cytepool's design for the complete samples."""
        return Design.from_formula(self.model, self.samples.loc[self.complete])

    @cached_property
    def voom_design(self) -> Design:
        """The design of `voom_model`."""
        if self.options.voom_formula is None:
            return self.design
        return Design.from_formula(self.voom_model, self.samples.loc[self.complete])

    @cached_property
    def block(self) -> np.ndarray | None:
        """Each complete sample's block."""
        column = self.options.block
        return None if column is None else pd.factorize(self.samples.loc[self.complete, column])[0]

    def values_of(self, genes: pd.Index) -> Floats:
        """(n_complete_samples, n_genes) their data."""
        return np.ascontiguousarray(self.data.loc[genes].to_numpy(dtype=float).T[self.complete])

    def weights_of(self, genes: pd.Index) -> Floats | None:
        """Their prior weights, in the same shape."""
        if self.weights is None:
            return None
        weights = np.broadcast_to(self.weights, self.data.shape)
        return weights[np.ix_(self.data.index.get_indexer(genes), self.complete)].T

    def given(self, name: str) -> Floats | None:
        """The option "library_sizes" or "norm_factors", for the complete samples."""
        values = getattr(self.options, name)
        return None if values is None else np.array(values)[self.complete]

    @property
    def counts_again(self) -> bool:
        """Whether the libraries are counted again after the filter."""
        options = self.options
        return options.filter_features and options.norm_factors is None and not options.keep_library_sizes

    def passing_filter(self) -> Flags:
        """Which features cytepool's filter keeps."""
        if not (self.from_counts and self.options.filter_features):
            return np.ones(len(self.data), dtype=bool)
        counts, sizes, factors = (
            self.values_of(self.data.index),
            *map(self.given, ("library_sizes", "norm_factors")),
        )
        sizes = (counts.sum(axis=1) if sizes is None else sizes) * (1 if factors is None else factors)
        limits = {
            name: getattr(self.options, name)
            for name in ("min_count", "min_prop", "min_total_count", "large_n")
        }
        keep = stats.filter_by_expression(counts, self.voom_design.matrix, library_sizes=sizes, **limits)
        return keep | (self.options.low_counts and has_pooled_count(counts, sizes, limits["min_total_count"]))

    def fitted_genes(self) -> pd.Index:
        """Those of them that are to be fitted."""
        genes = self.data.index[self.passing_filter()]
        return genes if self.options.features is None else genes[genes.isin(self.options.features)]

    @property
    def tabulated(self) -> tuple[str, ...]:
        """The coefficients and contrasts that get a table."""
        return tuple(self.options.coef or self.options.contrasts or self.design.coefficient_names)

    @property
    def tested(self) -> dict[str, Any]:
        """Each tabulated or jointly tested column as the user gave it: as text, or as weights."""
        return {
            name: self.options.contrasts.get(name, name) for name in (*self.tabulated, *self.options.f_test)
        }

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """cytepool's reading of `tested`: a row for each, over the coefficients."""
        names, rows = contrast_matrix(self.design, self.tested)
        return pd.DataFrame(rows, index=list(names), columns=list(self.design.coefficient_names))

    def with_options(self, **options: Any) -> Self:
        """The same case with some options changed."""
        return replace(self, options=Options(**self.options.changed() | options))

    def subset(self, n_features: int | None, seed: int = 0, telling: Sequence[str] = ()) -> Self:
        """The case with a `seeded_choice` of the features that pass the filter, since R is slow."""
        features = self.fitted_genes()
        chosen = seeded_choice(features, n_features, seed, telling)
        return self if len(chosen) == len(features) else self.with_options(features=chosen)

    def arguments(self) -> tuple[Any, dict[str, Any]]:
        """The data and the options of the call that a user would make."""
        data: Any = self.data
        weights: Any = self.weights
        if weights is not None:
            weights = (
                pd.Series(weights, data.columns) if weights.ndim == 1 else pd.DataFrame(weights, *data.axes)
            )
        inputs = {"samples": self.samples, "weights": weights, "check_scale": False, "like_r": True}
        sizes, factors = self.options.library_sizes, self.options.norm_factors
        inputs["library_sizes"] = pd.Series(sizes, data.columns) if sizes and not self.counts_again else None
        if factors:
            inputs |= {"norm_factors": pd.Series(factors, data.columns), "normalization": "TMM"}
        given = {name: getattr(self.options, name) for name in R_PREPARATION} | self.options.changed()
        return data, among(self.function(), given | inputs) | {
            name: given[name] for name in FOR_TABLES if name in given
        }

    def run(self) -> Any:
        """cytepool's result."""
        data, options = self.arguments()
        return self.function()(data, self.formula, **among(self.function(), options))

    def check_result(self, ledger: "StudyLedger", result: Any, cell_type: str | None = None) -> Any:
        """Compare every table of a result of this case, or of one of its cell types, with the stages."""
        raise NotImplementedError

    @classmethod
    def remarks(cls, call: Call, result: Any) -> list[str]:
        """What a check has to tell the user of this result, beside the verdict."""
        return []

    def needs_variance_partition(self) -> bool:
        """Whether no other package has anything to say of the case."""
        return self.options.span == "auto"

    def r_call(self, installed: Mapping[str, str | None]) -> tuple[str, dict[str, Any]]:
        options = self.options.for_r() | {"from_counts": self.from_counts}
        options["voom_model"] = r_model(self.options.voom_formula or self.formula)
        has_data, weights = len(self.data) > 0, None
        if self.weights is not None:
            weights = bridge.Matrix(
                pd.DataFrame(np.broadcast_to(self.weights, self.data.shape), *self.data.axes)
            )
        if has_data:
            require_estimable(self.design)
            options |= {"coefficients": self.design.coefficient_names, "coef": self.tabulated}
            options["tested"] = {name: self.tested[name] for name in self.contrasts.index}
        mixed = has_data and (self.mixed or self.voom_model.has_random_terms)
        return self.r_function, {
            "values": bridge.Matrix(self.data) if has_data else None,
            "weights": weights,
            "samples": self.samples[self.columns].sort_index() if has_data else self.samples[self.columns],
            "model": r_model(self.formula),
            "options": options,
            "variance_partition": self.needs_variance_partition()
            or bool(mixed and installed["variancePartition"]),
        }

    def to_parts(self) -> Parts:
        """Of the sample table, only the columns that are used."""
        description = {
            "analysis": self.analysis,
            "formula": self.formula,
            "options": self.options.changed(),
            "samples": table_to_json(self.samples[self.columns]),
            "features": [str(name) for name in self.data.index] or None,
        }
        given = {"data": self.data if len(self.data) else None, "weights": self.weights}
        return Parts.of(description, {name: value for name, value in given.items() if value is not None})

    @classmethod
    def from_parts(cls, name: str, parts: Parts) -> Self:
        description, arrays = parts
        samples = table_from_json(description["samples"])
        data = pd.DataFrame(arrays.get("data"), index=description["features"], columns=samples.index)
        return cls.of(
            name, data, samples, description["formula"], arrays.get("weights"), **description["options"]
        )

    def as_recorded(self, recorded: Parts) -> Self:
        features = recorded.description.get("options", {}).get("features")
        return (
            self.with_options(features=features) if is_same_choice(self.options.features, features) else self
        )

    def changes(self, recorded: Parts) -> list[str]:
        """An option may be spelt otherwise. A contrast recorded as weights is the same as text with them."""
        changed = super().changes(recorded)
        if changed != ["options"]:
            return changed
        theirs, ours = Options(**recorded.description["options"]), self.options.changed()
        if theirs.contrasts and list(theirs.contrasts) == list(self.options.contrasts):
            old, new = (contrast_matrix(self.design, each.contrasts)[1] for each in (theirs, self.options))
            ours |= {"contrasts": theirs.contrasts} if np.array_equal(old, new) else {}
        return [] if ours == theirs.changed() else changed


StudyLedger = Ledger[StudyCase]


def r_model(formula: str) -> dict[str, Any]:
    """A formula for R to parse, with cytepool's reading of it, which says what it may call."""
    return {"text": formula, "checked": parse_formula(formula)}


def has_pooled_count(counts: Floats, sizes: Floats, min_total_count: float) -> Flags:
    """The genes that cytepool's default filter keeps beside `filterByExpr`'s. R does not have this rule."""
    totals = counts.sum(axis=0)
    rates = totals / sizes.sum()
    return (rates >= 2 / np.median(sizes)) & (rates >= 1e-6) & (totals >= min_total_count)


def seeded_choice(
    features: pd.Index, n_features: int | None, seed: int, telling: Sequence[str] = ()
) -> pd.Index:
    """At most `n_features` of them, in their order. Up to two fifths are the first that are `telling`."""
    if n_features is not None and n_features < 1:
        raise InputError(f"a subset needs at least one gene, got {n_features}")
    first = np.empty(0, dtype=int)
    if n_features and len(telling):
        first = features.get_indexer(pd.Index(telling))
        first = first[first >= 0][: int(_TELLING_SHARE * n_features)]
    order = pd.unique(np.append(first, np.random.RandomState(seed).permutation(len(features))))
    return features[np.sort(order[:n_features])]


def is_same_choice(features: Sequence[str] | None, recorded: Sequence[str] | None) -> bool:
    """Whether two choices may have one size and seed. Which genes are telling changes with cytepool."""
    if not (features and recorded) or len(features) != len(recorded):
        return False
    return len(set(features) - set(recorded)) <= _TELLING_SHARE * len(features)
