import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats as reference

from cytepool import stats
from cytepool.stats.inference import joint_tests
from cytepool.stats.inference.denominator_df import combined_df
from rparity.dense import DenseModel
from tests.stats.mixed_models.studies import study

CONTRASTS = np.array([[0, 1.0, 0, 0], [0, 1, -1, 0], [0, 0, 0, 3]])


def lmertest_df(df):
    expectation = (df / (df - 2)).sum()
    return 2 if (df <= 2).any() else 2 * expectation / (expectation - len(df))


@pytest.fixture(scope="module")
def mixed():
    _, design, values, weights = study("crossed", n_features=20, missing=0.03)
    values[:, -1] = 1
    return stats.fit_mixed_model(values, design, weights)


def test_a_linear_f_test_compares_residual_sums_of_squares():
    _, design, values, weights = study("~ group + age", missing=0.05)
    full = stats.fit_linear_model(values, design, weights)
    reduced = stats.fit_linear_model(values, design.matrix[:, :1], weights)
    gain = reduced.residual_variance * reduced.residual_df - full.residual_variance * full.residual_df
    tests, prior = stats.linear_tests(full, CONTRASTS), stats.variance_prior(full)
    plain, moderated = stats.f_tests(tests), stats.f_tests(tests, prior)
    assert_allclose(plain.statistic, gain / 3 / full.residual_variance)
    assert_allclose(plain.p_value, reference.f.sf(plain.statistic, 3, full.residual_df))
    assert_allclose(moderated.statistic, gain / 3 / prior.posterior_variance)
    assert_allclose(moderated.df2, full.residual_df + prior.prior_df)
    assert_allclose(reference.chi2.sf(3 * moderated.standardized, 3), moderated.p_value)


@pytest.mark.parametrize("ddf", ["satterthwaite", "kenward-roger"])
@pytest.mark.parametrize("moderate", [False, True])
def test_a_mixed_f_test_matches_dense_formulas(mixed, ddf, moderate):
    tests, prior = stats.fixed_effect_tests(mixed, CONTRASTS, ddf), stats.variance_prior(mixed)
    joint = stats.f_tests(tests, prior if moderate else None)
    for g in range(19):
        model = DenseModel(mixed.design, mixed.values[:, g], mixed.weights[:, g])
        found = model.uncertainty(model.parameters_of(mixed, g), tests.ddf[g])
        phi = found.covariance
        scaled = CONTRASTS / np.sqrt(np.diag(CONTRASTS @ phi @ CONTRASTS.T))[:, None]
        rows = np.linalg.eigh(scaled @ phi @ scaled.T)[1].T @ scaled
        errors, df = found.standard_errors(rows), found.df(rows)
        f = np.mean((rows @ mixed.coefficients[g] / errors) ** 2)
        if moderate:
            f, df = f * prior.variance[g] / prior.posterior_variance[g], df + prior.prior_df
        assert_allclose([joint.statistic[g], joint.df2[g]], [f, lmertest_df(df)], rtol=1e-6)
    assert np.isnan([joint.statistic[-1], joint.df2[-1], joint.p_value[-1], joint.standardized[-1]]).all()


@pytest.mark.parametrize("rows", [[[0, 1, 0, 0]], [[0, 1, 0, 0], [0, -2, 0, 0]]])
def test_one_contrast_however_repeated_is_the_t_test(mixed, rows):
    tests, prior = stats.fixed_effect_tests(mixed, np.array(rows)), stats.variance_prior(mixed)
    joint, single = stats.f_tests(tests, prior), stats.moderated_t_tests(tests, prior)
    assert joint.df1 == 1
    assert_allclose(joint.p_value, single.p_value[:, 0], rtol=1e-9)
    assert_allclose(joint.standardized, single.z[:, 0] ** 2, rtol=1e-8)


def test_order_and_scale_of_contrasts_blocks_and_threads_do_not_matter(mixed, monkeypatch):
    tests = stats.fixed_effect_tests(mixed, CONTRASTS)
    expected = stats.f_tests(tests, n_threads=1).p_value
    other = tests.with_contrasts(CONTRASTS[::-1] * [[1e-7], [-1], [50]])
    assert_allclose(stats.f_tests(other).p_value, expected, rtol=1e-9)
    monkeypatch.setattr(joint_tests, "_BLOCK_ENTRIES", 1)
    assert_array_equal(stats.f_tests(tests, n_threads=2).p_value, expected)


@pytest.mark.parametrize("ddf", ["satterthwaite", "kenward-roger"])
def test_tied_eigenvalues_get_the_df_of_the_strata_in_any_basis(ddf):
    """In a split plot, orthonormal mixtures of between-donor and within-donor contrasts have R = I."""
    rng, donor = np.random.default_rng(0), np.repeat(np.arange(8), 4)
    columns = {"between": donor % 2 - 0.5, "a": np.tile([1, 1, -1, -1], 8), "b": np.tile([1, -1], 16)}
    design = stats.Design.from_formula(
        "~ between + a + b + (1|donor)", pd.DataFrame({**columns, "donor": donor})
    )
    fit = stats.fit_mixed_model(rng.normal(size=(32, 1)) + 2 * rng.normal(size=(8, 1))[donor], design)
    tests = stats.fixed_effect_tests(fit, np.eye(4)[1:], ddf)
    for _ in range(4):
        rotated = np.linalg.qr(rng.normal(size=(3, 3)))[0] @ (tests.contrasts / tests.standard_error.T)
        joint = stats.f_tests(tests.with_contrasts(rotated))
        assert_allclose(joint.df2, lmertest_df(np.array([6, 22, 22])), rtol=1e-7)


@pytest.mark.parametrize(
    ("df", "expected"),
    [([1.5, 30], 2), ([1.5, 1.5], 1.5), ([2, 9], 2), ([np.inf, np.inf], np.inf), ([4, np.inf], 6)],
)
def test_combined_df_at_its_edges(df, expected):
    assert combined_df(np.array([df], dtype=float)) == expected


@pytest.mark.parametrize("kind", ["exact", "approximate", "mixed", "contrast prior"])
def test_dependent_contrasts_give_on_their_basis_what_they_give_written_out(mixed, kind, monkeypatch):
    rows = np.vstack([CONTRASTS[:2], CONTRASTS[0] - 3 * CONTRASTS[1], CONTRASTS[2], CONTRASTS.sum(axis=0)])
    if kind in ("exact", "approximate"):
        fit = stats.fit_linear_model(mixed.values, mixed.design.matrix, mixed.weights)
        tests, prior = stats.linear_tests(fit, rows, exact=kind == "exact"), stats.variance_prior(fit)
    else:
        tests = stats.fixed_effect_tests(mixed, rows, "kenward-roger-weighted")
        prior = stats.variance_prior(mixed) if kind == "mixed" else stats.contrast_prior(mixed)
    tested = np.isfinite(tests.t.sum(axis=1))

    def outcome():
        joint = stats.f_tests(tests, prior)
        covariance = 0 if joint.covariance is None else joint.covariance[tested]
        return joint.statistic, joint.df2, joint.t, covariance, joint_tests.nested_f_calls(joint, tested, 0.5)

    reduced = outcome()
    assert len(joint_tests._basis(tests).tests.contrasts) == 3
    monkeypatch.setattr(joint_tests, "_basis", lambda tests: joint_tests._Basis(tests, None))
    for ours, written_out in zip(reduced, outcome(), strict=True):
        assert_allclose(ours, written_out, rtol=1e-7)
