"""A case: one study, one analysis and its options, as both R and cytepool are to run it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Flags, Floats
from cytepool.errors import InputError
from cytepool.formula import Design, Formula, contrast_matrix, parse_formula, require_columns
from rparity.sample_tables import table_from_json, table_to_json

ANALYSES = (
    "model_matrix",
    "canonical_correlations",
    "limma",
    "limma_voom",
    "dream",
    "dream_voom",
    "variance_partitioning",
    "variance_partitioning_voom",
)
"""What a case can be. The first two need no data, and those that end in `_voom` start from counts."""

_DF_METHODS = ("adaptive", "satterthwaite", "kenward-roger")


@dataclass(frozen=True)
class Options:
    """The options of cytepool's analyses, under the same names, and what to tabulate.

    Attributes:
        coef: The coefficients or contrasts to tabulate. By default the contrasts, or else every coefficient.
        f_test: The coefficients or contrasts of a joint test.
        confint: Whether to compare 95% confidence limits.
        treat_lfc: The threshold of a test for a minimum fold change.
        library_sizes: Library sizes. The filter recomputes them, unless `norm_factors` are given.
        norm_factors: Normalisation factors, to be used in place of `normalization`.
        features: The features to fit. The filter and the normalisation still see all of them.
    """

    contrasts: Mapping[str, str | Sequence[float]] = field(default_factory=dict)
    coef: Sequence[str] = ()
    f_test: Sequence[str] = ()
    confint: bool = False
    treat_lfc: float | None = None
    filter_features: bool = True
    normalization: str = "TMM"
    span: float | str | None = None
    voom_formula: str | None = None
    quality_weights: bool = False
    quantile_normalize: bool = False
    block: str | None = None
    correlation: float | None = None
    exact_contrasts: bool = True
    ddf: str = "adaptive"
    trend: bool = False
    robust: bool = False
    prior_estimator: str | None = None
    library_sizes: Sequence[float] | None = None
    norm_factors: Sequence[float] | None = None
    features: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("coef", "f_test", "features", "library_sizes", "norm_factors"):
            value = getattr(self, name)
            if value is not None:
                numeric = name in ("library_sizes", "norm_factors")
                items = np.atleast_1d(np.asarray(value, dtype=float if numeric else object))
                object.__setattr__(self, name, tuple(items.tolist()))
        object.__setattr__(self, "contrasts", dict(self.contrasts or {}))
        object.__setattr__(self, "ddf", self.ddf.lower())
        if self.ddf not in _DF_METHODS:
            raise InputError(f"R has no equal of ddf={self.ddf!r}: it offers {', '.join(_DF_METHODS)}")

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        default = Options()
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value != getattr(default, name)}


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One analysis of one study.

    Attributes:
        name: A name for reports and files. It is no part of the fingerprint.
        analysis: One of `ANALYSES`.
        data: Counts or log expression, features by samples, with distinct text labels.
        samples: A row for each column of `data`, in the same order.
        formula: The model.
        options: Everything else that the analysis is told.
        weights: Prior weights, (n_samples,) or shaped like `data`.

    >>> samples = pd.DataFrame({"dose": [1, 2, 4]}, index=["a", "b", "c"])
    >>> Case("doses", "model_matrix", None, samples, "~ log2(dose)").design.coefficient_names
    ('(Intercept)', 'log2(dose)')
    """

    name: str
    analysis: str
    data: pd.DataFrame | None
    samples: pd.DataFrame
    formula: str
    options: Options = field(default_factory=Options)
    weights: Floats | None = None

    def __post_init__(self) -> None:
        if self.analysis not in ANALYSES:
            raise InputError(f"analysis must be one of {', '.join(ANALYSES)}, got {self.analysis!r}")
        require_columns(self.columns, self.samples)
        if self.analysis in ANALYSES[:2]:
            return
        data = self.data
        if data is None or list(data.columns) != list(self.samples.index) or not data.index.is_unique:
            raise InputError(
                "data must have distinct features, and a column for each row of samples, in order"
            )
        if self.weights is not None and np.shape(self.weights) not in (data.shape, data.shape[1:]):
            raise InputError(f"weights must have shape {data.shape[1:]} or {data.shape}")
        if self.mixed and (self.analysis.startswith("limma") or self.options.block):
            raise InputError("random terms need dream: they go with neither limma nor block")

    def __repr__(self) -> str:
        size = f"{len(self.samples)} samples" + ("" if self.data is None else f", {len(self.data)} features")
        return f"<Case {self.name}: {self.analysis} of {self.formula}; {size}; {self.options.changed()}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # Hypothesis would otherwise print every field.

    @classmethod
    def from_study(
        cls,
        data: Any,
        formula: str,
        *,
        samples: pd.DataFrame | None = None,
        analysis: str = "dream_voom",
        name: str = "study",
        **options: Any,
    ) -> "Case":
        """The case for a call of `getattr(cytepool, analysis)` with these arguments, and any `Options`."""
        from rparity.user_studies import study_case

        return study_case(name, analysis, data, samples, formula, options)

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
        return self.analysis.endswith("_voom")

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
        return Design.from_formula(self.voom_model, self.samples.loc[self.complete])

    def given(self, name: str) -> Floats | None:
        """The option "library_sizes" or "norm_factors", for the complete samples."""
        values = getattr(self.options, name)
        return None if values is None else np.array(values)[self.complete]

    def passing_filter(self) -> Flags:
        """Which features cytepool goes on to analyse."""
        assert self.data is not None
        if not (self.from_counts and self.options.filter_features):
            return np.ones(len(self.data), dtype=bool)
        counts = self.data.to_numpy(dtype=float).T[self.complete]
        sizes, factors = self.given("library_sizes"), self.given("norm_factors")
        sizes = (counts.sum(axis=1) if sizes is None else sizes) * (1 if factors is None else factors)
        return stats.filter_by_expression(counts, self.voom_design.matrix, library_sizes=sizes)

    @property
    def tabulated(self) -> tuple[str, ...]:
        """The coefficients and contrasts that get a table."""
        return tuple(self.options.coef or self.options.contrasts or self.design.coefficient_names)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """A row for each tabulated or jointly tested column, over the coefficients."""
        coefficients = list(self.design.coefficient_names)
        rows = dict(zip(coefficients, np.eye(len(coefficients)), strict=True))
        if self.options.contrasts:
            rows.update(zip(*contrast_matrix(self.design, self.options.contrasts), strict=True))
        wanted = list(dict.fromkeys([*self.tabulated, *self.options.f_test]))
        if unknown := [name for name in wanted if name not in rows]:
            raise InputError(f"{unknown[0]!r} is no coefficient or contrast. There are: {', '.join(rows)}")
        return pd.DataFrame([rows[name] for name in wanted], index=wanted, columns=coefficients)

    def with_options(self, **options: Any) -> Self:
        """The same case with some options changed."""
        return replace(self, options=replace(self.options, **options))

    def subset(self, n_features: int, seed: int = 0) -> Self:
        """The case with a seeded choice of the features that pass the filter, since R is slow."""
        assert self.data is not None
        if n_features < 1:
            raise InputError(f"a subset needs at least one feature, got {n_features}")
        features = self.data.index[self.passing_filter()]
        if self.options.features is not None:
            features = features[features.isin(self.options.features)]
        if len(features) <= n_features:
            return self
        chosen = np.random.RandomState(seed).permutation(len(features))[:n_features]
        return self.with_options(features=features[np.sort(chosen)])

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """Everything but the name, as JSON and arrays. Of the sample table, only the columns used."""
        description = {
            "analysis": self.analysis,
            "formula": self.formula,
            "options": self.options.changed(),
            "samples": table_to_json(self.samples[self.columns]),
            "features": None if self.data is None else [str(name) for name in self.data.index],
        }
        given = {"data": self.data, "weights": self.weights}
        arrays = {name: np.asarray(value, dtype="<f8") for name, value in given.items() if value is not None}
        return json.loads(json.dumps(description, default=lambda value: value.tolist())), arrays

    @classmethod
    def from_parts(cls, name: str, description: Mapping[str, Any], arrays: Mapping[str, Floats]) -> Self:
        """The inverse of `to_parts`."""
        samples = table_from_json(description["samples"])
        data = None
        if "data" in arrays:
            data = pd.DataFrame(arrays["data"], index=description["features"], columns=samples.index)
        options = Options(**description["options"])
        analysis, formula = description["analysis"], description["formula"]
        return cls(name, analysis, data, samples, formula, options, arrays.get("weights"))

    def fingerprint(self) -> str:
        """A hash of the inputs and options, which is the same on every machine."""
        description, arrays = self.to_parts()
        digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
        for name, array in arrays.items():
            digest.update(f"{name}{array.shape}".encode())
            digest.update(np.where(np.isnan(array), np.nan, array + 0.0).tobytes())  # One NaN, one zero.
        return digest.hexdigest()
