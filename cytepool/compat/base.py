"""The two functions of R's own stats package that every limma script needs."""

from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.compat.arguments import option, refuse
from cytepool.errors import FormulaError, InputError
from cytepool.formula import parse_formula, require_columns

ADJUST_METHODS = ("holm", "hochberg", "hommel", "bonferroni", "BH", "BY", "fdr", "none")


def model_matrix(
    object: str, data: pd.DataFrame, contrasts_arg: Any = None, xlev: Any = None
) -> pd.DataFrame:
    """The design matrix of a formula: R's `model.matrix`.

    As in R, a sample with a missing value loses its row, and a level that no sample has keeps its column.

    Args:
        object: A formula without random terms, such as "~ 0 + time + donor".
        data: The table of samples. Make a column a `pandas.Categorical` to choose the order of its levels.
        contrasts_arg: Not supported: factors have R's default codings.
        xlev: For some columns, by name, their levels in order.

    Returns:
        A DataFrame with a row for each sample and R's columns, which may be renamed.

    >>> model_matrix("~ group", pd.DataFrame({"group": ["sick", "healthy"]}, index=["a", "b"]))
       (Intercept)  groupsick
    a          1.0        1.0
    b          1.0        0.0
    """
    refuse("is not supported: factors have R's default codings", contrasts_arg=contrasts_arg)
    formula = parse_formula(object)
    if formula.has_random_terms:
        raise FormulaError(f"model_matrix takes no random terms. The rest is {formula.fixed_only()}")
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data must be a pandas DataFrame, got {type(data).__name__}")
    require_columns([*formula.variables, *(xlev or ())], data)
    data = data.rename(columns=str)
    for name, levels in (xlev or {}).items():
        if not data[name].dropna().isin(levels).all():
            raise InputError(f"xlev lacks some of the levels of {name!r}")
        data[name] = pd.Categorical(data[name], levels)
    is_complete = data[list(formula.variables)].notna().all(axis=1).to_numpy()
    design = stats.Design.from_formula(formula, data[is_complete], unused_levels=True)
    learnt = [
        each.name for each in design.variables if any(f"{f}(" in each.name for f in _LEARN_FROM_ALL_ROWS)
    ]
    if learnt and not is_complete.all():
        raise InputError(
            f"R computes {learnt[0]} before it leaves out the samples with a missing value. Leave those "
            "samples out first, or add the result to the table as a column"
        )
    return pd.DataFrame(design.matrix, data.index[is_complete], design.coefficient_names, copy=True)


_LEARN_FROM_ALL_ROWS = ("scale", "poly", "ns", "bs")


def p_adjust(p: Any, method: str = "holm", n: int | None = None) -> Any:
    """Adjust p-values for multiple testing: R's `p.adjust`, whose default is Holm's method.

    Args:
        p: The p-values, as one family. Missing ones stay missing, and are not counted.
        method: "holm", "hochberg", "hommel", "bonferroni", "BH" (or "fdr"), "BY" or "none".
        n: The number of tests, if there are more than p-values.

    Returns:
        The adjusted p-values in the shape of `p`, with its labels if it has any.

    >>> p_adjust([0.01, 0.04], "BH")
    array([0.02, 0.04])
    """
    values = np.asarray(p, dtype=np.float64)
    adjusted = stats.adjust_p_values(values, option(method, "method", ADJUST_METHODS), n_tests=n)
    if isinstance(p, pd.DataFrame):
        return pd.DataFrame(adjusted, p.index, p.columns)
    return pd.Series(adjusted, p.index, name=p.name) if isinstance(p, pd.Series) else adjusted
