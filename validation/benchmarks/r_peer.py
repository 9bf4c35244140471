"""R's time for a job, in a process of its own on one thread."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from cytepool.simulate import Study
from validation.benchmarks.timing import SETTINGS

_SCRIPT = Path(__file__).with_name("peer.R")
_OVERHEAD_GENES = 4


def r_seconds(
    job: str,
    study: Study,
    *,
    genes: int | None = None,
    contrasts: pd.DataFrame | None = None,
    ddf: str = "adaptive",
    robust: bool = False,
) -> float | None:
    """Seconds for the whole of `study.counts`, or None if R cannot run the job.

    With `genes`, R runs only that many, and their time is scaled up. What R spends once a call is then
    left out, which favours R.
    """
    if shutil.which("Rscript") is None:
        return None
    values = study.counts if genes is None else study.counts.head(genes + _OVERHEAD_GENES)
    with tempfile.TemporaryDirectory() as folder:
        values.to_csv(Path(folder, "values.csv"), na_rep="NA")
        study.samples.to_csv(Path(folder, "samples.csv"))
        columns = pd.DataFrame(index=study.effects.columns) if contrasts is None else contrasts.T
        columns.to_csv(Path(folder, "contrasts.csv"), index_label="coefficient")
        options = (study.formula, study.coef, ddf, str(robust).upper(), str(genes is not None).upper())
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = ["Rscript", str(_SCRIPT), job, folder, *options]
        done = subprocess.run(command, capture_output=True, text=True, env=one_thread, check=False)
    if done.returncode:
        print(f"R did not run {job}: {done.stderr.strip()}", file=sys.stderr)
        return None
    cpu, wall = map(float, done.stdout.split()[-2:])
    return (cpu if SETTINGS.cpu_time else wall) * (1 if genes is None else len(study.counts) / genes)


def r_jobs(script: Path, files: dict[str, pd.DataFrame], *arguments: str) -> dict[str, float]:
    """R's time for each job that a script can run. It gets the folder of these tables, then the arguments."""
    if shutil.which("Rscript") is None:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        for name, table in files.items():
            table.to_csv(Path(folder, f"{name}.csv"), index_label="ID")
        command = ["Rscript", str(script), folder, *arguments]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(command, capture_output=True, text=True, env=one_thread, check=False)
    if done.returncode:
        print(f"R stopped: {done.stderr.strip()}", file=sys.stderr)
    return {name: float(time) for name, time in (line.split("\t") for line in done.stdout.splitlines())}
