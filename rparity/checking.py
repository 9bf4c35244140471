"""Check a user's own analysis: turn the call that they make into cases, and compare each with R."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool.analyses import partition_counts
from cytepool.errors import InputError
from cytepool.formula import Design
from cytepool.messages import listing
from rparity.cases import ANALYSES, Case
from rparity.comparison import Comparison, compare
from rparity.defaults import DEFAULT_GENES
from rparity.recordings import Recording
from rparity.reference import run_reference

_ANALYSES = (*(name for name in ANALYSES if name.startswith(("limma", "dream", "variance"))), "dreamlet")
_DREAMLET_THRESHOLDS = ("min_cells", "min_samples", "min_count", "min_prop", "min_total_count")
_TABLE_OPTIONS = ("coef", "f_test", "treat_lfc", "confint")


@dataclass(frozen=True, eq=False)
class Verdict:
    """The outcome of `check_study`.

    Attributes:
        comparisons: One for a bulk study, or for each cell type.
        notes: What was not checked, or not exactly as it was asked.
    """

    comparisons: tuple[Comparison, ...]
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether nothing in any comparison is unexplained."""
        return all(comparison.passed for comparison in self.comparisons)

    @property
    def headline(self) -> str:
        """The verdict in one sentence."""
        if self.passed:
            return (
                "PASS: every gene checked agrees with R, or differs for a reason that was confirmed for it."
            )
        failed = next(comparison for comparison in self.comparisons if not comparison.passed)
        return f"FAIL: cytepool and R first diverge at the stage '{failed.first_divergence}'."

    def summary(self) -> str:
        """Each comparison's summary, the notes, and then the headline."""
        parts = [comparison.summary() for comparison in self.comparisons]
        return "\n\n".join([*parts, "\n".join([*(f"Note: {note}" for note in self.notes), self.headline])])


def check_study(
    data: Any,
    formula: str,
    *,
    samples: pd.DataFrame | None = None,
    analysis: str = "dream_voom",
    genes: int | None = DEFAULT_GENES,
    seed: int = 0,
    cell_types: Sequence[str] | None = None,
    name: str = "study",
    run: Callable[[Case], Recording] = run_reference,
    **options: Any,
) -> Verdict:
    """Run an analysis in cytepool and in R, and compare them stage by stage.

    Args:
        data: What cytepool's function takes. Each cell type of a cube is checked as a study of its own.
        formula: The model.
        samples: The sample table.
        analysis: "dream_voom", "dream", "limma_voom", "limma", "dreamlet", "variance_partitioning", or
            "variance_partitioning_voom" for a partition of counts.
        genes: How many genes to fit, or None for all. The filter and the normalisation see every gene.
        seed: Chooses those genes.
        cell_types: The cell types to check. By default all.
        name: What the reports call the study.
        run: Gives R's answers to a case. By default it runs R.
        options: Those of cytepool's function, and `coef`, `f_test` and `treat_lfc` for the tables.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=50)
    >>> check_study(study.counts, study.formula, samples=study.samples).passed  # needs R
    True
    """
    is_cube = isinstance(data, cytepool.Cube)
    if not is_cube and (cell_types or analysis == "dreamlet"):
        raise InputError("dreamlet and a choice of cell types need a cube, which pseudobulk makes")
    # cytepool goes first, so that what it refuses never costs a run of R.
    result = _function(analysis)(data, formula, samples=samples, **_without(options, *_TABLE_OPTIONS))
    if is_cube:
        whole, notes = _cell_types(data, result, analysis, cell_types or result.cell_types, options)
    else:
        whole = [Case.from_study(data, formula, samples=samples, analysis=analysis, name=name, **options)]
        notes = []
    cases = whole if genes is None else [case.subset(genes, seed) for case in whole]
    if cases != whole:
        notes.append(
            f"Both sides fitted at most {genes:,} genes, chosen with seed {seed}. The filter and the "
            "normalisation saw every gene."
        )
    return Verdict(tuple(compare(run(case)) for case in cases), tuple(notes))


def _without(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _function(analysis: str) -> Callable[..., Any]:
    if analysis not in _ANALYSES:
        raise InputError(f"analysis must be one of {listing(_ANALYSES)}, got {analysis!r}")
    return partition_counts if analysis == "variance_partitioning_voom" else getattr(cytepool, analysis)


def _cell_types(
    cube: "cytepool.Cube", result: Any, analysis: str, names: Sequence[str], options: dict[str, Any]
) -> tuple[list[Case], list[str]]:
    """A case for each cell type, with the samples and the terms that `result` kept there, and notes."""
    if unknown := [name for name in names if name not in result.cell_types]:
        known = listing(result.cell_types, 50)
        raise InputError(f"{listing(unknown)} is not among the cell types analysed: {known}")
    failed = result.dropped.query("kind == 'cell type'")
    notes = [f"cytepool leaves out {row.name!r}: {row.rule}" for row in failed.itertuples()]
    if analysis == "dreamlet":
        notes.append("R ran edgeR and variancePartition as dreamlet does, on the genes of cytepool's filter.")
    elif not analysis.endswith("_voom"):
        analysis += "_voom"  # A cube holds counts, which cytepool weights first.
    cases = []
    for name in dict.fromkeys(names):
        part, own = result.parts[name], _without(options, "reference", *_DREAMLET_THRESHOLDS)
        if not analysis.startswith("variance") and not _has_every_coefficient(part):
            own = _without(own, "contrasts", "coef", "f_test")
            notes.append(f"{name!r} lacks some coefficients, so those that it has were checked.")
        cases.append(_cell_type_case(cube, name, part, analysis, own))
    return cases, notes


def _has_every_coefficient(part: Any) -> bool:
    alone = Design.from_formula(part.design.formula, part.data.samples)
    return alone.coefficient_names == part.coverage.whole.coefficient_names and not part.coverage.causes


def _cell_type_case(
    cube: "cytepool.Cube", name: str, part: Any, analysis: str, options: dict[str, Any]
) -> Case:
    rows, samples = cube.rows(name), part.data.samples
    profiles = np.asarray(cube.profiles[cube.sample_column].iloc[rows])
    counts = pd.DataFrame(cube.counts[rows].T, index=cube.features.index, columns=profiles)[samples.index]
    if options.get("voom_formula") is not None:
        options = options | {"voom_formula": str(part.data.weighting.design.formula)}
    study = partial(Case.from_study, counts, str(part.design.formula), samples=samples, name=name)
    if analysis != "dreamlet":
        return study(analysis=analysis, **options)
    # dreamlet normalises on every gene, and filters afterwards.
    case = study(filter_features=False, **{"span": "auto"} | options)
    assert case.data is not None
    return case.with_options(features=case.data.index[counts.index.isin(part.data.features)])
