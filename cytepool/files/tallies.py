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
        whole = values.sum(axis=0, dtype=np.float64)
        whole = np.nansum(values, axis=0, dtype=np.float64) if np.isnan(whole).any() else whole
        for sums in (whole, whole - np.nansum(values[flags], axis=0)):  # With and without those found so far.
            column = np.argmax(np.abs(sums))
            for row in np.flatnonzero(np.isclose(2.0 * values[:, column], sums[column], rtol=1e-3, atol=0)):
                flags[row] |= sums[column] != 0 and np.allclose(2.0 * values[row], sums, rtol=1e-3, atol=0)
    return flags
