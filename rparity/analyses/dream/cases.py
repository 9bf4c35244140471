"""`dream` and `dream_voom`."""

from typing import Any

from rparity.analyses.dream import default_test
from rparity.analyses.dream.fits import check_mixed_fit, confirmation
from rparity.analyses.dream.tables import check_mixed_joint_test, dreams_rules
from rparity.analyses.limma.cases import Limma
from rparity.analyses.limma.end_to_end import check_end_to_end
from rparity.analyses.limma.joint_tests import has_joint_test
from rparity.analyses.limma.priors import check_prior, check_squeezing
from rparity.analyses.limma.steps import Moderation, own_tests
from rparity.analyses.limma.tables import check_tables
from rparity.analyses.study.cases import StudyLedger
from rparity.analyses.study.options import OWN_TEST
from rparity.analyses.voom.stages import check_preparation
from rparity.analyses.voom.steps import Weighted
from rparity.engine import NothingLeft


class Dream(Limma):
    """`dream`, `eBayes` and the tables. Without random terms it is limma."""

    analysis, r_function, function_name = "dream", "run_dream", "cytepool.dream"

    def compare(self, ledger: StudyLedger) -> None:
        if not self.mixed:
            super().compare(ledger)
            return
        recorded = check_preparation(ledger)
        ledger.stage = "fit"
        tests: Any = own_tests(self, recorded, None)
        fitted, optima = check_mixed_fit(ledger, tests, recorded)
        squeezed = check_prior(ledger, fitted)
        if fitted.source == "lme4":
            raise NothingLeft("variancePartition was not run")
        tables = check_tables(ledger, fitted, dreams_rules(ledger, fitted))
        if has_joint_test(ledger):
            tables["f"] = check_mixed_joint_test(ledger, fitted, optima)
        check_end_to_end(ledger, fitted, squeezed, tables, confirmation)

    def moderation(self, ledger: StudyLedger, weighted: Weighted, tests: Any) -> Moderation:
        """What R cannot check of it is checked here."""
        residual, stage = super().moderation(ledger, weighted, tests), ledger.stage
        ledger.stage = default_test.STAGE
        if self.mixed and self.options.ddf == OWN_TEST["ddf"]:
            default_test.check_against_dense(ledger, tests, weighted.genes)
        asked = ledger.case.options
        if (self.options.trend, self.options.robust) != (asked.trend, asked.robust):
            _check_robust_prior(ledger)
        ledger.stage = stage
        if self.mixed and self.options.moderation == OWN_TEST["moderation"]:
            return default_test.ContrastModeration(residual.prior, self)
        return residual


class DreamVoom(Dream):
    """The same, after `voom` or `voomWithDreamWeights`."""

    analysis, function_name, on_values = "dream_voom", "cytepool.dream_voom", Dream


def _check_robust_prior(ledger: StudyLedger) -> None:
    """limma's robust prior with a trend, for lme4's variances: as they are, and with some made outliers."""
    for name, sigma in (("robust_prior", "lme4/sigma"), ("outlying_prior", "outlying_sigma")):
        if f"{name}/posterior" not in ledger:
            ledger.not_checked[ledger.stage] = f"R's answers have no {name.replace('_', ' ')} with a trend"
            return
        inputs = ledger[sigma] ** 2, ledger[f"{name}/residual_df"], ledger[f"{name}/mean"]
        fitted = ledger["lme4/error"] == ""
        check_squeezing(ledger, name, *inputs, fitted, trend=True, robust=True, prior_estimator=None)
