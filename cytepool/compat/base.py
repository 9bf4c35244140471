"""The two functions of R's own stats package that every limma script needs."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cytepool import stats
from cytepool.arrays import Integers
from cytepool.compat.arguments import option
from cytepool.errors import FormulaError, InputError
from cytepool.formula import Formula, parse_formula, require_columns
from cytepool.formula.coding import model_matrix as coded_columns
from cytepool.formula.evaluation import Evaluator, complete_rows, with_text_names
from cytepool.formula.factor_codings import codings_of, with_coding
from cytepool.formula.syntax import Node, names_in
from cytepool.formula.values import Factor, Value, as_factor

ADJUST_METHODS = ("holm", "hochberg", "hommel", "bonferroni", "BH", "BY", "fdr", "none")


def model_matrix(
    object: str, data: pd.DataFrame, contrasts_arg: Any = None, xlev: Any = None
) -> pd.DataFrame:
    """The design matrix of a formula: R's `model.matrix`.

    As in R, a sample with a missing value loses its row, and a level that no sample has keeps its column.

    Args:
        object: A formula without random terms, such as "~ 0 + time + donor".
        data: The table of samples. Make a column a `pandas.Categorical` to choose the order of its levels.
        contrasts_arg: For some factors, by name, another coding than R's default: "contr.sum",
            "contr.helmert", "contr.SAS", "contr.treatment", "contr.poly", or a matrix with a row for each
            level. As in R, a vector gets further, orthogonal columns.
        xlev: For some columns, by name, their levels in order.

    Returns:
        A DataFrame with a row for each sample and R's columns, which may be renamed. Its `attrs["assign"]`
        has the number of each column's term in the formula, or 0 for the intercept.

    >>> model_matrix("~ group", pd.DataFrame({"group": ["sick", "healthy"]}, index=["a", "b"]))
       (Intercept)  groupsick
    a          1.0        1.0
    b          1.0        0.0
    """
    formula = parse_formula(object)
    if formula.has_random_terms:
        raise FormulaError(
            f"model_matrix cannot take random terms, such as (1|donor). Use {formula.fixed_only()}, or give "
            "the whole formula to variancePartition.dream"
        )
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data must be a pandas DataFrame, got {type(data).__name__}")
    require_columns([*formula.variables, *(xlev or ())], data)
    data = with_text_names(data)
    for name, levels in (xlev or {}).items():
        if not data[name].dropna().isin(levels).all():
            raise InputError(f"xlev must list every level that the column {name!r} has")
        data = data.assign(**{name: pd.Categorical(data[name], levels)})
    rows, values = _variables(formula, data)
    for node, coding in codings_of(contrasts_arg or {}, values, "contrasts_arg").items():
        values[node] = with_coding(values[node], coding)
    matrix, names, terms = coded_columns(formula.fixed, values, len(rows))
    table = pd.DataFrame(matrix, rows, names, copy=False)
    table.attrs.update(assign=tuple((terms + 1).tolist()), checksum=_checksum(table))
    return table


def assigned_terms(design: pd.DataFrame) -> Integers | None:
    """R's `assign` of a table from `model_matrix`. pandas hands `attrs` on to a subset, where R drops it."""
    notes = design.attrs
    is_unchanged = "assign" in notes and notes.get("checksum") == _checksum(design)
    return np.array(notes["assign"]) if is_unchanged else None


def _checksum(table: pd.DataFrame) -> int:
    return zlib.crc32(table.to_numpy().tobytes(), table.shape[1])


def _variables(formula: Formula, data: pd.DataFrame) -> tuple[pd.Index, dict[Node, Value]]:
    """The samples without a missing value, and the values of the formula's variables in them.

    As in R, the others still count for a centre, a knot or the levels of `factor(x)`.
    """
    is_kept = complete_rows(data, formula.variables)
    if not is_kept.any():
        raise InputError("data has no sample with a value for every variable of the formula")
    evaluator = Evaluator(data) if is_kept.all() else Evaluator(data[is_kept], before_dropping=data)
    values = {node: evaluator.covariate(node, True) for node in formula.fixed.variables}
    for node, value in values.items():
        if isinstance(value, Factor) and value.kind != "text" and not is_kept.all():
            rows = complete_rows(data, names_in([node]))
            whole = as_factor(Evaluator(data[rows]).covariate(node, True))
            values[node] = replace(whole, codes=whole.codes[is_kept[rows]])
    return evaluator.samples.index, values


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
    if p is None:
        raise InputError("p is None. A fit has its p-values only after eBayes, and F-tests only at full rank")
    values = np.asarray(p, dtype=np.float64)
    adjusted = stats.adjust_p_values(values, option(method, "method", ADJUST_METHODS), n_tests=n)
    if isinstance(p, pd.DataFrame):
        return pd.DataFrame(adjusted, p.index, p.columns)
    return pd.Series(adjusted, p.index, name=p.name) if isinstance(p, pd.Series) else adjusted
