"""`meta_analysis`: one estimate for each feature from the tables of several studies."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.options import MetaAnalysisOptions, takes_options
from cytepool.study.cohorts import aligned_cohorts
from cytepool.study.pooling import require_poolable


@takes_options
def meta_analysis(tables: Mapping[Any, pd.DataFrame], **options: Unpack[MetaAnalysisOptions]) -> pd.DataFrame:
    """Combine independent studies' log fold changes into one for each gene: dreamlet's `meta_analysis`.

    Each `logFC` is weighted by its precision, from its standard error `SE`. The pooled estimates and their
    errors are those of R's metafor. If the tables have a column `df`, the p-values also allow for those
    degrees of freedom.

    Args:
        tables: Each study's whole `top_table` of the same comparison, by the study's name. Tables that were
            filtered by p-value or fold change, or that share samples, are refused where that shows.

    Returns:
        A row for each gene, and for tables of a cube each `cell_type`, the most significant first. It has the
        pooled `estimate`, its `std.error`, `statistic`, `df` and `p.value`, the `FDR` over all rows,
        `n.studies` and the `method`. The other columns say how much the studies disagree: the variance
        between them `tau2`, Cochran's `Q` with its `Q.p.value`, and `I2` in %.

    >>> first = pd.DataFrame({"logFC": [1.0, 0.1], "SE": [0.2, 0.3]}, index=["ISG15", "ACTB"])
    >>> second = pd.DataFrame({"logFC": [1.4], "SE": [0.2]}, index=["ISG15"])
    >>> meta_analysis({"a": first, "b": second})[["estimate", "n.studies", "I2"]].round(1).to_dict("list")
    {'estimate': [1.2, 0.1], 'n.studies': [2, 1], 'I2': [50.0, nan]}
    """
    cohorts = aligned_cohorts(tables)
    if options["check_tests"]:
        require_poolable(tables, cohorts)
    pooled = stats.pool_estimates(
        cohorts.estimates,
        cohorts.standard_errors,
        options["method"],
        df=cohorts.df if options["use_df"] else np.inf,
        n_threads=options["n_threads"],
    )
    columns = {
        "estimate": pooled.estimate,
        "std.error": pooled.standard_error,
        "statistic": pooled.z,
        "df": pooled.df,
        "p.value": pooled.p_value,
        "FDR": stats.adjust_p_values(pooled.p_value),
        "n.studies": pooled.n_studies,
        "method": options["method"],
        "tau2": pooled.between_variance,
        "Q": pooled.q,
        "Q.p.value": pooled.q_p_value,
        "I2": pooled.i_squared,
    }
    table = cohorts.rows.assign(**columns).take(np.lexsort((-np.abs(pooled.z), pooled.p_value)))
    table.attrs = {"options": dict(options)}
    return table
