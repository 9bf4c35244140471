"""The stages before any fit: design, filter and normalisation."""

import numpy as np

from cytepool import stats
from cytepool.arrays import Floats
from cytepool.errors import InputError
from rparity.comparison.dense import z_matrix
from rparity.comparison.ledger import Ledger, NothingLeft


def check_design(ledger: Ledger) -> None:
    """The samples used, the model matrix and its names, and each random term's levels and columns."""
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
    if "design/contrasts" in ledger:
        contrasts = ledger.case.contrasts
        _compare_columns(
            ledger, "contrasts", contrasts.to_numpy().T, ledger["design/contrasts"].T, list(contrasts.index)
        )
    _check_random_terms(ledger)


def _compare_columns(
    ledger: Ledger, quantity: str, ours: Floats, reference: Floats, names: list[str]
) -> None:
    if names:
        sizes = np.abs(reference).max(axis=0)
        scale = np.maximum(sizes, 1e-7 * sizes.max())[:, None]  # R's polynomial contrasts hold 1e-17 for 0.
        ledger.compare(quantity, "closed form", ours.T, reference.T, scale=scale, labels=names)


def _check_random_terms(ledger: Ledger) -> None:
    """lme4 reorders the terms by their numbers of levels, so they are matched by name."""
    ours = {_term_name(term.group, term.column_names): term for term in ledger.case.design.random_terms}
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


def _term_name(group: str, columns: tuple[str, ...] | np.ndarray) -> str:
    return f"({' + '.join(columns)} | {group})"


def check_correlations(ledger: Ledger) -> None:
    """canCorPairs."""
    names, matrix = stats.canonical_correlations(ledger.case.model, ledger.case.samples)
    if ledger.compare_names("variables", names, ledger["correlations/variables"]):
        # The square root would turn the rounding of a zero into 1e-8.
        ledger.compare(
            "squared correlations",
            "closed form",
            matrix**2,
            ledger["correlations/matrix"] ** 2,
            scale=1,
            labels=names,
        )


def check_filter(ledger: Ledger) -> None:
    """filterByExpr."""
    ledger.compare(
        "kept", "identical", ledger.case.passing_filter(), ledger["filter/keep"], labels=ledger.data.index
    )


def check_normalisation(ledger: Ledger) -> None:
    """calcNormFactors, on the genes that R kept."""
    if ledger.options.norm_factors is None:
        counts = ledger.data.to_numpy()[ledger["filter/keep"]].T
        sizes = None if ledger.options.filter_features else ledger.case.given("library_sizes")
        factors = stats.normalization_factors(counts, ledger.options.normalization, library_sizes=sizes)
        ledger.compare(
            "factors", "closed form", factors, ledger["normalisation/factors"], labels=ledger.data.columns
        )
