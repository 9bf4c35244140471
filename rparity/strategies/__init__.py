"""Hypothesis strategies for whole studies and for formulas, and their comparison with live R.

Each generator takes its choices from a `random.Random`. Hypothesis supplies one whose choices it can
shrink; a long run supplies one with a seed, and so can be repeated.
"""

from os import PathLike

from hypothesis import note, reject
from hypothesis import strategies as st

from rparity.bridge import RError
from rparity.cases import Case
from rparity.comparison import Comparison, compare
from rparity.reference import run_reference
from rparity.strategies.formulas import random_formula_case
from rparity.strategies.whole_studies import KINDS, random_study

__all__ = ["KINDS", "formulas", "random_formula_case", "random_study", "require_live_parity", "studies"]


@st.composite
def studies(draw: st.DrawFn, kind: str = "mixed", *, n_features: int = 6) -> Case:
    """Cases of one of `KINDS`, with 4 to 60 samples. See `random_study`."""
    return random_study(draw(st.randoms()), kind, n_features)


@st.composite
def formulas(draw: st.DrawFn) -> Case:
    """Model-matrix cases: formulas over a table with every type of column."""
    return random_formula_case(draw(st.randoms()))


def require_live_parity(
    case: Case, *, save_to: str | PathLike[str] | None = None, variance_partition: bool | None = None
) -> Comparison:
    """Inside a Hypothesis test, run `case` on R and fail on anything unexplained.

    Each failure is saved as a recording at `save_to`. Hypothesis runs the smallest one last, so that is the
    one that stays. A case that R stops on has no answer to compare with, and is rejected.
    """
    try:
        recording = run_reference(case, variance_partition=variance_partition)
    except RError:
        reject()
    comparison = compare(recording)
    if not comparison.passed and save_to is not None:
        recording.save(save_to)
        note(f"The recording is saved as {save_to}")
    comparison.require_parity()
    return comparison
