"""Keeps the tests that need R apart from those that replay its answers.

`pytest` leaves out the tests marked `live`, and says how many. `pytest --live` runs only those, and fails
without R. One may be skipped only for a package that is absent or not at its pinned version, and only if
it names the recordings that cover the same ground. In CI any other skip fails. A doctest is live if it
says "# needs R".
"""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester"]

LEFT_OUT = pytest.StashKey[int]()
EXCUSED = pytest.StashKey[bool]()

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--live", action="store_true", help="run the tests that need R, and only those")


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "live(needs=(), recording=None, pinned=False): runs R. Skipped without the packages in `needs` "
        "(if `pinned`, at their pinned versions); `recording` is then the glob in fixtures/ that stands in",
    )
    if config.getoption("--live"):
        from rparity import bridge

        try:
            bridge.require()
        except bridge.MissingR as error:
            raise pytest.UsageError(f"--live needs R. {error}") from None


def pytest_collection_modifyitems(config, items):
    live = config.getoption("--live")
    chosen, others = [], []
    for item in items:
        if isinstance(item, pytest.DoctestItem) and "# needs R" in item.dtest.docstring:
            item.add_marker("live")
        (chosen if (item.get_closest_marker("live") is not None) == live else others).append(item)
    items[:] = chosen
    config.hook.pytest_deselected(items=others)
    if not live:
        config.stash[LEFT_OUT] = getattr(config, "workeroutput", {})["left_out"] = len(others)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    """Under xdist it is the workers that collect."""
    node.config.stash[LEFT_OUT] = getattr(node, "workeroutput", {}).get("left_out", 0)


def pytest_terminal_summary(terminalreporter, config):
    if count := config.stash.get(LEFT_OUT, 0):
        terminalreporter.write_line(f"{count} live tests were left out. They need R: run `make parity`.")


def _unmet_needs(needs=(), pinned=False, recording=None):
    from rparity import bridge

    found = bridge.installed()
    if others := [name for name in needs if name not in found]:
        found |= dict(zip(others, bridge.call("package_versions", others).value, strict=True))
    unmet = [f"{name} is not installed" for name in needs if found[name] is None]
    if pinned:
        other = [name for name in needs if found[name] not in (None, bridge.PINNED[name])]
        unmet += [f"{name} is {found[name]}, not {bridge.PINNED[name]}" for name in other]
    if needs and not (recording and any((Path(__file__).parent.parent / "fixtures").glob(recording))):
        pytest.fail(f"a test that may be skipped must name its recordings in fixtures/, got {recording!r}")
    return unmet


def pytest_runtest_setup(item):
    marker = item.get_closest_marker("live")
    if marker is not None and (unmet := _unmet_needs(**marker.kwargs)):
        item.stash[EXCUSED] = True
        pytest.skip(f"{', '.join(unmet)}; fixtures/{marker.kwargs['recording']} stands in")


def _fail_if_skipped(report, config):
    if report.skipped and (config.getoption("--live") or "CI" in os.environ):
        report.outcome, report.longrepr = "failed", f"A live run or CI allows no such skip: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.stash.get(EXCUSED, False) else _fail_if_skipped(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)
