"""Blocks of samples that share one correlation, as in limma's `duplicateCorrelation`."""

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Integers
from cytepool.errors import DesignError, InputError, quoted
from cytepool.formula import Design, Formula
from cytepool.options import DreamOptions, VoomOptions
from cytepool.study.dataset import Dataset


def block_codes(data: Dataset, formula: Formula, options: VoomOptions | DreamOptions) -> Integers | None:
    """Each sample's block, if the model has blocks."""
    if options["block"] is None:
        if options["correlation"] is not None:
            raise InputError("correlation is the correlation within blocks, so it needs block")
        return None
    if formula.has_random_terms:
        raise DesignError(
            f"block={quoted(options['block'])} cannot be combined with random terms. Either remove them from "
            f"the formula, or leave out block and give dream a random intercept for it"
        )
    return pd.factorize(data.samples[options["block"]])[0].astype(np.int64)


def block_correlation(
    data: Dataset, design: Design, block: Integers, options: VoomOptions | DreamOptions
) -> tuple[float, Dataset]:
    """The correlation within blocks, as given or estimated, and the data with any note about it."""
    if options["correlation"] is not None:
        return options["correlation"], data
    found = stats.duplicate_correlation(
        data.values, design, block, data.weights, n_threads=options["n_threads"]
    )
    return found.consensus, data if found.note is None else data.with_note(f"Correlation 0: {found.note}")
