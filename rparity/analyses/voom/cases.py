"""`voom` by itself."""

from typing import Any

from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.results import check_columns, check_rows
from rparity.analyses.voom.stages import PREPARATION, as_r_ran, check_preparation
from rparity.analyses.voom.steps import own_weights


class Voom(StudyCase):
    """`filterByExpr`, `calcNormFactors`, and `voom` or `voomWithDreamWeights`."""

    analysis, r_function, function_name = "voom", "run_voom", "cytepool.voom"
    stages, on_values = (*PREPARATION, "end to end"), StudyCase

    def compare(self, ledger: StudyLedger) -> None:
        case = as_r_ran(ledger, check_preparation(ledger).kept)
        ledger.stage = "end to end"
        case.check_result(ledger, case.run())

    def check_result(self, ledger: StudyLedger, result: Any, cell_type: str | None = None) -> None:
        result, own = result if cell_type is None else result[cell_type], own_weights(self, ledger)
        if not check_rows(ledger, result.log_cpm.index, own.genes):
            return
        tables = {"log_cpm": result.log_cpm, "weights": result.weights}
        check_columns(ledger, "voom", tables, {"log_cpm": own.values.T, "weights": own.weights.T}, own.genes)  # type: ignore[union-attr]
        expected = dict(
            zip(
                ("library_size", "norm_factor", "quality_weight"),
                (*own.libraries.values(), own.quality),
                strict=True,
            )
        )
        for name, column in result.libraries.items():
            ledger.compare(name, "closed form", column, expected[name], labels=self.design.sample_names)
