"""Find the rows of a table that count reads, and are no features."""

import re

import numpy as np
import pandas as pd

from cytepool.arrays import Flags

_HTSEQ = ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]
_STAR = ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]
_UNASSIGNED = [*_HTSEQ, *(f"__{name}" for name in _HTSEQ), *_STAR]
_TOTAL = re.compile(
    r"(?:grand )?totals?(?:[ _.](?:counts?|reads))?:?|lib(?:rary)?[ _.]?sizes?|mean|average|median",
    re.IGNORECASE,
)
_FEWEST_ROWS = 5
"""In a smaller table, one row may be the sum of the others by chance."""


def tally_rows(names: pd.Index, values: np.ndarray) -> Flags:
    """The unassigned reads of HTSeq and STAR, and any row that adds up the others, whatever its name."""
    flags = np.array(names.isin(_UNASSIGNED))
    for end in (0, -1, -2, -3) if len(names) > 2 else ():
        flags[end] |= bool(_TOTAL.fullmatch(str(names[end])))
    if len(names) < _FEWEST_ROWS or values.shape[1] < 2:
        return flags
    with np.errstate(all="ignore"):
        for counted in np.ones(len(flags), dtype=bool), ~flags:  # With and without those found so far.
            rows = np.flatnonzero(_is_half(values[:, :1], values[counted, :1]))  # One column rules out most.
            if len(rows):
                flags[rows] |= _is_half(values[rows], values[counted]) & values[rows].any(axis=1)
    return flags


def _is_half(rows: np.ndarray, table: np.ndarray) -> Flags:
    sums = np.nansum(table, axis=0, dtype=np.float64)
    return np.asarray(np.isclose(2.0 * rows, sums, rtol=1e-3, atol=0).all(axis=1))
