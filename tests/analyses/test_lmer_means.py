"""Means that are transformed back, and adjustments. R's values are from emmeans 2.0.3, on `UNEVEN`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from cytepool import InputError, lmer
from cytepool.errors import ContrastWarning
from tests.analyses.test_lmer import EMPTY_CELL, FORMULA, UNEVEN

STATISTICS = ["SE", "df", "lower.CL", "upper.CL", "null", "t.ratio", "p.value"]
CELLS = ["time", "group"]


@pytest.fixture(scope="module")
def model():
    return lmer(FORMULA, UNEVEN, like_r=True)


def by_time(response, **options):
    return lmer(f"{response} ~ time + (1|donor)", UNEVEN, **options)


def test_means_and_ratios_of_a_logarithm_are_rs(model):
    # e <- emmeans(m, "time", type = "response"); summary(e, infer = TRUE)
    means = model.marginal_means("time", type="response", tests=True).set_index("time")
    assert list(means) == ["response", *STATISTICS]
    expected = [11.30198, 2.189635, 15.50499, 7.487251, 17.06031, 1, 12.51673, 1.63147e-09]
    assert_allclose(means.loc["T1"], expected, rtol=1e-5)
    assert list(model.marginal_means("time", type="response")) == ["time", "response", *STATISTICS[:4]]
    # summary(pairs(e), infer = TRUE)
    pairs = model.pairs("time", type="response", confidence=0.95).set_index("contrast")
    assert list(pairs) == ["ratio", *STATISTICS]
    expected = [0.6916136, 0.1138383, 16.45737, 0.4528121, 1.056353, 1, -2.2401709, 0.09369323]
    assert_allclose(pairs.loc["T1 / T3"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("log2(il6 + 0.5)", [11.80181, 2.489201, 21.36846, 7.579981, 18.22956, 0.5, 12.40334]),
        ("sqrt(il6)", [13.90685, 3.308944, 19.78905, 7.857421, 21.67153, 8.405614]),
    ],
)
def test_other_transformations_give_rs_means_and_no_ratios(response, expected):
    # summary(emmeans(lmer(response ~ time + (1 | donor), d), "time", type = "response"), infer = TRUE)
    model = by_time(response, like_r=True)
    means = model.marginal_means("time", type="response", tests=True).set_index("time")
    assert_allclose(means.loc["T1"][:-1], expected, rtol=1e-5)
    with pytest.warns(ContrastWarning, match="still on the scale of"):
        assert_frame_equal(model.pairs("time", type="response"), model.pairs("time"))


@pytest.mark.parametrize(
    "response", ["log1p(il6)", "log10(1 + il6)", "log(il6 + 2/2, 3)", "log1p(il6 + 0)", "log2(il6 - -1)"]
)
def test_the_base_and_the_spelling_of_a_logarithm_change_no_mean(response):
    means = (by_time(each).marginal_means("time", type="response") for each in (response, "log(il6 + 1)"))
    assert_frame_equal(*means, rtol=1e-5)


def test_like_r_leaves_a_number_that_is_added_first_in_the_means():
    models = (by_time("log(1 + il6)", like_r=like_r) for like_r in (True, False))
    like_r, default = (model.marginal_means("time", type="response")["response"] for model in models)
    assert_allclose(like_r, default + 1)


def test_a_square_root_below_zero_counts_as_zero():
    means = lmer("sqrt(il6) ~ day + (1|donor)", UNEVEN).marginal_means(
        "day", at={"day": -99}, type="response"
    )
    assert means[["response", "SE", "lower.CL"]].to_numpy().tolist() == [[0, 0, 0]]


def test_contrasts_are_ratios_only_if_their_weights_sum_to_zero(model):
    weights = {"later": [-1, 0.5, 0.5]}
    ratio = model.contrasts("time", weights, type="response")["ratio"]
    assert_allclose(np.log(ratio), model.contrasts("time", weights)["estimate"])
    with pytest.warns(ContrastWarning, match="sum to zero"):
        assert "estimate" in model.contrasts("time", weights | {"all": [1, 1, 1]}, type="response")


def test_a_plain_response_stays_as_it_is():
    assert_frame_equal(by_time("il6").pairs("time", type="response"), by_time("il6").pairs("time"))
    with pytest.raises(InputError, match="type must be"):
        by_time("il6").pairs("time", type="ratio")


@pytest.mark.parametrize("response", ["-log10(il6)", "scale(il6)", "log(il6) + 1", "log(il6, 0.5)"])
def test_another_expression_is_not_transformed_back(response):
    with pytest.raises(InputError, match="cannot be transformed back"):
        by_time(response).marginal_means("time", type="response")


def test_dunnetts_adjustment_is_rs(model):
    # summary(contrast(emmeans(m, ~ time * group), "trt.vs.ctrl"), infer = TRUE)
    weights = dict(zip("abcde", np.eye(6)[1:] - np.eye(6)[0], strict=True))
    table = model.contrasts(CELLS, weights, adjust="dunnettx", confidence=0.95)
    assert_allclose(table["p.value"], [0.9891262, 0.4502268, 0.4620436, 0.9934801, 0.5709665], rtol=1e-5)
    assert_allclose(table["lower.CL"][:3], [-0.6942219, -0.9667109, -1.6680586], rtol=1e-4)


def test_scheffes_adjustment_is_rs(model):
    # summary(pairs(emmeans(m, ~ time * group), adjust = "scheffe"), infer = TRUE)
    row = model.pairs(CELLS, adjust="scheffe", confidence=0.95).loc[1, ["lower.CL", "upper.CL", "p.value"]]
    assert_allclose(row.astype(float), [-0.509689, 1.1816044, 0.8084444], rtol=1e-5)


@pytest.mark.parametrize("ddf", ["satterthwaite", "asymptotic"])
@pytest.mark.parametrize("adjust", ["dunnettx", "scheffe"])
def test_an_interval_ends_at_zero_at_the_level_of_its_p_value(adjust, ddf):
    model = lmer(FORMULA, EMPTY_CELL, ddf=ddf)
    p = model.pairs("time", by="group", adjust=adjust)["p.value"]
    assert p.isna().tolist() == [True, True, False, False, False, False]
    for row in (2, 3):
        limits = model.pairs("time", by="group", adjust=adjust, confidence=1 - p[row]).loc[row]
        assert min(abs(limits["lower.CL"]), abs(limits["upper.CL"])) < 1e-8


def test_scheffes_rank_does_not_depend_on_a_columns_unit():
    models = (lmer(f"il6 ~ time * I(age * {unit}) + (1|donor)", UNEVEN) for unit in (1, 1e11))
    at = {"age": [30, 60]}
    p = (model.pairs(["time", "age"], at=at, adjust="scheffe")["p.value"] for model in models)
    assert_allclose(*p, rtol=1e-5)
