"""Check a user's own analysis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

import cytepool
from cytepool.errors import InputError, listing
from cytepool.options import CountPartitionOptions
from rparity.catalogue import CHECKS
from rparity.engine import Call, Case, Recording, Verdict, run_reference
from rparity.user import DEFAULT_GENES


def check_study(
    data: Any,
    formula: str = "",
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
        formula: The model, for an analysis that takes one.
        samples: The sample table.
        analysis: "dream_voom", "dream", "limma_voom", "limma", "dreamlet", "voom", "variance_partitioning",
            or "variance_partitioning_voom" for a partition of counts. Or one that takes no formula: "zenith",
            "camera", "fry", "crumblr", "markers", "cell_type_specificity" or "meta_analysis".
        genes: How many genes R fits, or None for all. Your own result is checked on every gene.
        seed: Chooses those genes.
        cell_types: The cell types to check. By default all.
        name: What the reports call the study.
        run: Gives R's answers to a case. By default it runs R.
        options: Those of cytepool's function, and `coef`, `f_test`, `confint` and `treat_lfc` for the tables.

    Returns:
        The verdict, with what was proved and what was not checked.

    >>> from cytepool.simulate import simulate_study
    >>> study = simulate_study("small", n_features=50)
    >>> check_study(study.counts, study.formula, samples=study.samples).passed  # needs R
    True
    """
    if analysis not in CHECKS:
        raise InputError(f"analysis must be one of {listing(CHECKS, 20)}, got {analysis!r}")
    call = Call(data, formula, samples, options, genes, seed, cell_types, name, run)
    verdict, function = CHECKS[analysis](call), getattr(cytepool, analysis, CountPartitionOptions)
    has_options = hasattr(function, "option_group") or function is CountPartitionOptions
    return replace(verdict, own_methods=tuple(call.own_methods(function)) if has_options else ())
