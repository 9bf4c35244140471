"""The two sets of defaults, and the options that win over both."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cytepool import InputError, LimitError, dream, dream_voom, dreamlet, limits, limma_voom, stats, voom
from cytepool.simulate import simulate_study
from tests.analyses.studies import COEF, FIXED, MIXED, assert_same_tests, counts, samples, unsorted
from tests.study.cell_types.cubes import full_cube

AS_IN_R = {
    "ddf": "adaptive",
    "moderation": "residual",
    "trend": False,
    "robust": False,
    "span": 0.5,
    "min_count": 10,
    "min_prop": 0.7,
    "centering": False,
    "low_count_moderation": False,
    "depth_correction": False,
    "exact_contrasts": False,
    "test_zero_counts": True,
    "sandwich": False,
    "random_block": False,
    "test_unreliable": True,
}


def test_the_default_test_between_donors_moderates_the_contrasts_own_variance():
    weighted = voom(counts(), MIXED, samples=samples())
    design, weights = weighted.part.design, weighted.weights.to_numpy().T
    fit = stats.fit_mixed_model(weighted.log_cpm.to_numpy().T, design, weights)
    plain = stats.fixed_effect_tests(fit, "sexmale", "kenward-roger-weighted")
    unscaled = np.linalg.inv(np.einsum("ni,ng,nj->gij", design.matrix, weights, design.matrix))[:, 2, 2]
    prior = stats.squeeze_variances(
        plain.standard_error[:, 0] ** 2 / unscaled, plain.df[:, 0], covariate=fit.mean_values, robust=True
    )
    df = np.minimum(prior.prior_df, len(unscaled) / 4)
    posterior = (df * prior.prior_variance + prior.df * prior.variance) / (df + prior.df)
    table = unsorted(dream_voom(counts(), MIXED, samples=samples()), "sexmale")
    np.testing.assert_allclose(table["SE"], np.sqrt(posterior * unscaled), rtol=1e-5)
    np.testing.assert_allclose(table["df"], df + prior.df, rtol=1e-5)


@pytest.mark.parametrize("formula", [MIXED, FIXED])
def test_like_r_is_a_set_of_defaults_that_options_overrule(formula):
    def run(**options):
        return dream_voom(counts(), formula, samples=samples(), **options)

    assert run(like_r=True).options == run(**AS_IN_R).options | {"like_r": True}
    assert_same_tests(run(like_r=True), run(**AS_IN_R))
    assert_same_tests(run(like_r=True, trend=None), run(**AS_IN_R))
    assert_same_tests(run(like_r=True, span=0.8, robust=True), run(**AS_IN_R | {"span": 0.8, "robust": True}))
    assert not np.allclose(unsorted(run())["t"], unsorted(run(like_r=True))["t"], rtol=1e-3)


def test_without_random_terms_the_test_is_limmas_under_both():
    assert_same_tests(
        *(
            limma_voom(counts(), FIXED, samples=samples(), span=0.5, centering=False, like_r=flag)
            for flag in (False, True)
        )
    )


def test_like_r_reaches_the_voom_inside_the_analysis_of_a_cube():
    assert_same_tests(
        *(each(full_cube(), "~ group + (1|donor)", like_r=True) for each in (dream, dream_voom))
    )
    assert dreamlet(full_cube(), "~ group", like_r=True).options["span"] == "auto"


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        (
            {},
            [
                "cytepool's (like_r",
                "own variance; with a trend in expression; robust",
                "kenward-roger-weighted",
            ],
        ),
        (
            {"like_r": True},
            ["R's (like_r)", "dream's, which moderates the residual variance", "satterthwaite"],
        ),
    ],
)
def test_the_summary_says_which_method_ran(options, phrases):
    summary = dream_voom(counts(), MIXED, samples=samples(), **options).summary()
    assert [phrase for phrase in phrases if phrase not in summary] == []


def test_past_the_limit_of_kenward_roger_the_default_says_that_it_used_satterthwaite(monkeypatch):
    expected = dream_voom(counts(), MIXED, samples=samples(), ddf="satterthwaite")
    monkeypatch.setattr(limits, "KENWARD_ROGER_SIZE", 5)
    result = dream_voom(counts(), MIXED, samples=samples())
    assert_same_tests(result, expected)
    assert "past the size limit" in result.summary()


@pytest.mark.parametrize(
    ("limit", "options"), [("MIXED_COVARIANCE_NUMBERS", {}), ("KENWARD_ROGER_SIZE", {"ddf": "kenward-roger"})]
)
def test_a_limit_is_checked_before_voom_fits_anything(limit, options, monkeypatch):
    monkeypatch.setattr(limits, limit, 5)
    monkeypatch.setattr(stats, "voom_with_dream_weights", lambda *_, **__: pytest.fail("voom ran"))
    with pytest.raises(LimitError):
        dream_voom(counts(), MIXED, samples=samples(), **options)
    with pytest.raises(LimitError):
        dream(full_cube(), "~ group + sex + (1|donor)", **options)


def test_uneven_weights_leave_no_default_test_unreliable():
    study = simulate_study("paired", n_features=600)
    weights = np.random.default_rng(0).lognormal(0, 1.3, study.counts.shape)
    result = dream(np.log2(study.counts + 0.5), study.formula, samples=study.samples, weights=weights)
    assert not result.top_table(study.coef)["status"].str.contains("unreliable").any()


def test_dreamlet_keeps_a_gene_that_one_group_alone_expresses():
    cube = full_cube()
    values = cube.counts.copy()
    values[:, 0] = np.where(cube.profiles["group"] == "treated", 60 + np.arange(len(values)) % 9, 0)
    cube, gene = replace(cube, counts=values), cube.features.index[0]
    ours, rs, vooms = (
        result["type1"].top_table(COEF)
        for result in (
            dreamlet(cube, "~ group"),
            dreamlet(cube, "~ group", like_r=True),
            dream_voom(cube, "~ group"),
        )
    )
    assert gene not in rs.index
    assert ours.loc[gene, "adj.P.Val"] < 1e-6
    assert set(ours.index) == set(rs.index) | set(vooms.index)
    assert len(dreamlet(cube, "~ group", min_count=60)["type1"].top_table(COEF)) < len(ours)


def test_the_filter_takes_its_thresholds():
    thresholds = {"min_count": 300, "min_prop": 0.2, "min_total_count": 9000, "large_n": 3}
    kept = voom(counts(), "~ group", samples=samples(), **thresholds).log_cpm.index
    assert 2 < len(kept) < len(counts())
    assert list(kept) == list(
        counts().index[stats.filter_by_expression(counts().T, group=samples()["group"], **thresholds)]
    )


def test_a_sample_table_beside_vooms_result_keeps_its_reference():
    weighted = voom(counts(), FIXED, samples=samples(), reference={"group": "treated"})
    assert_same_tests(dream(weighted, FIXED, samples=samples()), dream(weighted, FIXED), "groupcontrol")
    assert COEF in dream(weighted, FIXED, samples=samples(), reference={"group": "control"}).coefficient_names


def test_a_sample_table_may_add_to_a_cube_but_not_contradict_it():
    cube = full_cube()
    table = cube.profiles.drop_duplicates("sample").set_index("sample")[["group"]].astype(str)
    assert_same_tests(dream_voom(cube, "~ group", samples=table), dream_voom(cube, "~ group"))
    with pytest.raises(InputError, match="group"):
        dream_voom(cube, "~ group", samples=table.assign(group=table["group"].to_numpy()[::-1]))
    donors = pd.DataFrame({"bmi": np.arange(99.0) % 7}, index=[f"donor{number}" for number in range(99)])
    assert "bmi" in dream_voom(cube, "~ group + bmi", samples=donors).coefficient_names
