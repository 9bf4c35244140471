"""What the array level promises about its arguments and its results."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from cytepool import InputError, stats
from tests.analyses.studies import COEF, FIXED, MIXED, counts, log_values, samples

LINEAR, RANDOM = (stats.Design.from_formula(formula, samples()) for formula in (FIXED, MIXED))
FITS = [(stats.fit_linear_model, LINEAR), (stats.fit_mixed_model, RANDOM)]


@pytest.mark.parametrize(("function", "design"), FITS)
@pytest.mark.parametrize("as_table", [False, True])
def test_editing_the_input_later_does_not_change_a_fit(function, design, as_table):
    values = np.array(log_values().T, order="C")
    weights = np.array(np.sqrt(counts().T + 1), order="C")
    expected = function(values.copy(), design, weights.copy())
    given = [pd.DataFrame(each, copy=False) if as_table else each for each in (values, weights)]
    fit = function(given[0], design, given[1])
    values[0], weights[1] = 0, 99
    np.testing.assert_array_equal(fit.residuals, expected.residuals)
    np.testing.assert_array_equal(fit.covariance, expected.covariance)


@pytest.mark.parametrize(
    ("function", "design"),
    [
        *FITS,
        (stats.voom, LINEAR),
        (stats.voom_with_dream_weights, RANDOM),
        (stats.variance_fractions, stats.Design.from_formula("~ (1|donor)", samples())),
    ],
)
def test_named_samples_in_another_order_are_refused(function, design):
    table = counts().T
    function(table, design, weights=samples()["rin"])
    with pytest.raises(InputError, match="samples in another order"):
        function(table.iloc[::-1], design)
    with pytest.raises(InputError, match="weights lists the design's samples in another order"):
        function(table, design, weights=samples()["rin"].iloc[::-1])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
def test_copies_of_results_are_read_only(duplicate):
    tests = stats.fixed_effect_tests(stats.fit_mixed_model(log_values().T, RANDOM), COEF)
    p_value = tests.p_value
    copied = duplicate(tests)
    np.testing.assert_array_equal(copied.p_value, p_value)
    for array in (copied.t, copied.p_value, copied.fit.coefficients, *copied.fit.random_covariances):
        assert not array.flags.writeable
