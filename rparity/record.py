"""Record R's answers again: `python -m rparity.record [NAME ...]`, from the root of a checkout.

With names, or patterns such as 'dream_*', only those cases are recorded.
"""

import argparse
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from rparity import bridge
from rparity.catalogue import CASES
from rparity.recordings import load_recording
from rparity.reference import run_reference


def record_cases(fixtures: Path, patterns: Sequence[str] = ("*",)) -> list[Path]:
    """Record the catalogue's cases, and the generated ones that were kept. Returns the files written."""
    kept = {path.stem: path for path in sorted((fixtures / "generated").glob("*.npz"))}
    written = []
    for name in (name for name in (*CASES, *kept) if any(fnmatchcase(name, each) for each in patterns)):
        print(name, file=sys.stderr)
        if name in kept:
            earlier = load_recording(kept[name])
            with_it = earlier.versions["variancePartition"] is not None
            path, recording = kept[name], run_reference(earlier.case, variance_partition=with_it)
        else:
            path, recording = fixtures / "cases" / f"{name}.npz", run_reference(CASES[name]())
        recording.save(path)
        written.append(path)
    return written


def main(arguments: Sequence[str] | None = None) -> int:
    """The command. Returns 2 if R's packages are not the pinned ones, or no case has such a name."""
    parser = argparse.ArgumentParser(prog="python -m rparity.record", description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--fixtures", type=Path, default=Path("fixtures"))
    options = parser.parse_args(arguments)
    try:
        bridge.require_pinned(bridge.installed())
    except bridge.BridgeError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    if not record_cases(options.fixtures, options.names or ["*"]):
        print(f"error: no case is named {' or '.join(options.names)}", file=sys.stderr)
        return 2
    if not options.names:
        from rparity.knowledge.upkeep import record_all

        record_all(options.fixtures)
    return 0


if __name__ == "__main__":
    sys.exit(main())
