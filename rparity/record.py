"""Record R's answers again: `python -m rparity.record [NAME ...]`, from the root of a checkout.

With names, or patterns such as 'dream_*', only those cases are recorded. With `--tallies` no R is needed:
only the verdicts that each recording pins are counted again.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from rparity import bridge
from rparity.catalogue import CASES, read_recording
from rparity.engine import Comparison, compare, run_reference


def record_cases(fixtures: Path, patterns: Sequence[str] = ("*",)) -> list[Path]:
    """Record the catalogue's cases, and the generated ones that were kept. Returns the files written."""
    kept = {path.stem: path for path in sorted((fixtures / "generated").glob("*.npz"))}
    written = []
    for name in (name for name in (*CASES, *kept) if any(fnmatchcase(name, each) for each in patterns)):
        print(name, file=sys.stderr)
        if name in kept:
            earlier = read_recording(kept[name])
            without = [package for package, version in earlier.versions.items() if version is None]
            path, recording = kept[name], run_reference(earlier.case, without=without)
        else:
            path, recording = fixtures / "cases" / f"{name}.npz", run_reference(CASES[name]())
        recording.save(path)
        written.append(path)
    return written


def tally(comparison: Comparison) -> list[int]:
    """How many genes have each verdict, from "agreeing" on, with those of any cell types."""
    tallies = (each.tally.values() for each in (*comparison.parts, comparison))
    return [sum(counts) for counts in zip(*tallies, strict=True)]


def pin_tallies(fixtures: Path, recordings: Sequence[Path]) -> None:
    """Write their tallies into `tallies.json`, a line for each."""
    path = fixtures / "tallies.json"
    tallies = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    tallies |= {each.stem: tally(compare(read_recording(each))) for each in recordings}
    lines = ",\n".join(f'  "{name}": {tallies[name]}' for name in sorted(tallies))
    path.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def main(arguments: Sequence[str] | None = None) -> int:
    """The command. Returns 2 if R's packages are not the pinned ones, or no case has such a name."""
    parser = argparse.ArgumentParser(prog="python -m rparity.record", description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--fixtures", type=Path, default=Path("fixtures"))
    parser.add_argument("--tallies", action="store_true")
    options = parser.parse_args(arguments)
    if options.tallies:
        found = (
            options.fixtures.glob(f"{each}/{name}.npz")
            for each in ("cases", "generated")
            for name in options.names or "*"
        )
        pin_tallies(options.fixtures, [path for paths in found for path in paths])
        return 0
    try:
        bridge.require_pinned(bridge.installed())
    except bridge.BridgeError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    if not (written := record_cases(options.fixtures, options.names or ["*"])):
        print(f"error: no case is named {' or '.join(options.names)}", file=sys.stderr)
        return 2
    pin_tallies(options.fixtures, written)
    if not options.names:
        from rparity.knowledge.upkeep import record_all

        record_all(options.fixtures)
    return 0


if __name__ == "__main__":
    sys.exit(main())
