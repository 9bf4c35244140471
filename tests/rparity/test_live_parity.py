"""The catalogue and generated cases against whichever R is installed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from rparity import bridge
from rparity.analyses.dream.cases import Dream
from rparity.analyses.lmer.cases import Lmer, lme4_example
from rparity.analyses.study.cases import StudyCase
from rparity.catalogue import CASES, read_recording
from rparity.engine import compare, run_reference
from rparity.record import record_cases
from tests.fixtures import recorded
from tests.rparity.generated import cases, require_live_parity

FAILURES = Path("build") / "failures"
"""Where a shrunk failure is saved. Move it to fixtures/generated to keep it."""

live = pytest.mark.live
with_dream = live(needs=["variancePartition"], recording="cases/dream_*.npz")
with_lmer = live(needs=Lmer.needs, recording="cases/lmer_*.npz")

ONLY_IN_VARIANCE_PARTITION = (
    *("canonical_correlations", "partition_fixed", "partition_fixed_weighted"),
    *("voom_searched_span", "dream_searched_span"),
)
END_TO_END = (
    *("dream_19_samples", "dream_20_samples", "dream_f_test_satterthwaite", "dream_slope_satterthwaite"),
    *("dream_above_the_fallback", "dream_observation_weights", "partition_from_counts"),
)


def small(name, n_features):
    case = CASES[name]()
    return case.subset(n_features) if isinstance(case, StudyCase) and case.mixed and len(case.data) else case


@live
@pytest.mark.parametrize(
    "name", [name for name in CASES if name not in ONLY_IN_VARIANCE_PARTITION and not CASES[name]().needs]
)
def test_limma_and_lme4(name):
    compare(run_reference(small(name, 3), without=["variancePartition"])).require_parity()


@live(needs=["variancePartition", "fANCOVA"], recording="cases/*.npz")
@pytest.mark.parametrize("name", [*ONLY_IN_VARIANCE_PARTITION[:-1], *END_TO_END])
def test_variance_partition(name):
    comparison = compare(run_reference(small(name, 6)))
    comparison.require_parity()
    assert not comparison.not_checked


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=live(needs=needs, recording=f"cases/{name}.npz"))
        for name in CASES
        if (needs := CASES[name]().needs)
    ],
)
def test_cases_that_need_further_packages(name):
    compare(run_reference(CASES[name]())).require_parity()


@live
def test_without_variance_partition_the_stages_left_out_are_listed():
    comparison = compare(run_reference(small("dream_20_samples", 3), without=["variancePartition"]))
    assert list(comparison.not_checked) == ["weights", "table", "end to end"]
    assert {"weights", "fit", "df", "prior"} < {check.stage for check in comparison.checks}


@live(needs=["limma", "edgeR"], pinned=True, recording="cases/tutorial_voom.npz")
def test_the_pinned_r_still_gives_what_was_recorded(tmp_path):
    (path,) = record_cases(tmp_path, ["tutorial_voom"])
    fresh, kept = read_recording(path).outputs, recorded("tutorial_voom").outputs
    assert fresh.keys() == kept.keys()
    for name in (name for name, values in kept.items() if values.dtype.kind == "f"):
        np.testing.assert_allclose(fresh[name], kept[name], rtol=1e-9, atol=1e-11, err_msg=name)


@with_dream
def test_r_drops_genes_for_warnings_as_it_does_for_a_user():
    outputs = recorded("dream_singular_slope_kenward_roger").outputs
    lost = np.flatnonzero(["converted from warning" in error for error in outputs["dream/error"]])
    case = recorded("dream_singular_slope_kenward_roger").case
    rows = [lost[0], *np.flatnonzero(outputs["dream/error"] == "")[:3]]
    data = case.data.iloc[:4].astype(float)
    data.iloc[:] = outputs["weights/values"][rows]
    case = Dream.of("lost", data, case.samples, case.formula, outputs["weights/weights"][rows])
    assert list(run_reference(case).outputs["dream/error"] == "") == [False, True, True, True]


@with_dream
def test_rs_own_refusal_comes_back():
    case = small("dream_below_the_fallback", 3)
    with pytest.raises(bridge.RError, match="very different scales"):
        run_reference(replace(case, samples=case.samples.assign(dose=case.samples["dose"] * 1e4)))


@live
@settings(max_examples=120)
@given(cases("formula"))
def test_generated_formulas(case):
    require_live_parity(case, save_to=FAILURES / "formula.npz")


@live
@settings(max_examples=40)
@given(cases("limma"))
def test_generated_linear_studies(case):
    require_live_parity(case, save_to=FAILURES / "linear.npz")


@live
@settings(max_examples=25)
@given(cases("sequence_for_any_r"))
def test_generated_sequences_of_calls(case):
    require_live_parity(case, save_to=FAILURES / "sequence.npz")


@live(needs=["limma", "edgeR"], pinned=True, recording="generated/sequence_*.npz")
@settings(max_examples=40)
@given(cases("sequence"))
def test_generated_sequences_with_every_argument(case):
    require_live_parity(case, save_to=FAILURES / "sequence.npz")


@live
@settings(max_examples=20)
@given(cases("lme4"))
def test_generated_mixed_studies_against_lme4(case):
    require_live_parity(case, save_to=FAILURES / "lme4.npz", without=["variancePartition"])


@with_lmer
@settings(max_examples=8)
@given(cases("lmer"))
def test_generated_models_of_one_response(case):
    require_live_parity(case, save_to=FAILURES / "lmer.npz")


@with_lmer
@pytest.mark.parametrize(
    ("name", "formula", "questions"),
    [
        ("sleepstudy", "Reaction ~ Days + (Days|Subject)", {"smaller": "Reaction ~ Days + (Days||Subject)"}),
        ("Penicillin", "diameter ~ 1 + (1|plate) + (1|sample)", {}),
        ("Pastes", "strength ~ 1 + (1|batch/cask)", {}),
        ("Dyestuff", "Yield ~ 1 + (1|Batch)", {}),
        ("Dyestuff2", "Yield ~ 1 + (1|Batch)", {}),
        ("cake", "angle ~ recipe * temperature + (1|recipe:replicate)", {"means": ["temperature", "recipe"]}),
    ],
)
def test_lme4_s_own_examples(name, formula, questions):
    case = Lmer(name, lme4_example(name), formula, profile=name != "cake", **questions)
    comparison = compare(run_reference(case))
    comparison.require_parity()
    assert not comparison.not_checked


@with_dream
@settings(max_examples=5)
@given(cases("dream"))
def test_generated_mixed_studies_end_to_end(case):
    require_live_parity(case, save_to=FAILURES / "dream.npz")


@live(needs=["variancePartition", "fANCOVA"], recording="cases/sequence_of_dream*.npz")
@settings(max_examples=6)
@given(cases("dream_sequence"))
def test_generated_sequences_of_variance_partitions_calls(case):
    require_live_parity(case, save_to=FAILURES / "dream_sequence.npz")


@live
def test_a_failure_shrinks_and_is_saved_as_a_recording(monkeypatch, tmp_path):
    @given(cases("formula"))
    def check(case):
        require_live_parity(case, save_to=tmp_path / "failure.npz")

    with monkeypatch.context() as patch:
        patch.setattr("cytepool.formula.spelling._collation_key", str)
        with pytest.raises(AssertionError, match="diverges from R at design"):
            check()
    saved = read_recording(tmp_path / "failure.npz")
    assert saved.case.formula == "~ group"
    compare(saved).require_parity()
