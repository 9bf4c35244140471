"""What the summary and the methods say where a model failed the check against the sandwich variance."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cytepool.arrays import Floats
from cytepool.formula import Design, Variable
from cytepool.stats.sandwich.clusters import fixed_factors
from cytepool.stats.sandwich.robust_tests import Correction


def correction_note(name: str, correction: Correction) -> str:
    """That the standard errors of the test `name` were changed, and by how much."""
    units = "samples" if correction.group is None else f"levels of {correction.group}"
    df, model_df = f"{correction.df:.0f}", f"{correction.model_df:.0f}"
    return (
        f"For {name}, the {units} varied more than the model allows, so cluster-robust standard errors were "
        f"used. On average they are {correction.error_ratio:.2f} times the model's, on about "
        f"{df} degrees of freedom{'' if df == model_df else f' in place of {model_df}'}."
    )


def suggestion(design: Design, samples: pd.DataFrame, contrast: Floats, group: str | None) -> str:
    """The likely cause of a correction, with a random term that would allow for it if one can be fitted."""
    if group is None:
        return "Some samples, such as those of the smaller group, may be more variable than the rest."
    terms = [term for term in design.random_terms if term.group == group]
    known = {term.group for term in design.random_terms} | {
        name for term in terms for name in term.column_names
    }
    codes, within = terms[0].codes if terms else fixed_factors(design)[group], False
    n_levels = len(np.unique(codes))
    for variable in _variables_in(design, contrast):
        values = samples[list(variable.columns)].astype(str).agg(" ".join, axis=1).to_numpy()
        cells = len(set(zip(codes, values, strict=True)))
        within = within or cells > n_levels
        if cells == n_levels or known & {variable.name, f"{group}:{variable.name}"}:
            continue
        if variable.levels and cells < len(samples):
            return f"The levels may differ in their response: consider adding (1|{group}:{variable.name})."
        if not variable.levels and 2 * n_levels < len(samples):
            term = f"(1 + {variable.name}|{group})" if terms else f"adding (0 + {variable.name}|{group})"
            return f"The levels may differ in their response: consider {term}."
    if within:
        return "The levels may differ in their response, or samples close in time may be more alike."
    return "Some levels, such as those of the smaller group, may be more variable than the rest."


def _variables_in(design: Design, contrast: Floats) -> Iterator[Variable]:
    """The variables of the terms that a contrast gives any weight."""
    terms = {design.term_names[term] for term in np.unique(design.column_terms[contrast != 0]) if term >= 0}
    return (each for each in design.variables if any(f":{each.name}:" in f":{term}:" for term in terms))
