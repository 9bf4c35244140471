"""The benchmark: prints the tables of docs/speed.md. A peer that is not installed is reported as not run.

python -m validation.speed [SECTION ...] [--only TEXT ...] [--cpu-time]
"""

import argparse
import os
from collections.abc import Callable, Iterator

from validation.benchmarks import (
    around_the_fit,
    commands,
    compat,
    compat_dream,
    downstream,
    dream,
    linear,
    one_response,
    port,
    python_peers,
    report,
    single_cells,
)
from validation.benchmarks.timing import SETTINGS, Row

SECTIONS: dict[str, Callable[[], Iterator[Row]]] = {
    "studies": dream.studies,
    "partitions": dream.partitions,
    "shapes": dream.shapes,
    "fits": python_peers.fits,
    "lmer": one_response.jobs,
    "dense-limit": one_response.dense_limit,
    "limma": linear.workflow,
    "compat-chain": compat.chain,
    "compat-steps": compat.steps,
    "compat-functions": compat.functions,
    "compat-floors": compat.floors,
    "compat-dream-chain": compat_dream.chain,
    "compat-dream-functions": compat_dream.functions,
    "port": port.loops,
    "atlas": single_cells.atlas,
    "single-cells": single_cells.single_cells,
    "downstream": downstream.downstream,
    "around-the-fit": around_the_fit.steps,
    "report": report.reports,
    "commands": commands.commands,
    "growth": commands.growth,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument(
        "--only",
        nargs="+",
        default=(),
        help="of the studies, shapes and compat's functions, those with this in their name",
    )
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine: one thread's CPU time, in R too"
    )
    arguments = parser.parse_args()
    SETTINGS.only, SETTINGS.cpu_time, chosen = (
        tuple(arguments.only),
        arguments.cpu_time,
        arguments.sections or SECTIONS,
    )
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    os.environ["RAYON_NUM_THREADS"] = "1"  # The Python peers are written in Rust.
    for name in chosen:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n")
        for index, row in enumerate(SECTIONS[name]()):
            if index == 0:
                print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
            print("|", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
