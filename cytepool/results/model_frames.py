"""What a result holds for a bulk study, or for each cell type of a cube."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cytepool import stats
from cytepool.formula import Design, Formula, ReferenceGrid
from cytepool.results.summaries import (
    Line,
    centering_sentences,
    design_lines,
    size_line,
    weighting_lines,
)
from cytepool.study import Dataset, Dropped
from cytepool.study.cube_design import cube_design


@dataclass(frozen=True, eq=False, repr=False)
class ModelFrame:
    """The values and the model of a bulk study, or of one cell type: a result's `part`.

    Attributes:
        data: The values analysed, with their weights and labels.
        formula: The model that was asked for.
        design: What these samples can fit of it.
        options: The options that it was analysed with.
    """

    data: Dataset
    formula: Formula
    design: Design
    options: Mapping[str, Any]

    def reference_grid(self) -> ReferenceGrid:
        """The grid of the whole study's or cube's design, with these samples as those present."""
        data = self.data
        if data.all_samples is None:
            return ReferenceGrid(Design.from_formula(self.formula, data.samples))
        cube = data.cube_designs.get(str(self.formula)) or cube_design(self.formula, data.all_samples)
        return ReferenceGrid(cube.design, cube.rows(data.cell_type, data.samples))

    def lines(self) -> Iterator[Line]:
        """The lines of the summary."""
        data = self.data
        yield "Formula", str(self.design.formula)
        yield size_line(data)
        yield "Defaults", "R's (like_r)" if self.options.get("like_r") else "cytepool's (like_r gives R's)"
        yield from design_lines(self.design)
        if data.weighting is not None:
            yield from weighting_lines(data.weighting, self.design)
        yield from (("Centring", sentence) for sentence in centering_sentences(data))
        yield from (("Note", note) for note in data.notes)

    def all_dropped(self) -> Iterator[Dropped]:
        """What was left out."""
        yield from self.data.dropped

    def resolved(self) -> dict[str, Any]:
        """What the data decided, for the record of a run."""
        voom = self.data.weighting
        return {
            "formula": str(self.design.formula),
            "n_samples": len(self.data.samples),
            "n_features": len(self.data.features),
            "reference_levels": {
                each.name: each.reference for each in self.design.variables if each.reference is not None
            },
            "voom": voom
            and {
                "formula": str(voom.design.formula),
                "normalization": voom.normalization,
                "span": voom.result.span,
            },
        }


@dataclass(frozen=True, eq=False, repr=False)
class ModelFit(ModelFrame):
    """A model frame with the `fit` of every feature."""

    fit: stats.LinearModelFit | stats.MixedModelEstimates
