"""The design stage, and which of its factors may be the donors."""

import re

import numpy as np

from cytepool.arrays import Floats, Integers
from cytepool.errors import InputError
from cytepool.formula import Design, RandomTerm
from rparity.analyses.study.cases import StudyLedger
from rparity.dense import z_matrix
from rparity.engine import NothingLeft

_DONOR = re.compile(r"(?i)(donor|patient|subject|individual|participant|animal|mouse|rat)[ ._-]?(id|name)?")


def check_design(ledger: StudyLedger) -> None:
    """The samples, the model matrix and its names, the contrasts, and each random term's columns."""
    try:
        design = ledger.case.design
    except InputError as error:
        matrix = ledger["design/matrix"]
        if np.linalg.matrix_rank(matrix) == matrix.shape[1]:
            raise
        ledger.not_checked["design"] = f"R's matrix has dependent columns, and cytepool refuses it: {error}"
        raise NothingLeft("there is no design") from None
    same_samples = ledger.compare_names("samples", design.sample_names, ledger["design/samples"])
    if not (
        same_samples
        & ledger.compare_names("coefficients", design.coefficient_names, ledger["design/coefficients"])
    ):
        return
    _compare_columns(
        ledger, "model matrix", design.matrix, ledger["design/matrix"], list(design.coefficient_names)
    )
    if "design/contrasts" in ledger and ledger.case.tested:
        contrasts = ledger.case.contrasts
        _compare_columns(
            ledger, "contrasts", contrasts.to_numpy().T, ledger["design/contrasts"].T, list(contrasts.index)
        )
    _check_random_terms(ledger)


def _compare_columns(
    ledger: StudyLedger, quantity: str, ours: Floats, reference: Floats, names: list[str]
) -> None:
    if names:
        sizes = np.abs(reference).max(axis=0)
        scale = np.maximum(sizes, 1e-7 * sizes.max())[:, None]  # R's polynomial contrasts hold 1e-17 for 0.
        ledger.compare(quantity, "closed form", ours.T, reference.T, scale=scale, labels=names)


def _check_random_terms(ledger: StudyLedger) -> None:
    """lme4 reorders the terms by their numbers of levels, so they are matched by name."""
    ours = {term_name(term): term for term in ledger.case.design.random_terms}
    folders = [name.removesuffix("group") for name in ledger.recording.outputs if name.endswith("/group")]
    theirs = {_term_name(ledger[f"{each}group"][0], ledger[f"{each}columns"]): each for each in folders}
    if not (ours or theirs) or not ledger.compare_names("random terms", sorted(ours), sorted(theirs)):
        return
    for name, term in ours.items():
        if ledger.compare_names(f"levels of {name}", term.levels, ledger[f"{theirs[name]}levels"]):
            columns = [level for level in term.levels for _ in term.column_names]
            _compare_columns(
                ledger, f"columns of {name}", z_matrix(term), ledger[f"{theirs[name]}matrix"], columns
            )


def term_name(term: RandomTerm) -> str:
    """As R's side names it."""
    return _term_name(term.group, term.column_names)


def _term_name(group: str, columns: tuple[str, ...] | np.ndarray) -> str:
    return f"({' + '.join(columns)} | {group})"


def named_donors(design: Design) -> set[str]:
    """The columns of the formula whose names say that they hold the donors."""
    return set() if design.formula is None else set(filter(_DONOR.fullmatch, design.formula.variables))


def possible_donors(design: Design) -> dict[str, Integers]:
    """The levels of the fixed factors that have such a column, or else of all. They come from the table."""
    if design.formula is None or design.samples is None:
        return {}
    columns, found = {each.name: each.columns for each in design.variables if each.levels}, {}
    for name, term in zip(design.term_names, design.formula.fixed.terms, strict=True):
        if all(str(node) in columns for node in term):
            used = sorted({column for node in term for column in columns[str(node)]})
            if named_donors(design) & set(used) or not named_donors(design):
                found[name] = design.samples.groupby(used, sort=False, observed=True).ngroup().to_numpy()
    return found
