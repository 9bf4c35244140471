"""Generated studies against live R, by the thousand.

    python validation/long_run.py FOLDER

A study is made from its kind and seed alone. R's answer is kept in FOLDER, so a run resumes where it
stopped, and after a change to cytepool the same command compares again without running R.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random

from rparity.bridge import RError
from rparity.catalogue import SERIES, read_recording
from rparity.engine import compare, run_reference


def answers(folder: Path, name: str, share: float) -> Iterator[Path]:
    """The files of a series, made as needed: recordings, and R's messages where it stopped instead."""
    series, recorded = SERIES[name], 0
    for seed in count():
        if recorded >= share * series.n_cases:
            return
        recording, refusal = (folder / f"{name}_{seed}{suffix}" for suffix in (".npz", ".txt"))
        if not (recording.exists() or refusal.exists()):
            case = series.draw(Random(f"{name} {seed}"), series.n_features)
            try:
                run_reference(case, without=series.without).save(recording)
            except RError as error:
                refusal.write_text(str(error), encoding="utf-8")
        recorded += recording.exists()
        yield recording if recording.exists() else refusal


def report(folder: Path, name: str, share: float) -> bool:
    """Compare a series and print its tally. Returns whether nothing is unexplained."""
    verdicts, differences, refusals, studies, failed = Counter(), Counter(), Counter(), 0, 0
    for path in answers(folder, name, share):
        if path.suffix == ".txt":
            refusals[" ".join(path.read_text(encoding="utf-8").split())[:70]] += 1
            continue
        comparison = compare(read_recording(path))
        verdicts.update(comparison.tally)
        differences.update(comparison.differences)
        studies += 1
        if not comparison.passed:
            failed += 1
            print(f"{path}\n{comparison}\n", flush=True)
    print(f"{name}: {studies:,} studies, {failed} with something unexplained")
    print(f"  genes: {dict(verdicts)}\n  explained by: {dict(differences.most_common())}")
    print(f"  R stopped on {refusals.total()} more: {dict(refusals.most_common())}", flush=True)
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--series", nargs="+", choices=SERIES, default=[name for name in SERIES if SERIES[name].n_cases]
    )
    parser.add_argument("--share", type=float, default=1.0, help="the share of each series to run")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    outcomes = [report(arguments.folder, name, arguments.share) for name in arguments.series]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
