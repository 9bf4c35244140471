import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cytepool import variance_partitioning
from cytepool.compat.variancePartition import fitExtractVarPartModel
from cytepool.errors import DesignError
from cytepool.stats import Design, fit_mixed_model, variance_fractions
from tests.stats.mixed_models.studies import study


def weighted_variance(z, weights):
    return np.cov(z, aweights=weights, ddof=0)


def test_mixed_fractions_follow_their_definition():
    _, design, values, weights = study("~ time + age + (1|donor) + (1|batch)", missing=0.05)
    result, fit = variance_fractions(values, design, weights), fit_mixed_model(values, design, weights, "ml")
    assert result.names == ("batch", "donor", "time", "age", "Residuals")
    for g in range(values.shape[1]):
        w, parts = weights[:, g] * ~np.isnan(values[:, g]), (design.matrix * fit.coefficients[g])[:, 1:]
        own = np.array([weighted_variance(part, w) for part in parts.T])
        fixed = own / own.sum() * weighted_variance(parts.sum(axis=1), w)
        expected = [
            *fit.variance_components[g, ::-1],
            *fixed,
            fit.residual_variance[g] / weights[:, g].mean(),
        ]
        assert_allclose(result.fractions[g], expected / np.sum(expected), atol=1e-9)


def test_a_linear_model_has_a_fraction_for_each_term():
    _, design, values, weights = study("~ group + poly(age, 2)")
    result = variance_fractions(values, design, weights)
    assert result.names == ("group", "poly(age, 2)", "Residuals")
    for y, w, found in zip(values.T, weights.T, result.variances, strict=True):
        parts = design.matrix * np.linalg.lstsq(design.matrix * w[:, None] ** 0.5, y * w**0.5, rcond=None)[0]
        pieces = parts[:, 1:3].sum(axis=1), parts[:, 3:].sum(axis=1), y - parts.sum(axis=1)
        assert_allclose(found, [weighted_variance(piece, w) for piece in pieces])


@pytest.mark.parametrize("formula", ["(1 + time|donor)", "(0 + time|donor)", "(1 + time + age|donor)"])
def test_a_slope_term_accounts_for_the_mean_variance_that_it_gives_a_sample(formula):
    _, design, values, weights = study(f"~ {formula}")
    result, z = variance_fractions(values, design, weights), design.random_terms[0].matrix
    expected = [np.diag(z @ covariance @ z.T).mean() for covariance in result.fit.random_covariances[0]]
    assert_allclose(result.variances[:, :-1].sum(axis=1), expected, atol=1e-12)
    assert (result.fractions >= 0).all()


def test_by_rs_rule_an_effect_for_each_level_of_a_factor_keeps_its_whole_variance():
    _, design, values, weights = study("~ (0 + group|donor) + age + (1|group)", n_samples=72)
    result = variance_fractions(values, design, weights, average_levels=False)
    assert result.names == ("donor.groupg0", "donor.groupg1", "donor.groupg2", "group", "age", "Residuals")
    assert_allclose(result.variances[:, :4], result.fit.variance_components)


@pytest.mark.parametrize("formula", ["~ (0 + tissue|donor) + (1|tissue)", "~ (0 + is_skin|donor)"])
def test_effects_for_each_level_give_the_true_shares_of_a_samples_variance(formula):
    rng, donor, is_skin = np.random.default_rng(0), np.arange(480) // 8, np.arange(480) % 4 == 0
    samples = pd.DataFrame({"donor": [f"d{each}" for each in donor], "is_skin": is_skin})
    samples["tissue"] = np.where(is_skin, "skin", "blood")
    effects = rng.normal(size=(60, 2, 40)) * np.sqrt([[2], [6]])
    values = effects[donor, is_skin.astype(int)] + rng.normal(size=(480, 40))
    truth = np.array([2 * 3 / 4, 6 / 4, 1]) / 4
    found = variance_fractions(values, Design.from_formula(formula, samples)).fractions
    assert_allclose(found.mean(axis=0)[[0, 1, -1]], truth, atol=0.03)
    table = pd.DataFrame(values.T, columns=[f"s{each}" for each in samples.index])
    options = {"samples": samples.set_axis(table.columns), "check_scale": False}
    assert_allclose(variance_partitioning(table, formula, **options).fractions, found, atol=1e-6)
    like_r = variance_partitioning(table, formula, like_r=True, **options).fractions
    assert like_r["Residuals"].mean() == pytest.approx(1 / 9, abs=0.02)
    assert_allclose(fitExtractVarPartModel(table, formula, options["samples"]), like_r, atol=1e-6)


def test_units_origin_sample_order_and_the_scale_of_weights_do_not_matter():
    samples, design, values, weights = study("~ time + (1 + time|donor) + (1|batch)")
    moved = Design.from_formula(design.formula, samples.assign(time=24 * samples.time + 100)[::-1])
    found = variance_fractions(1e3 * values[::-1], moved, 7 * weights[::-1])
    assert_allclose(found.fractions, variance_fractions(values, design, weights).fractions, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("~ (time|donor) + (1|batch)", ["batch", "donor", "donor.time"]),
        ("~ (time||donor) + (1|batch)", ["batch", "donor", "donor.1.time"]),
        ("~ (1|batch) + (time||donor)", ["batch", "donor.time", "donor.1"]),
        ("~ I(age > 2) + time:sex + (1|donor)", ["donor", "I(age > 2)TRUE", "time:sexs0", "time:sexs1"]),
    ],
)
def test_columns_are_named_as_in_r(formula, names):
    _, design, values, _ = study(formula, n_features=1)
    assert variance_fractions(values, design).names == (*names, "Residuals")


@pytest.mark.parametrize("formula", ["~ age + (1|donor)", "~ group"])
def test_a_feature_without_a_fit_keeps_its_row_and_has_a_reason(formula):
    samples, design, values, _ = study(formula, n_features=4)
    values[:, 0], values[:, 1], values[samples.group == "g1", 2] = 3, np.nan, np.nan
    result = variance_fractions(values, design)
    unfitted = [True, True, formula == "~ group", False]
    assert np.isnan(result.fractions).all(axis=1).tolist() == unfitted
    assert [not status.startswith("ok") for status in result.status] == unfitted


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("~ group + age + (1|donor)", "~ age + (1 | donor) + (1 | group)"),
        ("~ (sex|donor)", "~ (1 | donor) + (1 | donor:sex)"),
        ("~ (0 + sex|donor)", "~ 1 + (1 | donor:sex)"),
    ],
)
def test_a_categorical_variable_beside_random_terms_is_refused_with_a_formula_that_works(formula, advice):
    samples, design, values, _ = study(formula, n_features=1)
    with pytest.raises(DesignError) as refusal:
        variance_fractions(values, design)
    assert str(refusal.value).endswith(advice)
    assert variance_fractions(values, Design.from_formula(advice, samples)).fractions.sum() == pytest.approx(
        1
    )


@pytest.mark.parametrize(("formula", "message"), [("~ 0 + group", "needs an intercept"), ("~ 1", "one term")])
def test_other_refusals(formula, message):
    _, design, values, _ = study(formula)
    with pytest.raises(DesignError, match=message):
        variance_fractions(values, design)
