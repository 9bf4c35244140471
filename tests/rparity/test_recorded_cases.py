"""Every recorded case, replayed without R."""

import json
from functools import cache

import numpy as np
import pytest

from cytepool import stats
from rparity.bridge import PINNED
from rparity.catalogue import CASES, read_recording
from rparity.engine import compare
from rparity.record import tally
from tests.fixtures import FIXTURES, recorded

GENERATED = sorted((FIXTURES / "generated").glob("*.npz"))
TALLIES = json.loads((FIXTURES / "tallies.json").read_text(encoding="utf-8"))
DRIFT = "if the change is meant, run `python -m rparity.record --tallies`"


@cache
def comparison(name):
    return compare(recorded(name))


def assert_pinned(found, name, is_at_the_edge):
    """In a degenerate fit, this machine's rounding decides between "explained" and "unchecked"."""
    tallies = tally(found), TALLIES[name]
    ours, pinned = ([a, b + c, d] if is_at_the_edge else [a, b, c, d] for a, b, c, d in tallies)
    assert ours == pinned, DRIFT


def table(name, quantity):
    return next(check.table for check in comparison(name).checks if check.quantity == quantity)


@pytest.mark.parametrize("name", CASES)
def test_nothing_is_unexplained_and_no_verdict_has_drifted(name):
    comparison(name).require_parity()
    assert_pinned(comparison(name), name, is_at_the_edge=TALLIES[name][2] > 0)
    assert bool(comparison(name).not_checked) == bool(comparison(name).tally["unchecked"])
    assert all(version in (None, PINNED[package]) for package, version in versions(name))


def versions(name):
    return [(package, version) for package, version in recorded(name).versions.items() if package in PINNED]


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.stem)
def test_generated_studies_that_once_failed(path):
    found = compare(read_recording(path))
    found.require_parity()
    assert_pinned(found, path.stem, is_at_the_edge=True)


def test_every_recording_has_a_case_and_they_stay_small():
    assert {path.stem for path in (FIXTURES / "cases").iterdir()} == set(CASES)
    assert sum(path.stat().st_size for path in FIXTURES.rglob("*")) < 15e6


@pytest.mark.parametrize("name", ["dream_crossed_kenward_roger", "tutorial_voom"])
def test_counts_go_through_every_stage(name):
    assert (
        tuple(dict.fromkeys(check.stage for check in comparison(name).checks)) == recorded(name).case.stages
    )


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in CASES if name.startswith(("tutorial", "voom_normalised", "partition_mixed"))),
        *("dream_19_samples", "dream_20_samples", "dream_observation_weights", "voom_approximate_contrasts"),
    ],
)
def test_plain_cases_need_no_explanation(name):
    assert set(comparison(name).genes["verdict"]) == {"agreeing"}


@pytest.mark.parametrize(
    ("name", "difference"),
    [
        ("dream_around_the_fallback", "exact-condition-number"),
        ("dream_tiny_eigenvalues", "eigenvalue-bound"),
        ("dream_degenerate_features", "exact-fit"),
        ("dream_degenerate_features", "small-variance"),
        ("dream_f_test_kenward_roger", "f-test-df"),
        ("dream_f_test_kenward_roger", "confidence-interval-df"),
        ("dream_f_test_with_intercept", "f-test-intercept"),
        ("dream_huge_effects", "z-beyond-floor"),
        ("dream_singular_slope_kenward_roger", "true-optimum"),
        ("dream_singular_slope_kenward_roger", "warning-drops-gene"),
        ("limma_degenerate_features", "exact-fit"),
        ("limma_missing_values", "exact-contrasts"),
        ("voom_exact_contrasts", "exact-contrasts"),
        ("partition_slopes", "slope-variance-fraction"),
    ],
)
def test_a_difference_is_named_with_evidence(name, difference):
    genes = comparison(name).genes
    explained = genes[genes["differences"].str.contains(difference)]
    assert len(explained)
    assert (explained["verdict"] == "explained").all()
    assert (explained["evidence"] != "").all()


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("dream_19_samples", 1),
        ("dream_20_samples", 0),
        ("dream_below_the_fallback", 1),
        ("dream_above_the_fallback", 0),
    ],
)
def test_the_cases_lie_on_both_sides_of_dreams_rules(name, share):
    assert table(name, "uses Kenward-Roger")["reference"].mean() == share


@pytest.mark.parametrize(
    "name", ["dream_zero_components_satterthwaite", "dream_singular_slope_satterthwaite"]
)
def test_the_boundary_cases_reach_the_boundary(name):
    case, outputs = recorded(name).case, recorded(name).outputs
    weights = np.nan_to_num(outputs["weights/weights"], nan=1)
    assert stats.fit_mixed_model(outputs["weights/values"].T, case.design, weights.T).boundary.mean() > 0.4
