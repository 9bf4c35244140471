"""What users get back: a part for each cell type, tables and summaries."""

from cytepool.results.cell_proportions import CellProportions, CountedPart
from cytepool.results.differential_expression import DifferentialExpression
from cytepool.results.parts import Part
from cytepool.results.result import Result
from cytepool.results.sample_inspection import InspectedPart, SampleInspection
from cytepool.results.tested_part import TestedPart
from cytepool.results.variance_partition import PartitionedPart, VariancePartition
from cytepool.results.weighted_expression import WeightedExpression

__all__ = [
    "CellProportions",
    "CountedPart",
    "DifferentialExpression",
    "InspectedPart",
    "Part",
    "PartitionedPart",
    "Result",
    "SampleInspection",
    "TestedPart",
    "VariancePartition",
    "WeightedExpression",
]
