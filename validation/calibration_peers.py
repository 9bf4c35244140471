"""edgeR's quasi-likelihood test and limma-voom, as their manuals would have them run on repeated measures.

A comparison between donors is made on each donor's summed counts, and one within donors with a fixed effect
for each donor. They have no test of both at once, and no form for log values or a second random term.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import cytepool
from cytepool import stats
from cytepool.formula import independent_columns, parse_formula
from validation.calibration_trials import Tests, Trial

PEERS = ("edgeR", "limma-voom")

_SCRIPT = Path(__file__).with_suffix(".R")
_MOST_SAMPLES = 150
"""With a fixed effect for each donor, edgeR would take minutes for a larger study."""


def _inputs(trial: Trial, coefs: list[str]) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The counts, and a design whose last columns are those to test."""
    formula, donor = parse_formula(trial.formula), trial.samples["donor"]
    if trial.function is cytepool.dream or len(formula.random) > 1 or len(donor) > _MOST_SAMPLES:
        return None
    fixed = stats.Design.from_formula(formula.fixed_only(), trial.samples)
    design = pd.DataFrame(fixed.matrix, donor.index, list(fixed.coefficient_names))
    design = design[[*design.columns.drop(coefs), *coefs]]
    is_between = design.groupby(donor).nunique().max() == 1
    if is_between[coefs].all():
        return trial.values.T.groupby(donor).sum().T, design.loc[:, is_between].groupby(donor).first()
    design = pd.get_dummies(donor, dtype=float).join(design)
    design = design.iloc[:, independent_columns(design.to_numpy())]
    return (trial.values, design) if set(coefs) <= set(design) else None


def peer_tables(trials: Sequence[Trial], tests: Tests) -> Iterator[tuple[int, str, str, pd.DataFrame]]:
    """For each trial, test and peer, its table by p-value. There are none without R and edgeR."""
    if not trials or shutil.which("Rscript") is None:
        return
    with tempfile.TemporaryDirectory() as name:
        folder, jobs = Path(name), []
        for repeat, trial in enumerate(trials):
            for test, coef in tests.items():
                if inputs := _inputs(trial, coefs := np.atleast_1d(coef).tolist()):
                    for kind, table in zip(("counts", "design"), inputs, strict=True):
                        table.to_csv(folder / f"{len(jobs)}.{kind}.csv")
                    jobs.append((repeat, test, len(coefs)))
        subprocess.run(["Rscript", _SCRIPT, folder, *(str(job[2]) for job in jobs)], check=True)
        for number, (repeat, test, _) in enumerate(jobs):
            if (path := folder / f"{number}.p.csv").exists():
                p_values = pd.read_csv(path, converters={"gene": str}).set_index("gene")
                for peer in PEERS:
                    p = p_values[peer].sort_values()
                    table = pd.DataFrame({"P.Value": p, "adj.P.Val": stats.adjust_p_values(p.to_numpy())})
                    yield repeat, test, peer, table
