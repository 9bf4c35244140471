"""Record the conventions and the differences, and write their pages. Run it from a checkout.

`python -m rparity.record` calls `record_all`, which needs the pinned R.
`python -m rparity.knowledge.findings` needs no R: it measures the recorded cases again and writes the pages.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from cytepool.files import atomic_path
from rparity import bridge
from rparity.knowledge import conventions, differences, pages
from rparity.knowledge.conventions.probing import live_value
from rparity.knowledge.differences.showing import replay, run_in_r

FIXTURES = Path("fixtures")
PAGES = {"conventions.md": pages.conventions_page, "differences.md": pages.differences_page}


def record_all(fixtures: Path = FIXTURES) -> None:
    """Run every probe and every case on the R at hand, save the tables for `diff`, and write the pages."""
    values = {name: live_value(each) for name, each in conventions.CONVENTIONS.items()}
    _write_json(conventions.probing.RECORDED, values)
    for name, difference in differences.DIFFERENCES.items():
        if difference.measure is not None:
            run_in_r(difference).recording.save(fixtures / "differences" / f"{name}.npz")
    (fixtures / "tables").mkdir(exist_ok=True)
    bridge.call("saved_tables", str(fixtures / "tables"))
    write_pages(fixtures)


def write_pages(fixtures: Path = FIXTURES) -> None:
    """Measure each recorded case against cytepool as it is now, and write the sizes and the pages."""
    sizes = {}
    for name, difference in differences.DIFFERENCES.items():
        if difference.measure is not None:
            measured = difference.measure(replay(difference, fixtures / "differences"))
            sizes[name] = {key: float(f"{value:.5g}") + 0.0 for key, value in measured.items()}
    _write_json(differences.model.RECORDED, sizes)
    for name, page in PAGES.items():
        _write(fixtures.parent / "docs" / name, page())


def _write_json(path: Path, content: Mapping[str, object]) -> None:
    _write(path, json.dumps(content, indent=2) + "\n")


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_pages()
