"""The rules of the `live` marker, tried on a small suite with a stand-in for R's list of packages."""

from pathlib import Path

import pytest

from rparity import bridge

SUITE = """
import pytest

def test_replayed(): pass

@pytest.mark.live
def test_live(): pass

@pytest.mark.live(needs=["variancePartition"], recording="kept*")
def test_absent_package(): raise AssertionError

@pytest.mark.live(needs=["limma"], pinned=True, recording="kept*")
def test_other_version(): raise AssertionError

@pytest.mark.live(needs=["variancePartition"], recording="lost*")
def test_no_recording(): pass

@pytest.mark.live
def test_own_skip(): pytest.skip("bored")
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setattr(bridge, "require", lambda: None)
    monkeypatch.setattr(bridge, "installed", lambda: {"variancePartition": None, "limma": "3.0.0"})
    conftest = (Path(__file__).parent.parent / "conftest.py").read_text()
    pytester.makepyfile(**{"suite/conftest": conftest, "suite/test_some": SUITE})
    (pytester.mkdir("fixtures") / "kept.npz").touch()
    return lambda *options: pytester.runpytest_inprocess("suite", "-rs", *options)


def test_a_plain_run_says_how_many_it_left_out(run):
    result = run()
    result.assert_outcomes(passed=1, deselected=5)
    result.stdout.fnmatch_lines(["5 live tests were left out*"])


def test_a_live_run_allows_only_skips_that_a_recording_covers(run):
    result = run("--live")
    result.assert_outcomes(passed=1, skipped=2, failed=1, errors=1, deselected=1)
    result.stdout.fnmatch_lines(["*variancePartition is not installed; fixtures/kept* stands in"])
    result.stdout.fnmatch_lines(["*limma is 3.0.0, not 3.62.1*"])


def test_a_live_run_fails_without_r(run, monkeypatch):
    def missing():
        raise bridge.MissingR("none here")

    monkeypatch.setattr(bridge, "require", missing)
    assert run("--live").ret == pytest.ExitCode.USAGE_ERROR
