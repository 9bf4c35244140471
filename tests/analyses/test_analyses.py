"""The labelled functions against the array level's steps, and identities between them."""

import inspect

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import DesignError, InputError, dream, dream_voom, limma, limma_voom, stats, voom
from cytepool.simulate import simulate_study
from tests.analyses.studies import (
    COEF,
    FIXED,
    MIXED,
    assert_same_tests,
    counts,
    log_values,
    samples,
    unsorted,
)

DESIGN = stats.Design.from_formula(FIXED, samples())
DONORS = samples()["donor"].to_numpy()


def linear_t(values, weights=None, **block):
    fit = stats.fit_linear_model(values, DESIGN, weights, **block)
    return stats.moderated_t_tests(stats.linear_tests(fit, COEF), stats.variance_prior(fit)).t[:, 0]


def test_dream_voom_is_the_array_levels_steps_in_order():
    data = counts()
    data.iloc[:20] = data.iloc[:20] % 5
    design, kept = stats.Design.from_formula(MIXED, samples()), data[20:].to_numpy().T
    weighted = stats.voom_with_dream_weights(
        kept, design, norm_factors=stats.normalization_factors(kept), span=0.5
    )
    fit = stats.fit_mixed_model(weighted.log_cpm, design, weighted.weights)
    tests = stats.moderated_fixed_effect_tests(stats.fixed_effect_tests(fit, COEF), trend=True, robust=True)

    result = dream_voom(data, MIXED, samples=samples(), like_r=True, trend=True, robust=True)
    expected = np.hstack([tests.t, tests.p_value, tests.lods, tests.z, tests.df_total])
    np.testing.assert_allclose(unsorted(result)[["t", "P.Value", "B", "z.std", "df"]], expected, rtol=1e-5)
    assert list(result.dropped["name"]) == list(data.index[:20])
    assert len(dream_voom(data, MIXED, samples=samples(), filter_features=False).top_table(COEF)) == len(data)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (MIXED, {}),
        (MIXED, {"weights": "rin", "span": "auto"}),
        (FIXED, {"block": "donor"}),
        (FIXED, {"block": "donor", "quality_weights": True}),
        (FIXED, {"block": "donor", "correlation": 0.3}),
        (FIXED, {"quality_weights": True, "quantile_normalize": True}),
    ],
)
def test_one_call_equals_two(formula, options):
    weighted = voom(counts(), formula, samples=samples(), **options)
    assert_same_tests(dream(weighted, formula), dream_voom(counts(), formula, samples=samples(), **options))


@pytest.mark.parametrize("other", ["~ group", "~ (1|donor)", "~ rin + (1|donor) + (1|sex)"])
def test_the_weights_may_have_a_formula_of_their_own(other):
    result = dream_voom(counts(), MIXED, samples=samples(), voom_formula=other)
    assert_same_tests(result, dream(voom(counts(), other, samples=samples()), MIXED))
    assert "formula ~" in result.summary()


def test_blocks_take_two_passes():
    values = counts().to_numpy().T
    factors = stats.normalization_factors(values)
    first = stats.voom(values, DESIGN, norm_factors=factors)
    rho = stats.duplicate_correlation(first.log_cpm, DESIGN, DONORS, first.weights).consensus
    second = stats.voom(values, DESIGN, norm_factors=factors, block=DONORS, correlation=rho)
    rho = stats.duplicate_correlation(second.log_cpm, DESIGN, DONORS, second.weights).consensus

    result = limma_voom(
        counts(), FIXED, samples=samples(), block="donor", random_block=False, centering=False
    )
    assert result.part.correlation == pytest.approx(rho, rel=1e-9)
    expected = linear_t(second.log_cpm, second.weights, block=DONORS, correlation=rho)
    np.testing.assert_allclose(unsorted(result)["t"], expected, rtol=1e-9)


def test_quality_weights_and_quantiles_of_log_values():
    values = stats.quantile_normalize(log_values().to_numpy().T)
    result = limma(log_values(), FIXED, samples=samples(), quality_weights=True, quantile_normalize=True)
    np.testing.assert_allclose(
        unsorted(result)["t"], linear_t(values, stats.array_weights(values, DESIGN)), rtol=1e-9
    )


def test_quality_weights_find_a_noisy_sample():
    data = counts()
    data["sample07"] = (data["sample07"] * np.random.default_rng(0).lognormal(0, 1, len(data))).round()
    assert (
        voom(data, FIXED, samples=samples(), quality_weights=True).libraries["quality_weight"].idxmin()
        == "sample07"
    )


def test_quality_weights_of_a_mixed_model_come_from_its_fixed_effects():
    weights = stats.array_weights(log_values().to_numpy().T, DESIGN)
    result = dream(log_values(), MIXED, samples=samples(), quality_weights=True)
    assert_same_tests(result, dream(log_values(), MIXED, samples=samples(), weights=weights))


def test_approximate_contrasts_differ_only_for_a_combination():
    exact, approximate = (
        limma_voom(counts(), FIXED, samples=samples(), exact_contrasts=e) for e in (True, False)
    )
    assert_same_tests(exact, approximate)
    ratio = (
        unsorted(exact, "grouptreated - sexmale")["SE"]
        / unsorted(approximate, "grouptreated - sexmale")["SE"]
    )
    assert 1e-4 < abs(ratio - 1).max() < 0.2


def test_the_order_of_samples_and_features_does_not_matter():
    shuffled = counts().sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    tables = [dream_voom(data, MIXED, samples=samples()).top_table(COEF) for data in (shuffled, counts())]
    pd.testing.assert_frame_equal(*tables, rtol=1e-5)


