"""cytepool.lmer beside lme4 and Python's other mixed-model packages, each job in a process of its own."""

import io
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import cytepool
from validation.benchmarks.commands import measured
from validation.benchmarks.dream import SEED, random_study, table
from validation.benchmarks.timing import NOT_RUN, SETTINGS, Row, duration, logged, ratio, seconds, versus

_PEERS = ("R", "lme_python", "mixedlm")


def _lme4_data(name: str, *factors: str) -> pd.DataFrame | None:
    """One of lme4's examples, read from R, with text for the levels of its grouping `factors`."""
    if shutil.which("Rscript") is None:
        return None
    command = ["Rscript", "-e", f"write.csv(lme4::{name}, row.names = FALSE)"]
    data = pd.read_csv(io.StringIO(subprocess.check_output(command, text=True)))
    return data.assign(**{factor: factor + data[factor].astype(str) for factor in factors})


def _million_rows() -> pd.DataFrame:
    rng, n_rows, n_groups = np.random.default_rng(SEED), 1_000_000, 100_000
    group, x = rng.permutation(n_rows) % n_groups, rng.normal(size=n_rows)
    y = x + rng.normal(size=n_groups)[group] + rng.normal(size=n_rows)
    return pd.DataFrame({"y": y, "x": x, "group": [f"g{code}" for code in group]})


_SLEEP = partial(_lme4_data, "sleepstudy", "Subject"), "Reaction ~ Days + (Days|Subject)"
_JOBS: dict[str, tuple[Callable[[], pd.DataFrame | None], str, str, int]] = {
    "sleepstudy, the fit": (*_SLEEP, "fit", 100),
    "sleepstudy, to the table of coefficients": (*_SLEEP, "coefficients", 100),
    "sleepstudy, 1,000 bootstrap refits": (*_SLEEP, "boot", 2),
    "sleepstudy, profile intervals": (*_SLEEP, "profile", 3),
    "InstEval, the fit": (
        partial(_lme4_data, "InstEval", "s", "d", "dept"),
        "y ~ service + (1|s) + (1|d) + (1|dept)",
        "fit",
        2,
    ),
    "a million rows in 100,000 groups, the fit": (_million_rows, "y ~ x + (1|group)", "fit", 2),
}
"""Each one's data, formula, job and number of runs."""


def one_job(
    package: str, data: pd.DataFrame, formula: str, job: str, repeats: int
) -> tuple[float | None, str]:
    """The shortest time and the process's peak memory, or None and the reason."""
    if package == "R":
        is_able, command = (
            shutil.which("Rscript") is not None,
            ["Rscript", str(Path(__file__).with_suffix(".R"))],
        )
    else:
        is_able = package == "cytepool" or (job in ("fit", "coefficients") and find_spec(package) is not None)
        command = [sys.executable, str(Path(__file__).with_name("one_response_job.py")), package]
    if not is_able:
        return None, NOT_RUN
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(file := Path(folder, "data.csv"), index=False)
        command += [str(file), formula, job, str(repeats), "cpu" if SETTINGS.cpu_time else "wall"]
        try:
            lines, memory = measured(command, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        except subprocess.CalledProcessError as error:
            print(f"{package} stopped: {error.stderr.strip()[-300:]}", file=sys.stderr)
            return None, "stopped"
    return float(lines[-1]), memory


def jobs() -> Iterator[Row]:
    """One response, from its formula on, with each process's peak memory. Python gets 120 s and 8 GB."""
    for name in filter(SETTINGS.wants, _JOBS):
        make, formula, job, repeats = _JOBS[name]
        if (data := make()) is None:
            continue
        ours, memory = one_job("cytepool", data, formula, job, repeats)
        assert ours is not None
        row = {"Job": name, "cytepool": f"{duration(ours)}, {memory}"}
        for peer in _PEERS:
            theirs, memory = one_job(peer, data, formula, job, repeats)
            row[peer.replace("_", "-")] = (
                f"{duration(theirs)} ({ratio(theirs, ours)}), {memory}" if theirs else memory
            )
        yield row


def dense_limit() -> Iterator[Row]:
    """dream on 4 genes whose dense block is near the limit. R's time is for lmer alone, on one of them."""
    small = logged(random_study(2_000, {"donor": 300, "pool": 280}, n_genes=4))
    table(small, analysis=cytepool.dream)  # A few genes have a compiled solver of their own.
    study = logged(random_study(42_400, {"donor": 5_300, "pool": 5_200}, n_genes=4))
    ours = seconds(partial(table, study, analysis=cytepool.dream), repeats=1)
    data = study.samples.assign(y=study.counts.iloc[0])
    theirs, _ = one_job("R", data, f"y {study.formula}", "fit", 1)
    yield versus("5,300 by 5,200 crossed levels", ours, theirs and theirs * len(study.counts))
