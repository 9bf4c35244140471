"""`lmer` with other contrasts. R's values are from lme4 1.1-38, lmerTest and car 3.1-5, on `UNEVEN`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from cytepool import InputError, lmer
from cytepool.compat import model_matrix
from cytepool.simulate import simulate_measurements
from tests.analyses.test_lmer import EMPTY_CELL, FORMULA, UNEVEN

CODINGS = [
    "contr.sum",
    "contr.helmert",
    "contr.SAS",
    "contr.poly",
    [-1, 0, 1],
    {"rise": [-1, 0, 2], "bend": [1, 3, 0]},
]
SLOPES = "log(il6) ~ group * time + (time|donor)"


@pytest.fixture(scope="module")
def model():
    """m <- lmer(FORMULA, d, contrasts = list(group = c(-0.5, 0.5), time = "contr.sum"))"""
    return lmer(FORMULA, UNEVEN, contrasts={"group": [-0.5, 0.5], "time": "contr.sum"}, like_r=True)


@pytest.fixture(scope="module")
def repeated():
    """Each donor is measured twice at each time, and has its own effects of time."""
    data, random = pd.concat([simulate_measurements()] * 2, ignore_index=True), np.random.default_rng(1)
    noise = np.tile(random.normal(size=36), 2) + random.normal(size=72) / 3
    return data.assign(il6=data["il6"] * np.exp(noise)).drop([1, 5, 9, 20])


def test_the_coefficients_and_their_tests_are_rs(model):
    table = model.coefficients  # coef(summary(m))
    assert list(table.index) == ["(Intercept)", "group1", "time1", "time2", "group1:time1", "group1:time2"]
    estimates = [2.64752431, 0.13848193, -0.222546, 0.07636417, -0.71137624, 0.0133814]
    assert_allclose(table["Estimate"], estimates, atol=1e-6)
    assert_allclose(table.loc["time1"][1:], [0.09247675, 16.257484, -2.40650746, 0.02833414], rtol=1e-5)
    assert_allclose(
        model.anova(2)["DenDF"], [9.848514, 16.292832, 16.314154], rtol=1e-5
    )  # anova(m, type = 2)
    assert_allclose(model.anova()["DenDF"], [9.855278, 16.314776, 16.314776], rtol=1e-5)  # anova(m)


def test_wald_tests_are_those_of_cars_anova(model):
    table = model.wald_tests(statistic="Chisq")  # Anova(m)
    assert_allclose(table["Chisq"], [0.1116871, 4.3893679, 18.5445068], rtol=1e-5)
    assert_allclose(table.loc["time"], [4.3893679, 2, 0.1113938], rtol=1e-5)
    table = model.wald_tests(ddf="kenward-roger")  # Anova(m, test = "F")
    assert_allclose(table.loc["time"], [2.1464098, 2, 16.355082, 0.148676781], rtol=1e-5)
    table = model.wald_tests("III", ddf="kenward-roger")  # Anova(m, type = 3, test = "F")
    assert_allclose(table["F"], [239.5829786, 0.1638711, 2.9302949, 9.1961437], rtol=1e-5)
    with pytest.raises(InputError, match="type must be 1, 2 or 3"):
        model.wald_tests(4)


def test_a_vector_is_filled_up_as_in_r():
    # model.matrix(~ time, data.frame(time = factor(1:4)), list(time = c(-3, 0, 1, 2)))[1, ]
    design = model_matrix("~ time", pd.DataFrame({"time": list("abcd")}), {"time": [-3, 0, 1, 2]})
    assert_allclose(design.loc[0, ["time1", "time2", "time3"]], [-3, 0.04908384, 0.3236258], rtol=1e-6)


@pytest.mark.parametrize("coding", CODINGS, ids=str)
@pytest.mark.parametrize(
    ("fixed", "data"),
    [
        ("group * time + offset(day / 3)", UNEVEN),
        ("0 + group * time", UNEVEN),
        ("group * time", EMPTY_CELL),
    ],
)
def test_a_coding_changes_no_mean_prediction_or_test_of_type_3(fixed, data, coding):
    formula = f"log(il6) ~ {fixed} + (1|donor)"
    plain = lmer(formula, data, like_r=True)
    coded = lmer(formula, data, like_r=True, contrasts={"time": coding, "group": "contr.sum"})
    assert list(coded.coefficients.index) != list(plain.coefficients.index)
    for table in (
        lambda model: model.anova(),
        lambda model: model.marginal_means("time", by="group"),
        lambda model: model.pairs("group"),
        lambda model: model.predict(UNEVEN[-2:]).to_frame(),
    ):
        assert_frame_equal(table(coded), table(plain), rtol=1e-5)


def test_a_factor_that_the_formula_computes_takes_a_coding():
    formula = "log(il6) ~ factor(day) * I(age > 50) + (1|donor)"
    coded = lmer(formula, UNEVEN, contrasts={"factor( day )": "contr.sum", "I(age>50)": "contr.sum"})
    assert list(coded.coefficients.index[1:4]) == ["factor(day)1", "factor(day)2", "I(age > 50)1"]
    means = (model.marginal_means("day", at={"age": [30]}) for model in (coded, lmer(formula, UNEVEN)))
    assert_frame_equal(*means, rtol=1e-5)


def test_random_slopes_have_the_coding_unless_they_are_given_their_own(repeated):
    plain = lmer(SLOPES, repeated)
    coded = lmer(SLOPES, repeated, contrasts={"time": "contr.sum"})
    fixed_alone = lmer(SLOPES, repeated, contrasts={"time": "contr.sum"}, random_contrasts={})
    assert_frame_equal(fixed_alone.variance_components, plain.variance_components, rtol=1e-4)
    assert list(coded.random_effects["term"].unique()) == ["(Intercept)", "time1", "time2"]
    effects = (model.random_effects["condval"].to_numpy().reshape(3, -1) for model in (coded, plain))
    at_levels = [[1, 1, 0], [1, 0, 1], [1, -1, -1]], [[1, 0, 0], [1, 1, 0], [1, 0, 1]]
    assert_allclose(*map(np.matmul, at_levels, effects), atol=1e-5)
    for model in (coded, fixed_alone):
        assert_allclose(model.predict(repeated[-2:]), plain.fitted_values[-2:], atol=1e-5)
        assert_allclose(model.ranova()["LRT"], plain.ranova()["LRT"], rtol=1e-6)
    assert "Contrasts in the random terms: time by contr.sum" in str(coded)
    assert "in the random terms" not in str(fixed_alone)


@pytest.mark.parametrize(
    ("coding", "reference"),
    [
        ("contr.sum", "no reference"),
        ("contr.SAS", "reference 'T3'"),
        ([[1, 0], [0, 0], [0, 1]], "reference 'T2'"),
        ([[0, 0], [1, 0], [1, 1]], "no reference"),
    ],
)
def test_the_summary_names_a_reference_level_only_if_there_is_one(coding, reference):
    text = str(lmer(FORMULA, UNEVEN, contrasts={"time": coding}))
    assert f"time: factor, {reference}," in text
    assert f"Contrasts: time by {coding if isinstance(coding, str) else 'the numbers given'}" in text


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ({"donor": "contr.sum"}, "names 'donor', but the formula's factors are 'group', 'time'"),
        ({"time": "contr.summ"}, "Did you mean 'contr.sum'"),
        ({"time": [1, -1]}, "is for 2 levels, but the data has 3"),
        ({"time": [1, np.nan, 0]}, "finite numbers"),
        ({"time": {"T1": 1, "T2": 0, "T3": -1}}, "a row for each level"),
        ({"group": pd.Series({"treated": 0.5, "control": -0.5})}, "another order"),
        ({"time": [[-1], [0], [1]]}, "one column fewer than its 3 levels"),
        ({"time": [[1, 0], [0, 1], [0, 1]]}, "no column may follow from the others"),
    ],
)
def test_a_wrong_coding_is_refused(contrasts, message):
    with pytest.raises(InputError, match=message):
        lmer(FORMULA, UNEVEN, contrasts=contrasts)


def test_codings_are_given_by_factor():
    with pytest.raises(TypeError, match="contrasts must be a dict"):
        lmer(FORMULA, UNEVEN, contrasts="contr.sum")
