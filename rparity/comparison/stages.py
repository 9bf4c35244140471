"""The order of the stages, for each kind of analysis."""

import warnings

import numpy as np

from cytepool import stats
from cytepool.errors import ContrastWarning, InputError
from rparity.comparison import partitions, preparation
from rparity.comparison.checks import STAGES
from rparity.comparison.end_to_end import check_end_to_end
from rparity.comparison.fits import check_linear_fit, check_mixed_fit, our_tests
from rparity.comparison.joint_tests import check_joint_tests
from rparity.comparison.ledger import Ledger, NothingLeft, own_size
from rparity.comparison.mixed_weights import check_mixed_voom
from rparity.comparison.priors import check_prior
from rparity.comparison.results import Comparison
from rparity.comparison.tables import check_tables
from rparity.comparison.weights import Weighted, check_linear_voom, check_log_expression, recorded_weights
from rparity.recordings import Recording

_WITHOUT_VARIANCE_PARTITION = "variancePartition was not run"


def compare(recording: Recording) -> Comparison:
    """Run cytepool on the recording's case, and hold every stage against R's. No R is needed.

    Each stage is given R's own inputs, so the first that diverges is the one at fault. If cytepool refuses
    what R accepted, that fails the stage at which it happens.

    >>> from rparity.catalogue import CASES
    >>> from rparity.reference import run_reference
    >>> compare(run_reference(CASES["tutorial_voom"]())).passed  # needs R
    True
    """
    ledger = Ledger(recording)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ContrastWarning)  # Advice on the case, which is not about parity.
        try:
            _run_stages(ledger)
        except NothingLeft as reason:
            _skip_the_rest(ledger, str(reason))
        except InputError as error:
            ledger.compare_names("outcome", [f"refused: {error}"], ["a result"])
            _skip_the_rest(ledger, "cytepool refused the case")
    checks = sorted(ledger.checks, key=lambda check: STAGES.index(check.stage))
    return Comparison(recording, tuple(checks), ledger.not_checked)


def _skip_the_rest(ledger: Ledger, reason: str) -> None:
    for stage in STAGES[STAGES.index(ledger.stage) + 1 :]:
        ledger.not_checked.setdefault(stage, reason)


def _run_stages(ledger: Ledger) -> None:
    case = ledger.case
    if case.analysis == "canonical_correlations":
        preparation.check_correlations(ledger)
        return
    preparation.check_design(ledger)
    if case.analysis == "model_matrix":
        return
    if ledger.has_failed():
        raise NothingLeft("the designs differ")
    if case.from_counts:
        ledger.stage = "filter"
        preparation.check_filter(ledger)
        ledger.stage = "normalisation"
        preparation.check_normalisation(ledger)
    ledger.stage = "weights"
    weighted = _weights_stage(ledger)
    ledger.stage = "fit"
    (_partition_stages if case.analysis.startswith("variance") else _test_stages)(ledger, weighted)


def _weights_stage(ledger: Ledger) -> Weighted:
    case = ledger.case
    voom = check_mixed_voom if case.voom_model.has_random_terms else check_linear_voom
    ours = voom(ledger) if case.from_counts else check_log_expression(ledger)
    if case.from_counts or case.options.quantile_normalize:
        reference = ledger["weights/values"]
        ledger.compare("log expression", "closed form", ours.values.T, reference, scale=own_size(reference))
    return ours


def _test_stages(ledger: Ledger, ours: Weighted) -> None:
    recorded = recorded_weights(ledger)
    tests = our_tests(
        ledger, recorded, None if ledger.block is None else float(ledger["correlation/consensus"][0])
    )
    if isinstance(tests, stats.LinearTests):
        fitted = check_linear_fit(ledger, tests, recorded)
    else:
        fitted = check_mixed_fit(ledger, tests, recorded)
    if "prior/posterior" not in ledger or np.isnan(ledger["prior/posterior"]).all():
        raise NothingLeft("R found no prior")
    ledger.stage = "prior"
    squeezed = check_prior(ledger, fitted)
    if fitted.source == "lme4":
        raise NothingLeft(_WITHOUT_VARIANCE_PARTITION)
    ledger.stage = "table"
    check_tables(ledger, fitted)
    check_joint_tests(ledger, fitted)
    if not tests.fit.has_fit[fitted.kept].any():
        raise NothingLeft("none of R's genes has a fit")
    ledger.stage = "end to end"
    check_end_to_end(ledger, ours, fitted, squeezed)


def _partition_stages(ledger: Ledger, ours: Weighted) -> None:
    fractions, findings = partitions.check_partition_fit(ledger, recorded_weights(ledger))
    ledger.stage = "end to end"
    if "partition/terms" not in ledger:
        ledger.not_checked[ledger.stage] = _WITHOUT_VARIANCE_PARTITION
    elif list(fractions.names) == list(ledger["partition/terms"]):
        partitions.check_fractions(ledger, ours, fractions, findings)
