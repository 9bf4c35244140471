"""The check of a model's variance: its arithmetic against dense matrices, and its effect on known truths."""

import numpy as np
import pandas as pd
import pytest

from cytepool import InputError, stats
from cytepool.stats.numerics import constants
from cytepool.stats.sandwich.screening import Screen
from rparity.analyses.limma.sandwich import dense_sandwich

COURSE = "~ arm * time + (1|donor)"
FIXED = "~ donor + time + time:arm"


def table(arms=(4, 4), visits=6):
    donor, time = np.divmod(np.arange(sum(arms) * visits), visits)
    rng = np.random.default_rng(1)
    columns = {
        "donor": donor,
        "visit": time % 3,
        "batch": rng.permutation(len(donor)) % 5,
        "site": donor // 4,
    }
    columns |= {"arm": np.repeat(range(len(arms)), arms)[donor], "plate": rng.permutation(len(donor)) % 12}
    return pd.DataFrame(columns).astype(str).assign(time=time, lone=1.0 * (np.arange(len(donor)) == 3))


def null_values(samples, n_features, slopes=0.0, first_arm=1.0):
    """No effects. Donors have their own level and, with a standard deviation `slopes`, their own slope."""
    rng, donor = np.random.default_rng(0), pd.factorize(samples["donor"])[0]
    level, slope = rng.normal(size=(2, donor.max() + 1, n_features))[:, donor]
    time = (samples["time"] - samples["time"].mean()).to_numpy()[:, None]
    values = level + slopes * slope * time + rng.normal(size=level.shape)
    return values * np.where(samples[["arm"]] == "0", first_arm, 1) * rng.lognormal(0, 0.3, n_features)


def fitted(values, formula, samples, contrasts, weights=None):
    design = stats.Design.from_formula(formula, samples)
    if design.random_terms:
        fit = stats.fit_mixed_model(values, design, weights)
        return stats.fixed_effect_tests(fit, contrasts, "kenward-roger-weighted"), stats.contrast_prior(fit)
    fit = stats.fit_linear_model(values, design, weights)
    return stats.linear_tests(fit, contrasts), stats.variance_prior(fit)


@pytest.mark.parametrize(
    ("formula", "groups"),
    [
        ("~ arm * time", [None]),
        ("~ arm * time + lone", [None]),
        (COURSE, ["donor"]),
        ("~ arm * time + (1 + time|donor)", ["donor"]),
        ("~ arm * time + (1 + time||donor)", ["donor"]),
        (COURSE + " + (1|donor:visit)", ["donor"]),
        (COURSE + " + (1|donor:visit) + (1|donor:batch)", ["donor"]),
        (COURSE + " + (1 + time|batch)", ["donor"]),
        ("~ time + arm:time + (1|donor) + (1|site) + (1|plate)", ["donor", "plate"]),
        (FIXED, [None, "donor"]),
        (FIXED + " + (1|batch)", ["batch", "donor"]),
        (FIXED + " + (1|donor:visit) + (1|plate)", ["donor", "plate"]),
        ("~ plate + time", [None, "plate"]),
    ],
)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_variances_are_those_of_dense_matrices(formula, groups, missing):
    rng = np.random.default_rng(2)
    samples = table((3, 5)).sample(frac=0.9, random_state=rng)
    values = null_values(samples, 20, slopes=0.5)
    values[rng.random(values.shape) < missing] = np.nan
    tests, _ = fitted(values, formula, samples, "time", rng.lognormal(2, 0.5, values.shape))
    sandwich, genes = stats.Sandwich(tests.fit), np.flatnonzero(tests.fit.has_fit)
    assert set(groups) <= set(sandwich.groups)
    assert len(genes) > 10
    for group in sandwich.groups:
        ours, dense = (
            sandwich.variances(tests, group, genes),
            [dense_sandwich(tests, group, g) for g in genes],
        )
        for name, found in ours._asdict().items():
            np.testing.assert_allclose(np.moveaxis(found, -1, 0), [each[name] for each in dense], 1e-6, 1e-8)


