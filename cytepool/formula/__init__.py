"""From a formula and a sample table to a design and its contrasts, with R's coding and names."""

from cytepool.formula.anova import anova_hypotheses
from cytepool.formula.coding import INTERCEPT
from cytepool.formula.contrasts import contrast_matrix
from cytepool.formula.designs import Design, RandomTerm, Variable
from cytepool.formula.effects import completion, effect_matrix, interactions
from cytepool.formula.estimability import first_redundant_column, independent_columns, require_estimable
from cytepool.formula.evaluation import require_columns
from cytepool.formula.formulas import Formula, parse_formula
from cytepool.formula.hypotheses import pairwise_contrasts, term_contrasts
from cytepool.formula.reference_grid import ReferenceGrid
from cytepool.formula.responses import ResponseFormula, parse_response_formula
from cytepool.formula.spelling import make_name, sorted_levels
from cytepool.formula.values import level_label

__all__ = [
    "INTERCEPT",
    "Design",
    "Formula",
    "RandomTerm",
    "ReferenceGrid",
    "ResponseFormula",
    "Variable",
    "anova_hypotheses",
    "completion",
    "contrast_matrix",
    "effect_matrix",
    "first_redundant_column",
    "independent_columns",
    "interactions",
    "level_label",
    "make_name",
    "pairwise_contrasts",
    "parse_formula",
    "parse_response_formula",
    "require_columns",
    "require_estimable",
    "sorted_levels",
    "term_contrasts",
]
