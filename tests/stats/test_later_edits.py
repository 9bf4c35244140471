"""A fit reads its data again when a result is first asked for, so it must not see a later edit."""

import numpy as np
import pandas as pd
import pytest

from cytepool import stats


@pytest.mark.parametrize("formula", ["~ visit", "~ visit + (1|donor)"])
@pytest.mark.parametrize("is_writable", [True, False])
def test_a_later_edit_of_the_data_changes_no_fit(formula, is_writable):
    design = stats.Design.from_formula(
        formula, pd.DataFrame({"donor": list("aabbccdd"), "visit": [0, 1] * 4})
    )
    function = stats.fit_mixed_model if design.random_terms else stats.fit_linear_model
    values, weights = np.random.default_rng(0).uniform(1, 2, (2, 8, 200))
    expected, views = function(values, design, weights).residuals, [values.view(), weights.view()]
    for view in views:
        view.flags.writeable = is_writable  # pandas 3 gives read-only views of a table that can be edited.
    fit = function(views[0], design, views[1])
    values[0], weights[0] = 9, 9
    np.testing.assert_array_equal(fit.residuals, expected)
