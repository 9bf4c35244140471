"""One small study, and comparisons of results, for the tests of the labelled level."""

import numpy as np
import pandas as pd

from cytepool.simulate import simulate_study

MIXED = "~ group + sex + (1|donor)"
FIXED = "~ group + sex"
COEF = "grouptreated"

_STUDY = simulate_study("small", n_features=120)


def counts():
    return _STUDY.counts.copy()


def samples():
    return _STUDY.samples.copy()


def log_values():
    return np.log2((counts() + 0.5) / counts().sum() * 1e6)


def unsorted(result, coef=COEF, **options):
    return result.top_table(coef, sort_by="none", **options)


def assert_same_tests(first, second, coef=COEF, rtol=1e-9):
    pd.testing.assert_frame_equal(
        unsorted(first, coef),
        unsorted(second, coef),
        rtol=rtol,
        atol=rtol,
        check_names=False,
        check_index_type=False,
    )
