import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from cytepool import InputError, stats
from cytepool.stats.inference.intervals import bootstrap_parameters
from rparity.analyses.lmer import simulated_table
from rparity.analyses.lmer.dense_profile import profile_rise
from rparity.dense import DenseModel

THRESHOLD = special.chdtri(1, 0.05)


def fitted(formula, n_donors, seed, spread=1.0, method="ml"):
    table = simulated_table(n_donors, seed, spread=spread)
    return stats.fit_mixed_model(
        table[["y"]].to_numpy(), stats.Design.from_formula(formula, table), table["w"].to_numpy(), method
    )


def intervals(fit, *arguments, **options):
    ddf = "kenward-roger-weighted" if fit.method == "reml" else "satterthwaite"
    return stats.mixed_model_intervals(stats.fixed_effect_tests(fit, None, ddf), *arguments, **options)


@pytest.mark.parametrize(
    ("formula", "n_donors", "spread"),
    [
        ("~ group + (1|donor) + (1|plate)", 4, 0.3),
        ("~ 1 + (dose|donor)", 9, 3),
        ("~ 1 + (dose|donor)", 5, 0.3),
    ],
)
def test_a_dense_profile_reaches_the_threshold_at_each_limit(formula, n_donors, spread):
    fit = fitted(formula, n_donors, 1, spread)
    for (row, _), limit in np.ndenumerate(intervals(fit, few_groups=False)):
        rise = profile_rise(fit, row, limit)
        assert rise < THRESHOLD if limit in (-1, 0, 1) else rise == pytest.approx(THRESHOLD, abs=1e-3)


@pytest.mark.parametrize(("n_donors", "seed", "spread"), [(8, 231, 0.6), (12, 232, 1), (12, 345, 1)])
def test_a_search_that_overshoots_into_another_valley_still_finds_the_limit(n_donors, seed, spread):
    table = simulated_table(n_donors, seed, lost=0, spread=spread)
    design = stats.Design.from_formula("~ time + dose + (dose|donor)", table)
    fit = stats.fit_mixed_model(table[["y"]].to_numpy(), design, method="ml")
    limits = intervals(fit, few_groups=False)
    for row in (1, 3):  # The correlation, and sigma.
        assert (
            profile_rise(fit, row, limits[row, 0]) == pytest.approx(THRESHOLD, abs=1e-3)
            or limits[row, 0] == -1
        )


def test_in_balanced_data_the_default_profile_of_a_coefficient_is_its_t_interval():
    samples = pd.DataFrame({"donor": np.repeat(list("abcd"), 3), "group": np.repeat(list("xxyy"), 3)})
    values = np.repeat([0, 9, 5, 20], 3) + np.sin(np.arange(12))
    fit = stats.fit_mixed_model(values[:, None], stats.Design.from_formula("~ group + (1|donor)", samples))
    half = special.stdtrit(2, 0.975) * np.sqrt(
        values.reshape(2, 2, 3).mean(axis=2).var(axis=1, ddof=1).mean()
    )
    for method in ("profile", "wald", "boot"):
        assert_allclose(
            intervals(fit, method, seed=0)[-1], fit.coefficients[0, 1] + np.array([-half, half]), rtol=1e-5
        )


def test_a_row_does_not_depend_on_which_others_are_wanted():
    fit = fitted("~ dose + (dose|donor)", 9, 2, method="reml")
    for row, expected in enumerate(intervals(fit)):
        found = intervals(fit, wanted=np.arange(6) == row)
        assert_allclose(found[row], expected, rtol=1e-9)
        assert np.isnan(np.delete(found, row, axis=0)).all()


def test_simulated_responses_have_the_model_s_mean_and_covariance():
    fit = fitted("~ dose + (dose|donor) + (1|plate)", 4, 3)
    model = DenseModel.of(fit, 0)
    root = np.linalg.cholesky(np.tensordot(model.theta(model.parameters_of(fit, 0)), model.g, 1))
    errors = stats.simulate_responses(fit, 40_000, seed=0) - fit.design.matrix @ fit.coefficients.T
    whitened = np.linalg.solve(root, errors)
    assert_allclose(whitened @ whitened.T / 40_000, np.eye(len(root)), atol=0.03)


def test_the_bootstrap_gives_the_percentiles_of_its_refits_on_any_threads():
    fit = fitted("~ dose + (1|donor)", 9, 4)
    replicates = np.sort(bootstrap_parameters(fit, 399, 7, 1), axis=0)
    limits = intervals(fit, "boot", few_groups=False, nsim=399, seed=7, n_threads=2)
    assert_allclose(limits.T, replicates[[9, -10]])
    assert_allclose(replicates[:, 2:].std(axis=0), np.sqrt(np.diag(fit.covariance[0])), rtol=0.12)
    with pytest.raises(InputError, match="nsim must be a whole number"):
        intervals(fit, "boot", nsim=0.5)
