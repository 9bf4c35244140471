"""The analyses that need a sample table and no data."""

import cytepool
from rparity.analyses.study.cases import StudyCase, StudyLedger
from rparity.analyses.study.design import check_design


class ModelMatrix(StudyCase):
    """`model.matrix` and `lFormula`.

    >>> import pandas as pd
    >>> samples = pd.DataFrame({"dose": [1, 2]})
    >>> ModelMatrix("doses", pd.DataFrame(), samples, "~ dose").design.coefficient_names
    ('(Intercept)', 'dose')
    """

    analysis, stages, r_function = "model_matrix", ("design",), "run_model_matrix"

    def compare(self, ledger: StudyLedger) -> None:
        check_design(ledger)


class CanonicalCorrelations(StudyCase):
    """`canCorPairs`."""

    analysis, stages, r_function = "canonical_correlations", ("design",), "run_canonical_correlations"

    def compare(self, ledger: StudyLedger) -> None:
        table = cytepool.can_cor_pairs(self.formula, self.samples)
        if ledger.compare_names("variables", table.index, ledger["correlations/variables"]):
            # The square root would turn the rounding of a zero into 1e-8.
            squares = table.to_numpy() ** 2, ledger["correlations/matrix"] ** 2
            ledger.compare("squared correlations", "closed form", *squares, scale=1, labels=table.index)
