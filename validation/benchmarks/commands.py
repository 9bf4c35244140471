"""Whole processes, as a user waits for them: start-up, compiling, reading and writing included."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from cytepool.formula import parse_formula
from cytepool.simulate import Study, simulate_counts, simulate_study
from validation.benchmarks.dream import SEED
from validation.benchmarks.single_cells import write_cells
from validation.benchmarks.timing import Row, duration, logged

_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
"""A child's peak memory starts from its parent's, so a small process stands in between."""


def measured(command: list[str], **environment: str) -> tuple[list[str], str]:
    """The lines that a process prints, and its peak memory."""
    command = [sys.executable, "-S", "-c", _MEASURE, *command]
    environment |= {"PYTHONDONTWRITEBYTECODE": ""}  # An installed package does not parse its source again.
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    *lines, peak = done.stdout.splitlines()
    return lines, f"{int(peak) * (1 if sys.platform == 'darwin' else 1024) / 1e9:.2f} GB"


def _row(name: str, arguments: list[str], repeats: int = 2, **environment: str) -> Row:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        _, memory = measured([sys.executable, *arguments], **environment)
        times.append(time.perf_counter() - start)
    return {"Process": name, "Time": duration(min(times)), "Peak memory": memory}


def _analysis(command: str, study: Study, folder: str, formula: str | None = None) -> list[str]:
    """Write the study's files, and return the arguments that analyse them."""
    values, samples = Path(folder, "values.tsv"), Path(folder, "samples.tsv")
    study.counts.round(4).to_csv(values, sep="\t")
    study.samples.to_csv(samples, sep="\t")
    arguments = [
        "-m",
        "cytepool",
        command,
        str(values),
        "--samples",
        str(samples),
        "--formula",
        formula or study.formula,
    ]
    return arguments + ([] if command == "variance-partitioning" else ["--coef", study.coef])


def commands() -> Iterator[Row]:
    """Each command on 20,000 genes, from a TSV to a table, on every core."""
    yield _row("`import cytepool`", ["-c", "import cytepool"])
    yield _row("`cytepool --help`", ["-m", "cytepool", "--help"])
    with tempfile.TemporaryDirectory() as folder:
        for name in ("small", "cohort"):
            study = simulate_study(name, seed=SEED)
            fixed, arguments = (
                str(parse_formula(study.formula).fixed_only()),
                _analysis("dream-voom", study, folder),
            )
            if name == "small":
                yield _row("`dream-voom`, small, the first run ever", arguments, 1, NUMBA_CACHE_DIR=folder)
            yield _row(f"`dream-voom`, {name}", arguments)
            yield _row(f"`dream-voom --out`, {name}", [*arguments, "--out", str(Path(folder, name))], 1)
            yield _row(f"`limma-voom`, {name}", _analysis("limma-voom", study, folder, fixed))
            yield _row(f"`dream`, {name}", _analysis("dream", logged(study), folder))
            yield _row(f"`limma`, {name}", _analysis("limma", logged(study), folder, fixed))
            partition = _analysis("variance-partitioning", logged(study), folder, "~ (1|group) + (1|donor)")
            yield _row(f"`variance-partitioning`, {name}", partition)
        yield _row(
            "`dream-voom`, atlas", _analysis("dream-voom", simulate_study("atlas", seed=SEED), folder), 1
        )
        cells, cube = Path(folder, "cells.h5ad"), str(Path(folder, "cube.h5ad"))
        write_cells(cells, 200_000, 5_000)
        labels = ["--sample", "sample", "--cell-type", "cell_type"]
        yield _row(
            "`pseudobulk`, 200,000 cells",
            ["-m", "cytepool", "pseudobulk", str(cells), *labels, "--out", cube],
        )


def growth() -> Iterator[Row]:
    """`dream-voom` at the usual size and at ten times it."""
    with tempfile.TemporaryDirectory() as folder:
        for n_features in (20_000, 200_000):
            study = simulate_study("small", n_features=n_features, seed=SEED)
            yield _row(f"{n_features:,} features, 24 samples", _analysis("dream-voom", study, folder), 1)
        for n_samples in (500, 5_000):
            sample = pd.RangeIndex(n_samples)
            columns = {"donor": sample // 2, "batch": sample * 7919 % 41, "treated": sample % 2}
            samples = pd.DataFrame(columns, index="s" + sample.astype(str))
            formula = "~ treated + (1|donor) + (1|batch)"
            counts, effects = simulate_counts(samples, formula, n_features=5_000, seed=SEED)
            arguments = _analysis("dream-voom", Study(counts, samples, formula, "treated", effects), folder)
            yield _row(f"5,000 features, {n_samples:,} samples of {n_samples // 2:,} donors", arguments, 1)