def test_the_thread_count_changes_no_bit():
    study = simulate_study("paired", n_features=9000)
    results = [dream_voom(study.counts, study.formula, samples=study.samples, n_threads=n) for n in (1, 3)]
    pd.testing.assert_frame_equal(*(result.top_table() for result in results), check_exact=True)


@pytest.mark.parametrize("formula", [MIXED, FIXED])
def test_the_scale_of_prior_weights_does_not_matter(formula):
    results = [
        dream_voom(counts(), formula, samples=samples(), weights=samples()["rin"] * k) for k in (1, 700)
    ]
    assert_same_tests(*results, rtol=1e-6)


@pytest.mark.parametrize(
    ("column", "level", "coefficient"),
    [
        (["control", "treated"], "treated", "xcontrol"),
        ([False, True], "TRUE", "xFALSE"),
        ([False, True], "True", "xFALSE"),
        ([0.0, 5.0], 5, "x0"),
        (list(pd.to_datetime(["2020-01-01", "2020-02-01"])), "2020-02-01", "x2020-01-01"),
    ],
)
def test_a_reference_level_turns_the_sign(column, level, coefficient):
    result = limma_voom(
        counts(), "~ x + sex", samples=samples().assign(x=column * 12), reference={"x": level}
    )
    expected = unsorted(limma_voom(counts(), FIXED, samples=samples()))
    np.testing.assert_allclose(unsorted(result, coefficient)["t"], -expected["t"], rtol=1e-9)


def test_a_reference_level_is_not_lost_with_its_samples():
    table = samples().assign(site=["x", "y", "z"] * 8)
    table.loc[table["site"] == "z", "rin"] = np.nan
    with pytest.raises(InputError, match="No sample analysed has the reference level 'z'"):
        limma_voom(counts(), "~ site + rin", samples=table, reference={"site": "z"})


def test_the_twenty_sample_rule_counts_the_samples_fitted():
    table = samples()
    table.iloc[:5, table.columns.get_loc("sex")] = None
    assert "kenward-roger" in set(
        dream(log_values(), MIXED, samples=table, like_r=True).top_table(COEF)["df_method"]
    )


@pytest.mark.parametrize(
    ("analyse", "formula", "options", "error", "message"),
    [
        (limma_voom, MIXED, {}, DesignError, "Use dream_voom"),
        (dream_voom, MIXED, {"block": "donor"}, DesignError, "cannot be combined"),
        (dream_voom, MIXED, {"quality_weights": True}, InputError, "voom_formula"),
        (dream_voom, FIXED, {"correlation": 0.5}, InputError, "needs block"),
        (dream_voom, FIXED, {"block": DONORS}, TypeError, "block must name a column"),
        (dream_voom, FIXED, {"ddf": "kr"}, InputError, "ddf must be one of"),
        (dream_voom, FIXED, {"filter_features": "no"}, TypeError, "True or False"),
        (dream_voom, FIXED, {"normalization": "quantile"}, InputError, "normalization must be one of"),
        (dream_voom, FIXED, {"reference": "control"}, TypeError, "reference must map"),
        (dream_voom, FIXED, {"reference": {"group": "Control"}}, InputError, "Did you mean 'control'"),
        (dream_voom, FIXED, {"client": object()}, InputError, "single study"),
    ],
)
def test_options_that_cannot_work_are_refused(analyse, formula, options, error, message):
    with pytest.raises(error, match=message):
        analyse(counts(), formula, samples=samples(), **options)


def test_a_variance_partition_uses_vooms_weights():
    formula = "~ rin + (1|group) + (1|donor)"
    weighted = voom(counts(), formula, samples=samples())
    design = stats.Design.from_formula(formula, samples())
    expected = stats.variance_fractions(weighted.log_cpm.T, design, weighted.weights.T)
    fractions = cytepool.variance_partitioning(weighted, formula).fractions
    pd.testing.assert_frame_equal(
        fractions, pd.DataFrame(expected.fractions, counts().index, list(expected.names))
    )


def test_a_term_named_status_keeps_its_column():
    table = samples().rename(columns={"group": "status"})
    result = cytepool.variance_partitioning(log_values(), "~ status + sex", samples=table)
    assert list(result.table()) == ["status", "sex", "Residuals", "fit_status"]


def test_can_cor_pairs_of_numbers_is_their_absolute_correlation():
    found = cytepool.can_cor_pairs("~ age + rin", samples())
    pd.testing.assert_frame_equal(found, samples()[["age", "rin"]].corr().abs())


@pytest.mark.parametrize(("linear", "mixed"), [(limma, dream), (limma_voom, dream_voom)])
def test_limma_shows_its_options_and_refuses_others_in_its_own_name(linear, mixed):
    unused = inspect.signature(mixed).parameters.keys() - inspect.signature(linear).parameters.keys()
    assert unused == {"ddf", "moderation"}
    with pytest.raises(TypeError, match=rf"^{linear.__name__}\(\) got an unexpected keyword argument 'ddf'"):
        linear(counts(), FIXED, samples=samples(), ddf="satterthwaite")
    with pytest.raises(TypeError, match=rf"^{linear.__name__}\(\) .*'robst'"):
        linear(counts(), FIXED, samples=samples(), robst=True)


@pytest.mark.parametrize("formula", ["~ group", "~ rin + (1|donor)"])
def test_an_unfiltered_feature_without_counts_is_marked(formula):
    table = counts()
    table.iloc[0] = 0
    weighted = voom(table, formula, samples=samples(), filter_features=False)
    tests = dream(weighted, formula, like_r=True).top_table(sort_by="none")
    for status in (tests["status"], cytepool.variance_partitioning(weighted, formula).table()["status"]):
        assert list(status.iloc[:2]) == ["ok, but every count is zero", "ok"]
