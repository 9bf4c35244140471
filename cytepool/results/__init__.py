"""What users get back: a part for each cell type, tables and summaries."""

from cytepool.results.differential_expression import DifferentialExpression
from cytepool.results.parts import Part
from cytepool.results.result import Result
from cytepool.results.tested_part import TestedPart
from cytepool.results.variance_partition import PartitionedPart, VariancePartition
from cytepool.results.weighted_expression import WeightedExpression

__all__ = [
    "DifferentialExpression",
    "Part",
    "PartitionedPart",
    "Result",
    "TestedPart",
    "VariancePartition",
    "WeightedExpression",
]
