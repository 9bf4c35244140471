"""What every result has: a part for each cell type, a record of what was left out, and a summary."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, ClassVar, Generic, Self, TypeVar

import pandas as pd

from cytepool import stats
from cytepool.errors import InputError, listing
from cytepool.release import installed_versions
from cytepool.results.parts import FittedPart, Part
from cytepool.results.summaries import Line, dropped_lines, merge_lines, once_each
from cytepool.study.dataset import Dropped, dropped_table

PREVIEW_ROWS = 5

AnyPart = TypeVar("AnyPart", bound=Part)
AnyFittedPart = TypeVar("AnyFittedPart", bound=FittedPart)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Generic[AnyPart]):
    """The base of the results. `result["B cell"]` is the result for one cell type of a cube.

    A list chooses several. P-values are then adjusted across those alone.

    Attributes:
        analysis: The name of the function that made it.
        options: That function's options as they were resolved, without `samples` and `client`.
        parts: The analysis of each cell type. A bulk study has one, under None.
        left_out: What is in no part, such as a cell type that failed. `dropped` includes it.
        versions: Those of cytepool and its libraries when the analysis ran.
    """

    title: ClassVar[str]

    analysis: str
    options: Mapping[str, Any]
    parts: Mapping[str | None, AnyPart]
    left_out: tuple[Dropped, ...] = ()
    versions: Mapping[str, str] = field(default_factory=installed_versions)

    @property
    def cell_types(self) -> tuple[str, ...]:
        """The cell types analysed. Empty for a bulk study."""
        return tuple(name for name in self.parts if name is not None)

    @property
    def part(self) -> AnyPart:
        """The only part, with the arrays behind the tables."""
        if len(self.parts) > 1:
            raise InputError(f"Choose one cell type first, as in result[{self.cell_types[0]!r}]")
        return next(iter(self.parts.values()))

    @property
    def formula(self) -> str:
        """The model that was asked for."""
        return str(next(iter(self.parts.values())).formula)

    @property
    def samples(self) -> pd.DataFrame:
        """The rows of the sample table that were analysed."""
        return self.part.data.samples.copy()

    @property
    def dropped(self) -> pd.DataFrame:
        """Each sample, feature, cell type, term or test left out: `kind`, `name`, `rule`, `cell_type`."""
        table = dropped_table(self.dropped_records())
        return table if self.cell_types else table.drop(columns="cell_type")

    def summary(self) -> str:
        """The model, each variable's type and reference level, the methods used and what was dropped."""
        lines = once_each(self.lines())
        width = max(len(label) for label, _ in lines)
        return "\n".join([self.title, *(f"  {label:<{width}}  {text}" for label, text in lines)])

    def __getitem__(self, cell_types: str | Sequence[str]) -> Self:
        names = list(cell_types) if pd.api.types.is_list_like(cell_types) else [cell_types]
        if unknown := [name for name in names or [cell_types] if name not in self.cell_types]:
            known = listing(self.cell_types, 30) or "none, as it is a bulk study"
            raise KeyError(f"A result is indexed by cell type, not by {unknown[0]!r}. This one has {known}")
        return replace(self, parts={str(name): self.parts[str(name)] for name in names}, left_out=())

    def __iter__(self) -> Iterator[str]:
        return iter(self.cell_types)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        cell = 'style="text-align: left; vertical-align: top"'
        rows = "".join(
            f"<tr><th {cell}>{escape(label)}</th><td {cell}>{escape(text)}</td></tr>"
            for label, text in once_each(self.lines())
        )
        html = f"<table><caption>{self.title}</caption>{rows}</table>"
        if preview := self._preview():
            html += f"<p>{escape(preview[0])}</p>{preview[1].to_html(float_format='{:.3g}'.format, border=0)}"
        # Notebooks typeset text between dollar signs, except under these classes.
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'

    def _preview(self) -> tuple[str, pd.DataFrame] | None:
        """A heading and a few rows, for a notebook."""
        return None

    def dropped_records(self) -> list[Dropped]:
        """`dropped`, with the names that one rule left out together."""
        return [*self.left_out, *(each for part in self.parts.values() for each in part.all_dropped())]

    def lines(self) -> list[Line]:
        """The labels and texts of the summary."""
        lines = merge_lines({name: list(part.lines()) for name, part in self.parts.items()})
        return lines + dropped_lines(self.dropped_records())

    def stacked(self, tables: Mapping[str | None, pd.DataFrame]) -> pd.DataFrame:
        """The parts' tables as one, after a `cell_type` column if there are cell types."""
        if not self.cell_types:
            return tables[None]
        for name, table in tables.items():
            table.insert(0, "cell_type", name)
        return pd.concat(tables.values())


@dataclass(frozen=True, eq=False, repr=False)
class FittedResult(Result[AnyFittedPart]):
    """The base of the results that hold fitted models. For a cube, choose a cell type first."""

    @property
    def expression(self) -> pd.DataFrame:
        """The log expression that was fitted, features by samples."""
        return self.part.data.labelled(self.part.data.values)

    @property
    def residuals(self) -> pd.DataFrame:
        """The values minus the fixed and predicted random effects, features by samples."""
        return self.part.data.labelled(self.part.fit.residuals)

    @property
    def fitted_values(self) -> pd.DataFrame:
        """The fixed effects plus the predicted random effects, features by samples."""
        return self.part.data.labelled(self.part.fit.fitted_values)

    def remove_terms(self, terms: str | Sequence[str]) -> pd.DataFrame:
        """The log expression without the fitted effects of `terms`, features by samples.

        Terms are fixed, such as "age", or random, such as "batch" or "(1|batch)". Each feature keeps its
        average level. This is for plots and clustering: test with the terms in the model instead.
        """
        part = self.part
        return part.data.labelled(part.data.values - stats.term_effects(part.fit, terms))
