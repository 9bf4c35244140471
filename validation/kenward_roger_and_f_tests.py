"""Kenward and Roger's method and the F-tests against R, on the catalogue's recorded cases. Needs no R.

python validation/kenward_roger_and_f_tests.py
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import cytepool
from rparity.catalogue import CASES
from rparity.engine import Comparison, Recording, compare, load_recording

RECORDINGS = Path(__file__).parent.parent / "fixtures" / "cases"


def spread(values: pd.Series | np.ndarray) -> str:
    low, middle, high = np.nanquantile(values, [0, 0.5, 1])
    return f"median {middle:.3g}, from {low:.3g} to {high:.3g}"


def rows(comparisons: list[Comparison], quantity: str) -> pd.DataFrame:
    """One quantity's rows, from the first stage that has it in each comparison."""
    return pd.concat(next(c.table for c in each.checks if c.quantity == quantity) for each in comparisons)


def print_agreement(comparisons: list[Comparison], quantities: tuple[str, ...]) -> None:
    for quantity in quantities:
        table = rows(comparisons, quantity)
        agreeing = table[table["verdict"] == "agreeing"]
        others = table.loc[table["verdict"] != "agreeing", "difference"].replace("", "unexplained")
        print(
            f"  {quantity}: {len(agreeing)} of {len(table)} genes agree, the furthest by "
            f"{agreeing['error'].max():.1g}; the others: {others.value_counts().to_dict()}"
        )


def on_r_weights(recording: Recording, ddf: str) -> cytepool.DifferentialExpression:
    """cytepool's analysis of the genes that dream kept, with R's weights."""
    case, outputs = recording.case, recording.outputs
    kept = outputs["dream/error"] == ""
    values, weights = (
        pd.DataFrame(outputs[f"weights/{name}"], outputs["genes"], outputs["design/samples"])[kept]
        for name in ("values", "weights")
    )
    options = {
        "weights": weights,
        "ddf": ddf,
        "contrasts": case.options.contrasts,
        "like_r": True,
        "check_scale": False,
    }
    return cytepool.dream(values, case.formula, samples=case.samples, **options)


def kenward_roger(comparisons: list[Comparison]) -> None:
    print(f"Kenward-Roger, {len(comparisons)} cases")
    print_agreement(
        comparisons, ("standard error", "df", "uses Kenward-Roger", "dream's standard error", "dream's df")
    )
    recordings = [comparison.recording for comparison in comparisons]
    ratios = [each.outputs["lme4/condition"] / each.outputs["lme4/exact_condition"] for each in recordings]
    print(f"  R's estimate of the condition number, over the exact one: {spread(np.concatenate(ratios))}")
    tables = {
        ddf: pd.concat(
            on_r_weights(each, ddf).top_table(each.case.tabulated[-1], moderated=False, sort_by="none")
            for each in recordings
            if each.case.from_counts
        )
        for ddf in ("kenward-roger", "kenward-roger-weighted")
    }
    for column in ("SE", "df"):
        ratio = (
            tables["kenward-roger-weighted"][column].to_numpy() / tables["kenward-roger"][column].to_numpy()
        )
        print(f"  {column} of the weighted form, over dream's: {spread(ratio)}")


def f_tests(comparisons: list[Comparison]) -> None:
    print(f"F-tests, {len(comparisons)} cases")
    print_agreement(comparisons, ("F", "F.std"))
    for recording in (comparison.recording for comparison in comparisons):
        outputs, options = recording.outputs, recording.case.options
        table = on_r_weights(recording, options.ddf).top_table(list(options.f_test), sort_by="none")
        ratio = table["P.Value"].to_numpy() / outputs["table/f/P.Value"][outputs["dream/error"] == "", 0]
        print(
            f"  {recording.case.name}: p on each gene's own df, over R's on the first gene's: {spread(ratio)}"
        )


def main() -> int:
    names = [name for name in CASES if name.startswith("dream_")]
    comparisons = [compare(load_recording(RECORDINGS / f"{name}.npz", CASES[name]())) for name in names]
    kenward_roger([each for each in comparisons if "lme4/adjusted_df" in each.recording.outputs])
    f_tests(
        [
            each
            for each in comparisons
            if each.recording.case.name.startswith("dream_f_test")
            and "(Intercept)" not in each.recording.case.options.f_test
        ]
    )
    return 0 if all(comparison.passed for comparison in comparisons) else 1


if __name__ == "__main__":
    sys.exit(main())
