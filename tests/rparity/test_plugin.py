import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from rparity import bridge, engine
from tests.fixtures import FIXTURES, recorded
from tests.rparity.commands import answering

USERS_TEST = """
import pandas as pd

def test_study(r_parity):
    counts, samples = (pd.read_csv(name, index_col=0) for name in ("counts.csv", "samples.csv"))
    r_parity(counts, "~ group + batch + sex", samples=samples, analysis="limma_voom",
             coef="grouppatient", span=0.5, genes=None)
"""
SAVED = "rparity_recordings/test_mine/test_study.1.npz"


@pytest.fixture(autouse=True)
def inner_runs(monkeypatch):
    """pytester would unload all that a run imports, and numba's modules load only once."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(
        "_pytest.pytester.SysModulesSnapshot.restore", lambda _: sys.modules.pop("test_mine", None)
    )


@pytest.fixture
def project(pytester):
    case = recorded("tutorial_voom").case
    case.data.to_csv(pytester.path / "counts.csv")
    case.samples.to_csv(pytester.path / "samples.csv")
    pytester.makepyfile(test_mine=USERS_TEST)
    return pytester


def run(project, *options, passed=0, failed=0):
    result = project.runpytest_inprocess("-p", "rparity.user.plugin", *options)
    result.assert_outcomes(passed=passed, failed=failed)
    return result.stdout.str()


def remove_r(monkeypatch):
    def missing(case):
        raise bridge.MissingR("R does not start")

    monkeypatch.setattr(engine, "run_reference", missing)


def test_it_records_once_and_replays_without_r(project, monkeypatch):
    asked = answering(monkeypatch, recorded("tutorial_voom"))
    assert f"rparity recorded {project.path / SAVED}" in run(project, passed=1)
    remove_r(monkeypatch)
    assert "rparity recorded" not in run(project, passed=1)
    assert len(asked) == 1


def test_a_missing_recording_fails_and_never_skips(project, monkeypatch):
    asked = answering(monkeypatch, recorded("tutorial_voom"))
    assert "There is no recording" in run(project, "--rparity=replay", failed=1)
    remove_r(monkeypatch)
    assert "R does not start" in run(project, failed=1)
    assert not asked


def test_a_changed_analysis_fails_until_it_is_recorded_again(project, monkeypatch):
    asked = answering(monkeypatch, recorded("tutorial_voom"))
    run(project, passed=1)
    project.makepyfile(test_mine=USERS_TEST.replace("0.5", "0.75"))
    assert "the options changed. Record it again with R: pytest --rparity=record" in run(project, failed=1)
    # These answers are still those for a span of 0.5, so the comparison must now fail.
    assert "diverges from R at weights" in run(project, "--rparity=record", failed=1)
    assert [case.options.span for case in asked] == [0.5, 0.75]


def test_each_test_and_each_call_has_its_own_file(project, monkeypatch):
    answering(monkeypatch, recorded("tutorial_voom"))
    call = USERS_TEST[USERS_TEST.index("    r_parity(counts") :]
    marked = "import pytest\n@pytest.mark.parametrize('x', ['../a', '../A'])\ndef test_study(r_parity, x)"
    project.makepyfile(test_mine=USERS_TEST.replace("def test_study(r_parity)", marked) + call)
    run(project, passed=2)
    assert len({path.name.lower() for path in (project.path / SAVED).parent.iterdir()}) == 4


def test_the_package_registers_it():
    project = tomllib.loads((FIXTURES.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["entry-points"]["pytest11"] == {"rparity": "rparity.user.plugin"}


def test_a_suite_and_its_recordings_from_the_first_release_pass_unchanged(pytester):
    shutil.copytree(Path(__file__).with_name("made_with_0_1_0"), pytester.path, dirs_exist_ok=True)
    Path("test_mine.py.txt").rename("test_mine.py")
    run(pytester, "--rparity=replay", passed=5)


@pytest.mark.live
def test_recording_with_live_r(project, monkeypatch):
    run(project, passed=1)
    remove_r(monkeypatch)
    run(project, "--rparity=replay", passed=1)
