"""lme4's `lmer`: a linear mixed model of one response."""

from typing import Unpack

import pandas as pd

from cytepool.errors import NO_GLMER, InputError
from cytepool.formula import parse_response_formula
from cytepool.options import LmerOptions, takes_options
from cytepool.results import LinearMixedModel
from cytepool.results.response_fit import ResponseFit, fit_response
from cytepool.runtime.threads import serial_blas
from cytepool.study.observations import observations_of


@takes_options
def lmer(
    formula: str, data: pd.DataFrame, *, family: str | None = None, **options: Unpack[LmerOptions]
) -> LinearMixedModel:
    """Fit a linear mixed model to one response, such as a cytokine, a qPCR value or a clinical score.

    Rows that lack a value are dropped, and listed in the model's `dropped`.

    Args:
        formula: The response, "~" and the terms, as for lme4, such as "log(il6 + 1) ~ group * time +
            (1|donor)". It may have an `offset()`.
        data: A row for each measurement, with the columns that the formula names.
        family: Only "gaussian". There is no `glmer` for binary outcomes or counts.

    Returns:
        The model, with the tables of lme4, lmerTest and emmeans.

    >>> from cytepool import simulate
    >>> model = lmer("log(il6) ~ group * time + (1|donor)", simulate.simulate_measurements())
    >>> list(model.coefficients)
    ['Estimate', 'Std. Error', 'df', 't value', 'Pr(>|t|)']
    """
    if family not in (None, "gaussian"):
        raise InputError(f"lmer fits normal errors, not family={family!r}. {NO_GLMER}")
    with serial_blas():
        rows = observations_of(parse_response_formula(formula), data, options)
        fit = fit_response(rows, rows.design, "reml" if options["reml"] else "ml", options["n_threads"])
    model = ResponseFit(rows, fit, options)
    model.df_method(None)  # Refuses a method that the fit cannot have.
    return LinearMixedModel(model)
