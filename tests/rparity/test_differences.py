import re
from dataclasses import replace
from pathlib import Path

import pytest

import cytepool
import rparity
from cytepool.options import declared
from rparity.analyses.study.explanations import Explanation
from rparity.bridge import PINNED
from rparity.engine import RecordingError
from rparity.knowledge.differences import DIFFERENCES, recorded_sizes
from rparity.knowledge.differences.declaration import LIKE_R
from rparity.knowledge.differences.examples import Example
from rparity.knowledge.differences.r_cases import r_script, replay, run_in_r
from tests.fixtures import FIXTURES
from tests.rparity.commands import run, without_r

FOLDER = FIXTURES / "differences"


def assert_has_the_recorded_size(name, shown):
    sizes = DIFFERENCES[name].measure(shown)
    assert sizes == pytest.approx(recorded_sizes()[name], rel=1e-3), "run `python -m rparity.knowledge`"


@pytest.mark.parametrize("name", DIFFERENCES)
def test_the_case_shows_the_difference_at_its_recorded_size(name):
    shown = replay(DIFFERENCES[name], FOLDER)
    assert all(
        PINNED.get(package, version) == version for package, version in shown.recording.versions.items()
    )
    assert_has_the_recorded_size(name, shown)


def live(difference):
    marker = pytest.mark.live(
        needs=[*difference.needs, "limma", "lme4"], pinned=True, recording="differences/*.npz"
    )
    return pytest.param(difference.name, marks=marker)


@pytest.mark.parametrize("name", [live(each) for each in DIFFERENCES.values()])
def test_the_pinned_r_still_shows_it(name):
    assert_has_the_recorded_size(name, run_in_r(DIFFERENCES[name]))


def test_nothing_is_recorded_that_is_not_a_difference():
    assert {path.stem for path in FOLDER.iterdir()} == set(recorded_sizes()) == set(DIFFERENCES)


def test_every_explanation_and_every_pointer_is_described():
    sources = "".join(
        path.read_text(encoding="utf-8") for path in Path(rparity.__file__).parent.rglob("*.py")
    )
    pointed_to = set(re.findall(r"`rparity differences ([a-z-]+)`", sources))
    assert pointed_to
    assert set(Explanation) | pointed_to <= set(DIFFERENCES)


def test_every_default_that_like_r_changes_is_described():
    functions = [
        each for name in cytepool.__all__ if hasattr(each := getattr(cytepool, name), "option_group")
    ]
    options = [option for function in functions for option in declared(function).values()]
    changed = {option.name for option in options if option.default_for(True) != option.default}
    described = " ".join(each.cytepool for each in DIFFERENCES.values() if each.to_match == LIKE_R)
    assert "ddf" in changed
    assert changed <= set(re.findall(r"`(\w+)`", described))


def changed(name, **outputs):
    recording = replay(DIFFERENCES[name], FOLDER).recording
    new = {key: change(recording.outputs) for key, change in outputs.items()}
    return Example(replace(recording, outputs={**recording.outputs, **new}))


def test_a_difference_that_is_gone_is_noticed():
    shown = changed("prior-weights-kept", r_weights=lambda outputs: outputs["rescaled"])
    with pytest.raises(AssertionError, match="the two sides differ"):
        DIFFERENCES["prior-weights-kept"].measure(shown)


def test_advice_that_does_not_give_rs_number_is_noticed():
    shown = changed("default-span", r_weights=lambda outputs: outputs["r_weights"] * 1.001)
    with pytest.raises(AssertionError, match="the values agree"):
        DIFFERENCES["default-span"].measure(shown)


def test_a_recording_of_other_r_code_is_refused(tmp_path):
    difference = DIFFERENCES["every-row"]
    recording = replay(difference, FOLDER).recording
    replace(recording, call=recording.call.replace("size = 12", "size = 13")).save(tmp_path / "every-row.npz")
    with pytest.raises(RecordingError, match="changed since"):
        replay(difference, tmp_path)


@pytest.mark.parametrize("name", DIFFERENCES)
def test_the_script_defines_what_it_uses(name):
    script = r_script(DIFFERENCES[name])
    assert set(re.findall(r"\btoy_\w+", script)) == set(re.findall(r"^(toy_\w+) <- ", script, re.MULTILINE))
    assert script.count("{") == script.count("}") > 0


def test_looking_up(monkeypatch, capsys):
    without_r(monkeypatch)
    assert "To get the same numbers: `like_r=True`." in run("differences", "default-span", capsys=capsys).out
    assert "useInitialFit = FALSE" in run("differences", "warm-start", "--script", capsys=capsys).out
    assert "one difference" in run("differences", "--script", status=2, capsys=capsys).err
