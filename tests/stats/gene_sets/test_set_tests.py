import numpy as np
import pytest

from cytepool import stats
from cytepool.errors import InputError
from cytepool.stats.gene_sets.limma_effects import householder_effects
from cytepool.stats.gene_sets.membership import among
from cytepool.stats.gene_sets.rotation import _spectra
from cytepool.stats.gene_sets.strata import error_stratum
from tests.stats.gene_sets.studies import SETS, contrast_tests, samples, values

TABLE = samples()
Y = values(TABLE, by_sample=0.7)
WEIGHTS = np.random.default_rng(1).uniform(0.3, 3, Y.shape)
METHODS = [stats.zenith_tests, stats.camera_tests, stats.fry_tests]


def test_householder_effects_are_those_of_lapacks_complete_factorisation():
    tests, _ = contrast_tests(Y, "~ arm + time", TABLE, "time", WEIGHTS)
    effects = householder_effects(tests.fit, tests.contrasts[0])
    for feature in (0, 199):
        roots = np.sqrt(WEIGHTS[:, feature])
        q = np.linalg.qr(roots[:, None] * tests.fit.design.matrix, mode="complete")[0]
        np.testing.assert_allclose(effects[feature, 1:], (roots * Y[:, feature]) @ q[:, 3:], atol=1e-12)
    np.testing.assert_allclose(effects[:, 0], tests.t[:, 0] * np.sqrt(tests.fit.residual_variance))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("formula", "contrast"),
    [("~ donor + time", "time"), ("~ arm + time + (1|donor)", "time"), ("~ arm + time + (1|donor)", "arm")],
)
def test_the_order_of_samples_and_features_does_not_matter(method, formula, contrast):
    random = np.random.default_rng(2)
    rows, columns = random.permutation(len(Y)), random.permutation(Y.shape[1])
    first = method(*contrast_tests(Y, formula, TABLE, contrast, WEIGHTS), SETS)
    y, weights = Y[np.ix_(rows, columns)], WEIGHTS[np.ix_(rows, columns)]
    moved = [np.argsort(columns)[list(each)] for each in SETS]
    second = method(*contrast_tests(y, formula, TABLE.iloc[rows], contrast, weights), moved)
    for name in ("p_value", "p_mixed") if method is stats.fry_tests else ("p_value",):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "contrast", "df"),
    [
        ("~ arm + time", "time", 21),
        ("~ arm + time + (1|donor)", "time", 15),
        ("~ arm + time + (1|donor)", "arm", 6),
        ("~ arm * time + (1|donor)", "`arm:time`", 14),
        ("~ time + (time|donor)", "time", 7),
        ("~ I(time == 1) + (time|donor)", "I(time == 1)TRUE", 7),
        ("~ time + (1|donor) + (1|late)", "time", 14),
        ("~ arm + (1|donor) + (1|donor:late)", "arm", 6),
    ],
)
def test_a_stratum_has_the_degrees_of_freedom_of_the_analysis_of_variance(formula, contrast, df):
    tests, _ = contrast_tests(Y[:, :40], formula, TABLE.assign(late=TABLE["time"] > 0), contrast)
    stratum = error_stratum(tests)
    assert stratum.df == np.linalg.matrix_rank(stratum.residuals, tol=1e-8) == df


def test_without_weights_cameras_correlation_is_limmas():
    tested = contrast_tests(Y, "~ arm + time", TABLE, "time")
    ours, limmas = (stats.camera_tests(*tested, SETS, like_r=each).correlation for each in (False, True))
    np.testing.assert_allclose(ours, limmas)


def test_zeniths_correlation_is_the_mean_over_pairs_of_residuals():
    tests, moderated = contrast_tests(Y, "~ time + (1|donor)", TABLE, "time", WEIGHTS)
    pairs = np.corrcoef(tests.fit.residuals[:, :30].T)[np.triu_indices(30, 1)]
    assert stats.zenith_tests(tests, moderated, SETS).correlation[0] == pytest.approx(pairs.mean())


@pytest.mark.parametrize("block", [False, True])
def test_a_comparison_takes_the_correlation_of_its_own_level(block):
    """The features share their donors' effects alone: 0.5 of a donor's variance, 0.43 of its mean's."""
    table = samples(donors=150)
    y = values(table, n_features=60, by_donor=1.0)
    formula = "~ arm + time" if block else "~ arm + time + (1|donor)"
    options = {"block": table["donor"], "correlation": 0.5} if block else {}
    between, within = (
        stats.zenith_tests(*contrast_tests(y, formula, table, name, **options), SETS[:1]).correlation[0]
        for name in ("arm", "time")
    )
    assert between == pytest.approx(0.43, abs=0.08)
    assert abs(within) < 0.05


@pytest.mark.parametrize("contrast", ["arm", "time"])
def test_null_sets_of_correlated_features_are_rejected_at_the_nominal_rate(contrast):
    y = np.hstack([values(TABLE, seed, 30, by_donor=0.7, by_sample=0.4)[:, :10] for seed in range(400)])
    tested = contrast_tests(y, "~ arm + time + (1|donor)", TABLE, contrast)
    sets = np.arange(4000).reshape(400, 10)
    fry = stats.fry_tests(*tested, sets)
    for p_value in (fry.p_value, fry.p_mixed):
        assert 0.02 < (p_value < 0.05).mean() < 0.08
    for method in METHODS[:2]:
        assert (method(*tested, sets).p_value < 0.05).mean() < 0.07
    assert (stats.camera_tests(*tested, sets, correlation=0.01).p_value < 0.05).mean() > 0.1


@pytest.mark.parametrize("like_r", [False, True])
def test_the_mixed_test_holds_its_level_in_sets_smaller_than_the_df(like_r):
    y = np.random.default_rng(3).normal(size=(24, 4000))
    result = stats.fry_tests(
        *contrast_tests(y, "~ arm", TABLE, "arm"), np.arange(4000).reshape(-1, 4), like_r=like_r
    )
    assert 0.035 < (result.p_mixed < 0.05).mean() < 0.07


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("like_r", [False, True])
def test_a_changed_set_is_found_despite_missing_values_and_unfitted_features(method, like_r):
    y = values(TABLE, by_sample=0.3)
    y[:, :30] += 1.5 * TABLE[["time"]].to_numpy()
    y[:, 0], y[3, 1:10] = 5.0, np.nan
    result = method(
        *contrast_tests(y, "~ donor + time", TABLE, "time"), [range(30), range(30, 60)], like_r=like_r
    )
    assert result.size.tolist() == [29, 30]
    assert result.p_value[0] < 1e-3 < result.p_value[1]


def test_tests_of_several_contrasts_are_refused():
    with pytest.raises(InputError, match="one contrast"):
        stats.fry_tests(*contrast_tests(Y, "~ arm + time", TABLE, ["arm", "time"]), SETS)


@pytest.mark.parametrize("width", [2, 9, 90])
def test_the_spectra_of_sets_of_every_size_are_lapacks(width):
    effects = np.random.default_rng(4).normal(size=(120, width))
    sizes = [100, 0, 1, 2, 8, 9, 10, 89, 90]
    found = _spectra(among([range(size) for size in sizes], np.ones(120, dtype=bool)), effects, width, 1)
    values = np.array([np.linalg.eigvalsh(effects[:size].T @ effects[:size]) for size in sizes])
    np.testing.assert_allclose(found, [values[:, 0], values[:, -1], (values**2).sum(axis=1)], 1e-12, 1e-11)
