"""Record the conventions and the differences, and write their pages. Run it from a checkout."""

import json
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from cytepool.files import atomic_path
from rparity import bridge
from rparity.knowledge.conventions import CONVENTIONS, probing
from rparity.knowledge.differences import DIFFERENCES, declaration
from rparity.knowledge.differences.r_cases import replay, run_in_r
from rparity.knowledge.pages import PAGES

FIXTURES = Path("fixtures")


def record_all(fixtures: Path = FIXTURES) -> None:
    """Run every probe and every case on the pinned R, save the tables for `diff`, and write the pages."""
    record(["*"], fixtures)
    (fixtures / "tables").mkdir(exist_ok=True)
    bridge.call("saved_tables", str(fixtures / "tables"))
    write_pages(["*"], fixtures)


def record(patterns: Sequence[str], fixtures: Path = FIXTURES) -> None:
    """Run the probes and the cases whose names match on the pinned R."""
    bridge.require_pinned(bridge.installed())
    _probe(patterns, probing.RECORDED)
    for name in _matching(DIFFERENCES, patterns):
        run_in_r(DIFFERENCES[name]).recording.save(fixtures / "differences" / f"{name}.npz")


def record_newest(patterns: Sequence[str]) -> None:
    """Run the probes whose names match on the R at hand, as the newest versions."""
    found = bridge.installed()
    newer = [f"{name} {found[name]}" for name, pinned in bridge.PINNED.items() if found[name] != pinned]
    _probe(patterns, probing.NEWEST, versions=", ".join(newer))


def write_pages(patterns: Sequence[str], fixtures: Path = FIXTURES) -> None:
    """Measure the recorded cases whose names match against cytepool as it is, and write both pages."""
    sizes = {}
    for name in _matching(DIFFERENCES, patterns):
        measured = DIFFERENCES[name].measure(replay(DIFFERENCES[name], fixtures / "differences"))
        sizes[name] = {key: float(f"{value:.5g}") + 0.0 for key, value in measured.items()}
    _update(declaration.RECORDED, sizes, DIFFERENCES)
    for name, page in PAGES.items():
        _write(fixtures.parent / "docs" / name, page())


def _matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _probe(patterns: Sequence[str], path: Path, **more: str) -> None:
    values = {name: probing.live_value(CONVENTIONS[name]) for name in _matching(CONVENTIONS, patterns)}
    _update(path, values | more, [*more, *CONVENTIONS])


def _update(path: Path, changed: Mapping[str, Any], names: Iterable[str]) -> None:
    """Rewrite a JSON object with one line for each of `names` that has a value."""
    values = json.loads(path.read_text(encoding="utf-8")) | dict(changed)
    lines = [f"  {json.dumps(name)}: {json.dumps(values[name])}" for name in names if name in values]
    _write(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
