"""The check can fail: with each fault planted in cytepool, it names the stage that holds it."""

from dataclasses import replace

import pytest

from rparity import check_study
from rparity.catalogue import CHECKS, FAULTS, FOLDERS
from rparity.engine import Verdict, compare
from tests.fixtures import recorded


def checked(fault):
    """The verdict on the call that a user would make, with the recording in place of R."""
    recording = recorded(fault.case)
    case = replace(recording.case)  # Without what it has cached.
    if case.analysis not in CHECKS:
        return Verdict((compare(replace(recording, case=case)),))
    data, options = case.arguments()
    return check_study(
        data,
        case.formula,
        analysis=case.analysis,
        genes=None,
        run=lambda asked: replace(recording, case=asked),
        **options | fault.options,
    )


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_the_check_at_its_stage(name):
    with FAULTS[name].planted():
        verdict = checked(FAULTS[name])
    assert f"FAIL: cytepool and R first diverge at the stage '{FAULTS[name].stage}'" in verdict.headline, (
        verdict.summary()
    )


@pytest.mark.parametrize(
    "fault",
    {(each.case, str(each.options)): each for each in FAULTS.values()}.values(),
    ids=lambda each: each.case,
)
def test_the_same_call_passes_without_it(fault):
    verdict = checked(fault)
    assert verdict.passed, verdict.summary()


def test_every_folder_has_faults_and_every_stage_of_dream_has_one():
    assert all(folder.faults for folder in FOLDERS)
    assert {each.stage for each in FAULTS.values()} >= {
        *recorded("dream_20_samples").case.stages,
        "default test",
        "your result",
    }
