"""One study against R, from its counts to its table or variance fractions.

    python validation/dream.py COUNTS SAMPLES --formula '~ group + (1|donor)'

The filter and the normalisation see every gene, and a seeded choice of those that pass is fitted on both
sides. Prints how far apart the two are at each stage, what explains each gene beyond a tolerance, and what
cytepool's defaults change on all genes.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cytepool import files
from rparity import check_study
from rparity.catalogue import CHECKS
from rparity.engine import Case, Comparison, Recording, load_recording, run_reference


def answer(case: Case, path: Path | None) -> Recording:
    """R's answer, from `path` if it is there already."""
    if path is not None and path.exists():
        return load_recording(path, case)
    recording = run_reference(case)
    if path is not None:
        recording.save(path)
    return recording


def agreement(comparison: Comparison) -> pd.DataFrame:
    """For each numeric check: its rows, the share within tolerance, and the median and 99th centile error."""
    rows = {}
    for check in comparison.checks:
        errors = check.table["error"].to_numpy()
        if check.tolerance.name != "identical" and len(errors):
            median, high = np.quantile(errors, [0.5, 0.99], method="higher")
            within = f"{np.mean(errors <= check.tolerance.limit):.1%}"
            rows[check.stage, check.quantity] = len(errors), check.tolerance.limit, within, median, high
    return pd.DataFrame(rows, index=["rows", "tolerance", "within", "median error", "99% error"]).T


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("counts", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--formula", required=True)
    parser.add_argument("--analysis", default="dream_voom", choices=CHECKS)
    parser.add_argument("--coef", action="append", default=[], help="by default, every coefficient")
    parser.add_argument("--genes", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--answer", type=Path, help="where to keep R's answer, so that R need not run again")
    arguments = parser.parse_args()
    samples = files.read_samples(arguments.samples)
    data = files.read_data(arguments.counts, samples)
    options = {"analysis": arguments.analysis, "genes": arguments.genes, "seed": arguments.seed}
    options |= {"coef": arguments.coef} if arguments.coef else {}
    run = partial(answer, path=arguments.answer)
    verdict = check_study(
        data, arguments.formula, samples=samples, name=str(arguments.counts), run=run, **options
    )
    print(
        agreement(verdict.comparisons[0]).to_string(float_format="{:.2g}".format),
        verdict.summary(),
        sep="\n\n",
    )
    return 0 if verdict.passed else 1


if __name__ == "__main__":
    sys.exit(main())
