"""What users get back: a class for each kind of result, with its tables, summary and saved form."""

from cytepool.results.differential_expression import DifferentialExpression
from cytepool.results.linear_mixed_model import LinearMixedModel
from cytepool.results.model_choice import ComparedFits, FormulaComparison, PartitionFit, VariancePartition
from cytepool.results.model_frames import ModelFrame
from cytepool.results.moderated_fit import ModeratedFit
from cytepool.results.result import Result
from cytepool.results.sample_inspection import SampleInspection, SampleOrdination
from cytepool.results.weighted_expression import CellCountFrame, CellProportions, WeightedExpression

__all__ = [
    "CellCountFrame",
    "CellProportions",
    "ComparedFits",
    "DifferentialExpression",
    "FormulaComparison",
    "LinearMixedModel",
    "ModelFrame",
    "ModeratedFit",
    "PartitionFit",
    "Result",
    "SampleInspection",
    "SampleOrdination",
    "VariancePartition",
    "WeightedExpression",
]
