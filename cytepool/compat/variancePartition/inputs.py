"""The expression, formula and table of samples that variancePartition's functions take."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cytepool.arrays import Flags
from cytepool.compat.inputs import Expression, expression, expression_table
from cytepool.compat.labels import require_order
from cytepool.compat.objects import EList
from cytepool.errors import InputError, listing
from cytepool.formula import Design, parse_formula, require_columns
from cytepool.formula.evaluation import complete_rows

_WITHOUT_EFFECT = ("useInitialFit", "computeResiduals", "quiet")
"""R's further arguments that change nothing here. Every fit reaches its optimum, wherever it starts."""


class Samples(NamedTuple):
    """The design of the samples that have every variable of the formula, and which those are."""

    design: Design
    is_kept: Flags


def complete_samples(formula: str, data: pd.DataFrame, names: pd.Index | None = None) -> Samples:
    """As in R, a sample that lacks a variable is left out with a warning. `names` are the data's samples."""
    parsed = parse_formula(formula)
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"data must be a pandas DataFrame, got {type(data).__name__}")
    require_columns(parsed.variables, data)
    if names is not None:
        require_order(data.index, names, "data", "samples")
    if not (is_kept := complete_rows(data, parsed.variables)).all():
        lacking = [name for name in parsed.variables if not complete_rows(data, [name]).all()]
        warnings.warn(
            f"The samples {listing(data.index[~is_kept])} are left out, because they have no value for "
            f"{listing(lacking)}",
            stacklevel=4,
        )
        data = data[is_kept]
    return Samples(Design.from_formula(parsed, data, trust_categories=True), is_kept)


def design_table(design: Design, samples: pd.Index) -> pd.DataFrame:
    """The matrix of the fixed effects, with its labels."""
    return pd.DataFrame(design.matrix, samples, design.coefficient_names, copy=True)


def modelled(data: Any, formula: str, samples: pd.DataFrame, use_weights: bool) -> tuple[Expression, Design]:
    """Log expression and the design of a formula, for the samples that have its variables."""
    names = expression_table(data, "exprObj").columns
    design, is_kept = complete_samples(formula, samples, names)
    parts = data.fields() if isinstance(data, EList) else {"E": expression_table(data, "exprObj")}
    data = EList(
        E=parts["E"], genes=parts.get("genes"), weights=parts.get("weights") if use_weights else None
    )
    if data.weights is not None and design.random_terms and not (np.asarray(data.weights) > 0).all():
        raise InputError("The weights of a mixed model must be positive. To leave a value out, make it NaN")
    data = data if is_kept.all() else data[:, is_kept]
    return expression(data, "exprObj", design_table(design, names[is_kept])), design


def refuse_others(function: str, arguments: dict[str, Any]) -> None:
    """Refuse what R would hand on to `lmer` or `lm`."""
    if others := [name for name in arguments if name not in _WITHOUT_EFFECT]:
        raise InputError(f"{function} does not support the arguments {listing(others)}")
