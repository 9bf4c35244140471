"""Hypothesis strategies for the generators, which take their choices from a `Random` that it can shrink."""

from hypothesis import note, reject
from hypothesis import strategies as st

from rparity.bridge import RError
from rparity.catalogue import SERIES
from rparity.engine import compare, run_reference


def cases(series, n_features=None):
    return st.randoms().map(lambda rng: SERIES[series].draw(rng, n_features or SERIES[series].n_features))


def require_live_parity(case, save_to, without=()):
    """Fail on anything unexplained. A case that R stops on has no answer to compare with, and is rejected.

    Each failure is saved as a recording. Hypothesis runs the smallest last, so that is the one that stays.
    """
    try:
        recording = run_reference(case, without=without)
    except RError:
        reject()
    comparison = compare(recording)
    if not comparison.passed:
        recording.save(save_to)
        note(f"The recording is saved as {save_to}")
    comparison.require_parity()
