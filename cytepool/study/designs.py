"""A study's model: the design of its formula, and any blocks of samples that share one correlation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Integers
from cytepool.errors import DesignError, InputError, quoted
from cytepool.formula import Design, Formula, require_estimable
from cytepool.options import SampleOptions
from cytepool.study.coverage import Coverage
from cytepool.study.cube_design import cell_type_design
from cytepool.study.dataset import Dataset, Dropped
from cytepool.study.samples import block_formula


def design_for(data: Dataset, formula: Formula) -> tuple[Dataset, Design, Coverage]:
    """The data with any dropped terms on record, its design, and which contrasts that can test."""
    if data.cell_type is None:
        design = Design.from_formula(formula, data.samples)
        coverage = Coverage.complete(design)
    else:
        cube = data.cube_designs[str(formula)]
        design, coverage, terms = cell_type_design(cube, data.cell_type, data.samples)
        known = {(each.names[0], each.rule) for each in data.dropped if each.kind == "term"}
        new = [
            Dropped("term", [name], why, data.cell_type)
            for name, why in terms.items()
            if (name, why) not in known
        ]
        data = replace(data, dropped=(*data.dropped, *new))
    require_estimable(design)
    return data, design, coverage


def with_random_block(data: Dataset, formula: Formula, options: Any) -> tuple[Dataset, Formula, Any]:
    """The data, model and options with a random intercept in place of `block`, if `random_block` applies.

    voom's quality weights and quantile normalisation take no random term, so they keep the formula as given.
    """
    if (mixed := block_formula(formula, options)) is formula:
        return data, formula, options
    block, options = options["block"], options | {"block": None}
    try:
        design_for(data, mixed)
    except DesignError:  # A fault of the fixed effects is raised again by the next step.
        note = (
            f"The blocks of {block} play no part, because each has only one sample, or the formula already "
            "has a coefficient for each"
        )
        return data.with_note(note), formula, options
    if options["quality_weights"] or options["quantile_normalize"]:
        options["voom_formula"] = str(options.get("voom_formula") or formula)
    return data.with_note(f"The blocks of {block} are fitted as a random intercept"), mixed, options


def median_correlation(fit: stats.MixedModelFit) -> float:
    """The median over the features of the correlation within the levels of a fit's one random intercept."""
    between = fit.variance_components[:, 0]
    return float(np.nanmedian(between / (between + fit.residual_variance / fit.mean_weights)))


def block_codes(data: Dataset, formula: Formula, options: SampleOptions) -> Integers | None:
    """Each sample's block, if the model has blocks."""
    if options["block"] is None:
        if options["correlation"] is not None:
            raise InputError(
                "correlation is the correlation within blocks, so it needs block, the column that names each "
                "sample's donor"
            )
        return None
    if formula.has_random_terms:
        raise DesignError(
            f"block={quoted(options['block'])} cannot be combined with random terms. Either remove them from "
            f"the formula, or leave out block and give dream a random intercept for it"
        )
    return pd.factorize(data.samples[options["block"]])[0].astype(np.int64)


def block_correlation(
    data: Dataset, design: Design, block: Integers | None, options: SampleOptions
) -> tuple[Dataset, float | None]:
    """The data with any note, and the correlation within blocks: as given, or by `duplicateCorrelation`."""
    if block is None or options["correlation"] is not None:
        return data, options["correlation"]
    found = stats.duplicate_correlation(
        data.values, design, block, data.weights, n_threads=options["n_threads"]
    )
    return data if found.note is None else data.with_note(f"Correlation 0: {found.note}"), found.consensus
