import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytepool.errors import InputError
from cytepool.stats import fit_linear_model, log_cpm, quantile_normalize, voom
from cytepool.stats.numerics.smoothers import loess_curve, lowess
from cytepool.stats.weights.precision_weights import weights_from_fits

RNG = np.random.default_rng(0)
DESIGN = np.column_stack([np.ones(8), np.arange(8) % 2])
COUNTS = RNG.poisson(
    np.exp(RNG.normal(3, 2, 300)) * RNG.gamma(8, 1 / 8, (8, 300)) * RNG.uniform(1, 3, (8, 1))
)
PRIOR = RNG.gamma(3, size=COUNTS.shape)


def textbook_weights(counts, sizes, smooth, **options):
    values = np.log2((counts + 0.5) / (sizes[:, None] + 1) * 1e6)
    fit = fit_linear_model(values, DESIGN, **options)
    shift, used = np.log2(sizes + 1) - np.log2(1e6), counts.any(axis=0)
    x, y = values.mean(axis=0)[used] + shift.mean(), np.nan_to_num(fit.residual_variance[used]) ** 0.25
    return np.interp(fit.fitted_values + shift[:, None], np.sort(x), smooth(x, y)[np.argsort(x)]) ** -4


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": PRIOR}, {"weights": PRIOR[:, 0]}, {"block": list("aabbccdd"), "correlation": 0.4}],
)
def test_weights_are_the_trend_to_the_power_minus_four(options):
    factors = np.linspace(0.8, 1.2, 8)
    result = voom(COUNTS, DESIGN, norm_factors=factors, span=0.5, **options)
    expected = textbook_weights(
        COUNTS, COUNTS.sum(axis=1) * factors, lambda x, y: lowess(x, y, 0.5), **options
    )
    assert_allclose(result.weights, expected * options.get("weights", np.ones(8)).reshape(8, -1), rtol=1e-11)
    assert_allclose(result.log_cpm, log_cpm(COUNTS, library_sizes=result.library_sizes))


def test_the_span_is_adaptive_by_default_or_chosen_for_loess():
    assert voom(COUNTS, DESIGN).span == pytest.approx(0.3 + 0.7 * (50 / 300) ** (1 / 3))
    assert voom(COUNTS[:, :40], DESIGN).span == 1
    expected = textbook_weights(COUNTS, COUNTS.sum(axis=1), lambda x, y: loess_curve(x, y)[0].at(x))
    assert_allclose(voom(COUNTS, DESIGN, span="auto").weights, expected, rtol=1e-8)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than double")
def test_the_loess_trend_keeps_its_ties_in_any_order_of_samples():
    order = [2, 7, 4, 1, 0, 3, 6, 5]
    first, second = voom(COUNTS, DESIGN, span="auto"), voom(COUNTS[order], DESIGN[order], span="auto")
    assert_array_equal(first.trend.mean_log_count, second.trend.mean_log_count)
    assert_allclose(first.weights[order], second.weights, rtol=1e-8)


def test_empty_features_stay_out_of_the_trend_and_constant_ones_enter_at_zero():
    counts, sizes = np.column_stack([np.zeros(8), np.full(8, 7), COUNTS]), np.full(8, 1e5)
    result = voom(counts, DESIGN, library_sizes=sizes, span=0.5)
    assert result.trend.used[:2].tolist() == [False, True]
    assert result.trend.sqrt_sd[1] == 0
    assert_allclose(result.weights, textbook_weights(counts, sizes, lambda x, y: lowess(x, y, 0.5)))


def test_an_unfitted_feature_is_read_at_its_values():
    sigma = np.where(np.arange(300) == 5, np.nan, RNG.uniform(1, 2, 300))
    result = weights_from_fits(COUNTS, lambda values: (sigma, values + 0 * sigma))
    assert not result.trend.used[5]
    assert_array_equal(result.weights, weights_from_fits(COUNTS, lambda values: (sigma, values)).weights)


def test_a_saturated_design_gives_unit_weights():
    result = voom(COUNTS, np.eye(8))
    assert_allclose(result.weights, 1)
    assert not result.trend.used.any()


def test_quantile_normalisation_comes_before_the_fit():
    result = voom(COUNTS, DESIGN, quantile_normalize=True)
    assert_array_equal(result.log_cpm, quantile_normalize(log_cpm(COUNTS)))
    assert_allclose(result.trend.sqrt_sd**4, fit_linear_model(result.log_cpm, DESIGN).residual_variance)


def test_type_layout_and_threads_change_nothing():
    counts = np.tile(COUNTS, 100)
    other = np.asfortranarray(counts, dtype=np.float32)
    assert_array_equal(voom(other, DESIGN, n_threads=2).weights, voom(counts, DESIGN, n_threads=1).weights)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"counts": -COUNTS}, InputError, "non-negative"),
        ({"counts": np.where(COUNTS == 3, np.nan, COUNTS)}, InputError, "got nan for sample 0"),
        ({"counts": np.where(COUNTS == 3, np.inf, COUNTS)}, InputError, "got inf"),
        ({"counts": COUNTS[0]}, InputError, "2-D"),
        ({"counts": COUNTS[:, :1] + 1}, InputError, "at least two features"),
        ({"counts": COUNTS[:, :2] * [1, 0] + [1, 0]}, InputError, "with counts that can be fitted, got 1"),
        ({"counts": COUNTS[1:]}, InputError, "7 rows"),
        ({"counts": np.tile(COUNTS[0], (8, 1))}, InputError, "trend is not positive"),
        ({"counts": np.ma.masked_equal(COUNTS, 0)}, TypeError, "masked"),
        ({"counts": COUNTS.astype(str)}, TypeError, "real numbers"),
        ({"library_sizes": np.arange(8)}, InputError, "library_sizes must be finite and positive"),
        ({"norm_factors": [1, 2]}, InputError, "norm_factors must have one value"),
        ({"span": 0}, InputError, "span"),
        ({"span": 1.01}, InputError, "span"),
        ({"span": np.nan}, InputError, "span"),
        ({"span": "0.5"}, TypeError, "span"),
        ({"span": True}, TypeError, "span"),
        ({"weights": -PRIOR}, InputError, "weights must be finite and positive"),
        ({"n_threads": 0}, InputError, "n_threads"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        voom(**{"counts": COUNTS, "design": DESIGN, **options})


def test_a_trend_that_dips_below_zero_is_refused():
    counts = np.tile(2.0 ** np.arange(12), (8, 1))
    sigma = np.array([9, 7, 5, 3, 2, 1, 0.3, 0.05, 0, 0, 0, 0])
    with pytest.raises(InputError, match="falls to -"):
        weights_from_fits(counts, lambda values: (sigma, values))