@pytest.mark.parametrize(
    ("formula", "contrast", "visits", "clusters"),
    [
        ("~ donor + time", "time", 6, ["donor"]),
        ("~ factor(donor) + time", "time", 6, ["factor(donor)"]),
        ("~ arm + arm:patient + time", "time", 6, ["arm:patient"]),
        ("~ patient + time", "time", 6, ["patient"]),  # Four levels are enough with such a name.
        ("~ plate + time", "time", 6, ["plate"]),
        ("~ donor + plate + time", "time", 6, ["donor"]),
        ("~ batch + time", "time", 6, []),
        ("~ donor + time", "time", 2, []),
        ("~ donor + time", "donor1", 6, []),
        ("~ 0 + plate", "plate1 - plate0", 6, []),
        ("~ 0 + plate + time", "plate1 - plate0", 6, []),
        ("~ donor * time + lone", "time", 6, []),
        ("~ time + donor:time", "time", 6, []),
    ],
)
def test_which_fixed_factors_are_clusters(formula, contrast, visits, clusters):
    samples = table(visits=visits).assign(patient=lambda each: (each["donor"].astype(int) % 4).astype(str))
    tests, _ = fitted(null_values(samples, 5), formula, samples, contrast)
    assert stats.Sandwich(tests.fit).groups_for(tests) == [None, *clusters]
    assert stats.Sandwich(tests.fit, fixed_clusters=False).groups_for(tests) == [None]


def test_a_fault_that_the_samples_show_as_well_keeps_their_degrees_of_freedom():
    samples = table((36, 108), 1).assign(plate=list("abcdef") * 24)
    tests, prior = fitted(null_values(samples, 2000, first_arm=2), "~ plate + arm", samples, "arm1")
    sandwich = stats.Sandwich(tests.fit)
    assert sandwich.groups_for(tests) == [None, "plate"]
    assert sandwich.corrections(tests, prior)[0].group is None


def test_two_groups_get_welchs_variance():
    samples = table((4, 12), 1)
    values = null_values(samples, 5)
    tests, _ = fitted(values, "~ arm", samples, "arm1")
    welch = values[:4].var(axis=0, ddof=1) / 4 + values[4:].var(axis=0, ddof=1) / 12
    found = stats.Sandwich(tests.fit).variances(tests, None, range(5))
    np.testing.assert_allclose(found.variance, welch)
    np.testing.assert_allclose(found.df, (1 / 4 + 1 / 12) ** 2 / (1 / 48 + 1 / 1584))


WRONG = {
    "slopes": (COURSE, table(), {"slopes": 0.4}, "arm1:time"),
    "slopes and batches": (COURSE + " + (1|batch)", table(), {"slopes": 0.4}, "arm1:time"),
    "fixed donors": (FIXED, table(), {"slopes": 0.4}, "time:arm1"),
    "fixed donors and batches": (FIXED + " + (1|batch)", table(), {"slopes": 0.4}, "time:arm1"),
    "fixed donors, joint": (FIXED, table(), {"slopes": 0.4}, ["time", "time:arm1"]),
    "variable arm": ("~ arm + (1|donor)", table((4, 12), 2), {"first_arm": 2}, "arm1"),
    "variable arm, linear": ("~ arm", table((4, 12), 1), {"first_arm": 2}, "arm1"),
    "slopes, joint": (COURSE, table(), {"slopes": 0.4}, ["arm1", "arm1:time"]),
    "variable arm, joint": ("~ arm", table((4, 8, 8), 1), {"first_arm": 2}, ["arm1", "arm2"]),
}


def p_values(tests, prior, n_threads=1):
    sandwich = stats.Sandwich(tests.fit, n_threads)
    return (sandwich.f_tests if len(tests.contrasts) > 1 else sandwich.t_tests)(tests, prior).p_value.ravel()


@pytest.mark.parametrize("name", WRONG)
def test_p_values_hold_where_the_model_is_wrong(name):
    formula, samples, fault, contrasts = WRONG[name]
    tests, prior = fitted(null_values(samples, 4000, **fault), formula, samples, contrasts)
    assert (stats.f_tests(tests, prior).p_value < 0.01).mean() > 0.04
    least = (
        0.005 if isinstance(contrasts, str) else 0.002
    )  # No direction that passes has its variance lowered.
    assert least < (p_values(tests, prior) < 0.01).mean() < 0.017


