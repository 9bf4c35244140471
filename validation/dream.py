"""One study against R, from its counts to its table or variance fractions.

    python validation/dream.py COUNTS SAMPLES --formula '~ group + (1|donor)'

The filter and the normalisation see every gene, and a seeded choice of those that pass is fitted on both
sides. Prints how far apart the two are at each stage, what explains each gene beyond a tolerance, and what
the deliberate differences of the default analysis come to on all genes.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import cytepool
from cytepool import files
from rparity.cases import ANALYSES, Case
from rparity.comparison import Comparison, compare
from rparity.recordings import Recording, load_recording
from rparity.reference import run_reference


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


def print_deliberate_differences(case: Case) -> None:
    """What the default span, the missing floor and the unfitted genes change, with cytepool on both sides."""
    default, as_in_r = (
        cytepool.dream_voom(case.data, case.formula, samples=case.samples, span=span).top_table(
            case.tabulated[-1], sort_by="none"
        )
        for span in (None, 0.5)
    )
    change = (default["t"] - as_in_r["t"]).abs() / (1 + as_in_r["t"].abs())
    print(f"On all {len(default):,} genes, for {case.tabulated[-1]}:")
    print(f"  the default span moves t by {change.median():.2g} (median) and {change.max():.2g} (at most)")
    print(f"  {(default['P.Value'] < 1e-300).sum()} p-values lie below R's floor")
    print(f"  {default['t'].isna().sum()} genes have no fit")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("counts", type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("--formula", required=True)
    parser.add_argument("--analysis", default="dream_voom", choices=ANALYSES[2:])
    parser.add_argument("--coef", action="append", default=[], help="by default, every coefficient")
    parser.add_argument("--genes", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--answer", type=Path, help="where to keep R's answer, so that R need not run again")
    arguments = parser.parse_args()
    samples = files.read_samples(arguments.samples)
    data = files.read_data(arguments.counts, samples)
    options = {"analysis": arguments.analysis, "name": str(arguments.counts), "coef": arguments.coef}
    case = Case.from_study(data, arguments.formula, samples=samples, **options)
    comparison = compare(answer(case.subset(arguments.genes, arguments.seed), arguments.answer))
    print(agreement(comparison).to_string(float_format="{:.2g}".format), comparison, sep="\n\n")
    if case.analysis == "dream_voom":
        print_deliberate_differences(case)
    return 0 if comparison.passed else 1


if __name__ == "__main__":
    sys.exit(main())
