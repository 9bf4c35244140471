"""Model matrices, and the correlations between covariates."""

from rparity.analyses.designs.cases import CanonicalCorrelations, ModelMatrix
from rparity.analyses.designs.catalogue import CASES
from rparity.analyses.designs.generation import random_formula_case
from rparity.engine import Fault, Folder, Series

FAULTS = [
    Fault(
        "correlations are squared",
        "canonical_correlations",
        "design",
        "cytepool.can_cor_pairs",
        lambda true, *args: true(*args) ** 2,
    ),
]

FOLDER = Folder(
    (ModelMatrix, CanonicalCorrelations), CASES, FAULTS, {"formula": Series(random_formula_case, 0, 0)}
)