@pytest.mark.parametrize("name", WRONG)
def test_a_right_model_keeps_its_tests_and_few_features_are_read(name, monkeypatch):
    formula, samples, _, contrasts = WRONG[name]
    tests, prior = fitted(null_values(samples, 8000), formula, samples, contrasts)
    read, each_block = [], Screen._each_block
    monkeypatch.setattr(Screen, "_each_block", lambda *args: read.append(len(args[1])) or each_block(*args))
    np.testing.assert_allclose(p_values(tests, prior), stats.f_tests(tests, prior).p_value, 1e-9)
    assert max(read) <= 4000


def test_a_fault_in_a_few_features_is_found():
    samples = table((10, 10))
    values = null_values(samples, 3000, slopes=1.5 * (np.arange(3000) % 25 == 0))
    tests, prior = fitted(values, COURSE, samples, "arm1:time")
    assert (stats.moderated_t_tests(tests, prior).p_value[::25] < 0.01).mean() > 0.2
    assert (p_values(tests, prior)[::25] < 0.01).mean() < 0.1


@pytest.mark.parametrize("name", WRONG)
def test_nothing_depends_on_order_unit_or_threads(name):
    formula, samples, fault, contrasts = WRONG[name]
    values, rng = null_values(samples, 1500, **fault), np.random.default_rng(3)
    values[rng.random(values.shape) < 0.03] = np.nan
    tests, prior = fitted(values, formula, samples, contrasts)
    expected = p_values(tests, prior)
    np.testing.assert_array_equal(p_values(tests, prior, n_threads=3), expected)
    rows, genes = map(rng.permutation, values.shape)
    again = fitted(1e4 * values[rows][:, genes], formula, samples.iloc[rows], contrasts)
    np.testing.assert_allclose(p_values(*again), expected[genes], 1e-4)


def test_any_spelling_of_a_hypothesis_gives_one_test():
    formula, samples, fault, contrasts = WRONG["variable arm, joint"]
    tests, prior = fitted(null_values(samples, 500, **fault), formula, samples, contrasts)
    pairs = tests.with_contrasts(["arm2 - arm1", "3 * arm1", "arm2"])
    np.testing.assert_allclose(p_values(pairs, prior), p_values(tests, prior), 1e-6)
    sandwich, one = stats.Sandwich(tests.fit), tests.with_contrasts("arm1")
    np.testing.assert_allclose(sandwich.f_tests(one, prior).p_value, p_values(one, prior), 1e-6)


def test_each_contrast_is_checked_by_itself():
    formula, samples, fault, _ = WRONG["slopes"]
    tests, prior = fitted(
        null_values(samples, 500, **fault), formula, samples, np.array([[0, 0, 1, 0], [0, 1, 0, 2.5]])
    )
    sandwich = stats.Sandwich(tests.fit)
    slope, level = sandwich.corrections(tests, prior)
    change = (
        sandwich.t_tests(tests, prior).standard_error / stats.moderated_t_tests(tests, prior).standard_error
    )
    assert level is None
    assert (change[:, 1] == 1).all()
    assert slope[:2] == ("donor", pytest.approx(change[:, 0].mean()))
    assert slope.error_ratio > 1.4
    assert 6 <= slope.df <= slope.model_df


def test_past_its_limit_a_model_is_not_checked(monkeypatch):
    monkeypatch.setattr(constants, "SANDWICH_MOST_EFFECTS", 4)
    formula, samples, fault, contrasts = WRONG["slopes and batches"]
    tests, prior = fitted(null_values(samples, 100, **fault), formula, samples, contrasts)
    assert stats.Sandwich(tests.fit).groups == []
    assert stats.Sandwich(tests.fit).corrections(tests, prior) == [None]


def test_bad_arguments_are_refused():
    samples = table()
    values = null_values(samples, 10)
    (tests, prior), (other, _) = (fitted(values, "~ arm", samples, "arm1") for _ in range(2))
    with pytest.raises(InputError, match="those of the fit"):
        stats.Sandwich(other.fit).t_tests(tests, prior)
    with pytest.raises(InputError, match="group must be"):
        stats.Sandwich(tests.fit).variances(tests, "donor", [0])
    with pytest.raises(InputError, match="random intercept"):
        stats.Sandwich(
            stats.fit_linear_model(values, tests.fit.design, block=samples["donor"], correlation=0.3)
        )
    with pytest.raises(TypeError, match="fit must be"):
        stats.Sandwich(tests)
