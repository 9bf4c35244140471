"""`variance_partitioning`, of log expression and of counts."""

from typing import Any

from cytepool import stats
from cytepool.arrays import Floats
from rparity.analyses.partition.fractions import check_partition
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.results import check_columns, check_rows
from rparity.analyses.voom.stages import PREPARATION, check_preparation
from rparity.analyses.voom.steps import own_weights
from rparity.engine import NothingLeft


class Partition(StudyCase):
    """`fitExtractVarPartModel`."""

    analysis, r_function = "variance_partitioning", "run_partition"
    function_name, stages = "cytepool.variance_partitioning", (*PREPARATION, "fit", "end to end")

    def needs_variance_partition(self) -> bool:
        return super().needs_variance_partition() or not self.mixed

    def compare(self, ledger: StudyLedger) -> None:
        check_partition(ledger, check_preparation(ledger))

    def check_result(
        self, ledger: StudyLedger, result: Any, cell_type: str | None = None
    ) -> tuple[stats.VarianceFractions, Floats]:
        weighted = own_weights(self, ledger)
        own = stats.variance_fractions(
            weighted.values,
            self.design,
            weighted.weights,
            method=self.options.method,
            average_levels=self.options.average_levels,
        )
        table = result.table().iloc[:, :-1]
        if cell_type is not None:  # A term that is dropped in a cell type is NaN there.
            table = table[table.pop("cell_type") == cell_type].dropna(axis=1, how="all")
        same_terms = ledger.compare_names("terms", sorted(table), sorted(own.names))
        if not (same_terms & check_rows(ledger, table.index, weighted.genes)):
            raise NothingLeft("the result has other genes or terms")
        reported = table[list(own.names)].to_numpy()
        check_columns(
            ledger, "the table", {"fractions": reported}, {"fractions": own.fractions}, weighted.genes
        )
        return own, reported


class PartitionVoom(Partition):
    """The same, after `voom` or `voomWithDreamWeights`."""

    analysis, on_values = "variance_partitioning_voom", Partition
    function_name = "cytepool.analyses.partition_counts"
