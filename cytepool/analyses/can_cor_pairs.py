"""How much the variables of a sample table overlap."""

import pandas as pd

from cytepool import stats
from cytepool.formula import Formula


def can_cor_pairs(formula: str | Formula, samples: pd.DataFrame) -> pd.DataFrame:
    """The canonical correlation of each pair of a formula's terms, as variancePartition's `canCorPairs`.

    A value near 1 means that two terms are nearly confounded. A random term counts as its grouping factor.

    >>> samples = pd.DataFrame({"group": list("aaabbb"), "batch": list("xxyxyy")})
    >>> can_cor_pairs("~ group + batch", samples).round(2)
           group  batch
    group   1.00   0.33
    batch   0.33   1.00
    """
    names, correlations = stats.canonical_correlations(formula, samples)
    return pd.DataFrame(correlations, index=list(names), columns=list(names), copy=True)
