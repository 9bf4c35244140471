import re
from collections import Counter
from pathlib import Path

import pytest

import rparity
from cytepool.stats.numerics import constants
from rparity import bridge
from rparity.knowledge.conventions import CONVENTIONS, Finding, probe, probing, recorded_conventions
from rparity.knowledge.differences import DIFFERENCES
from rparity.knowledge.pages import PAGES
from tests.rparity.commands import run, without_r

R_NAMES = Counter(
    name
    for file in Path(rparity.__file__).parent.rglob("*.R")
    for name in re.findall(r"^(\w+) <- ", file.read_text(encoding="utf-8"), re.MULTILINE)
)


def named_in_r(prefix):
    return {name.removeprefix(prefix).replace("_", "-") for name in R_NAMES if name.startswith(prefix)}


def test_every_convention_has_a_probe_and_a_recorded_value():
    assert named_in_r("probe_") == set(CONVENTIONS) == set(recorded_conventions())
    assert not [value for value in recorded_conventions().values() if "of these fit" in str(value)]


def test_every_difference_has_a_case_in_r():
    assert named_in_r("difference_") == set(DIFFERENCES)


def test_no_r_function_replaces_another():
    assert [name for name, count in R_NAMES.items() if count > 1] == []


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("satterthwaite-from-samples", constants.SATTERTHWAITE_FROM_SAMPLES),
        ("kenward-roger-condition", constants.KENWARD_ROGER_MAX_CONDITION),
        ("prior-count", constants.VOOM_PRIOR_COUNT),
        ("consensus-trim", str(constants.CORRELATION_TRIM)),
    ],
)
def test_cytepool_uses_the_value_that_the_probe_found(name, ours):
    assert Finding.of(CONVENTIONS[name], ours).status == "unchanged"


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("satterthwaite-from-samples", 21.0),
        ("kenward-roger-condition", 1.01e6),
        ("p-value-floor", 0.0),
        ("largest-prior-df", float("inf")),
        ("largest-prior-df", float("nan")),
        ("weights-criterion", "REML"),
    ],
)
def test_another_value_is_drift(name, found):
    assert Finding.of(CONVENTIONS[name], found).status == "drift"


@pytest.mark.parametrize("page", PAGES)
def test_the_page_is_not_stale(page):
    written = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    assert written == PAGES[page](), "run `python -m rparity.knowledge`"


def test_the_page_has_every_difference_once():
    headings = re.findall(r"^### (.*)", PAGES["differences.md"](), re.MULTILINE)
    assert sorted(headings) == sorted(DIFFERENCES)


def test_conventions_refer_to_differences_that_exist():
    named = {name for each in CONVENTIONS.values() for name in re.findall(r"see `(.*?)`", each.cytepool)}
    assert named
    assert named <= set(DIFFERENCES)


def probed_as(monkeypatch, **changes):
    def live_value(convention):
        value = changes.get(convention.name.replace("-", "_"), recorded_conventions()[convention.name])
        if isinstance(value, Exception):
            raise value
        return value

    monkeypatch.setattr(probing, "live_value", live_value)
    monkeypatch.setattr(bridge, "require", lambda *_: None)


def test_probe_passes_if_what_could_run_is_unchanged(monkeypatch, capsys):
    probed_as(monkeypatch, total_df=bridge.MissingPackage("variancePartition"))
    out = run("probe", capsys=capsys).out
    assert f"{len(CONVENTIONS) - 1} unchanged, 1 not run" in out
    assert re.search(r"not run +total-df +needs variancePartition", out)


@pytest.mark.parametrize(
    ("found", "line"),
    [
        (21.0, r"drift .* 21 \(recorded: 20\)"),
        (bridge.RError("unused argument"), "failed .* unused argument"),
    ],
)
def test_probe_fails_on_drift_and_on_an_error(monkeypatch, capsys, found, line):
    probed_as(monkeypatch, satterthwaite_from_samples=found)
    assert re.search(line, run("probe", status=1, capsys=capsys).out)


def test_a_known_change_in_the_newest_versions_is_shown_and_is_no_failure(monkeypatch, capsys):
    probed_as(monkeypatch, voom_span="adaptive")
    assert re.search(r"newer +voom-span +adaptive \(recorded: 0.5\)", run("probe", capsys=capsys).out)


def test_probe_without_r_is_an_error(monkeypatch, capsys):
    without_r(monkeypatch)
    assert "rparity doctor" in run("probe", status=2, capsys=capsys).err


def test_looking_up(monkeypatch, capsys):
    without_r(monkeypatch)
    assert "Satterthwaite's df: 20" in run("conventions", "satterthwaite-from-samples", capsys=capsys).out
    assert set(CONVENTIONS) <= set(run("conventions", capsys=capsys).out.splitlines())
    assert "Did you mean 'total-df'" in run("conventions", "totaldf", status=2, capsys=capsys).err


def live(convention):
    marker = pytest.mark.live(needs=convention.needs, pinned=True, recording="cases/*.npz")
    return pytest.param(convention, marks=marker, id=convention.name)


@pytest.mark.parametrize("convention", [live(each) for each in CONVENTIONS.values()])
def test_the_pinned_r_has_not_drifted(convention):
    finding = probe(convention)
    assert finding.status == "unchanged", finding


@pytest.mark.live
@pytest.mark.parametrize("name", ["filter-group-size", "prior-count", "boundary-df", "linear-total-df"])
def test_old_conventions_hold_in_any_r(name):
    assert probe(CONVENTIONS[name]).status == "unchanged"


@pytest.mark.live
def test_a_real_change_of_convention_is_caught():
    is_old = tuple(map(int, bridge.installed()["limma"].split(".")[:2])) < (3, 62)
    assert probe(CONVENTIONS["prior-estimator"]).status == ("drift" if is_old else "unchanged")
