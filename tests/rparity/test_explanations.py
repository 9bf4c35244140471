"""Each explanation is a check: once R's numbers no longer bear it out, the gene is unexplained."""

from dataclasses import replace

import numpy as np
import pytest

from cytepool import stats
from cytepool.errors import InputError
from rparity.analyses.study.optima import OurFit
from rparity.engine import Verdict, compare
from rparity.tolerances import TOLERANCES
from tests.fixtures import recorded

GENE = 9


def tampered(name, output, change, gene=GENE):
    recording = recorded(name)
    values = recording.outputs[output].copy()
    values[gene] = change(values[gene])
    return compare(replace(recording, outputs={**recording.outputs, output: values}))


def failing(comparison):
    return {(check.quantity, gene) for check in comparison.failures for gene in check.unexplained.index}


@pytest.mark.parametrize(
    ("name", "output", "change", "quantity"),
    [
        ("dream_20_samples", "lme4/criterion", lambda x: x - 2e-6, "lme4's REML criterion"),
        ("dream_20_samples", "voom_lme4/criterion", lambda x: x - 2e-6, "lme4's ML criterion"),
        ("dream_20_samples", "lme4/df", lambda x: x * 1.001, "df"),
        ("dream_20_samples", "dream/df", lambda x: x * 1.5, "dream's df"),
        ("dream_20_samples", "weights/weights", lambda x: x * 1.001, "weights"),
        ("dream_singular_slope_kenward_roger", "weights/weights", lambda x: x * 1.001, "weights"),
        ("dream_f_test_kenward_roger", "table/t/CI.L", lambda x: x + 1e-6, "CI.L"),
        ("dream_f_test_kenward_roger", "table/f/F.std", lambda x: x * 1.5, "F.std"),
        ("dream_f_test_with_intercept", "table/f/F", lambda x: x * 1.1, "F"),
        ("dream_huge_effects", "table/t/z.std", lambda x: x * 0.99, "z.std"),
        ("dream_tiny_eigenvalues", "lme4/smallest_eigenvalue", lambda x: -x, "uses Kenward-Roger"),
        ("voom_exact_contrasts", "limma/exact_stdev_unscaled", lambda x: x * 1.000001, "standard error"),
        ("voom_exact_contrasts", "limma/joint_mean_square", lambda x: x * 1.001, "unmoderated F"),
        ("voom_exact_contrasts", "table/t/t", lambda x: x * 1.000001, "t"),
        ("partition_slopes", "lme4/fractions", lambda x: x * 1.001, "fractions"),
        ("tutorial_voom", "table/adjusted/holm", lambda x: x / 2, "holm adjustment"),
        ("tutorial_voom", "table/t/B", lambda x: np.nan, "B"),
    ],
)
def test_one_changed_number_of_rs_is_unexplained(name, output, change, quantity):
    gene = recorded(name).outputs["genes"][GENE]
    assert (quantity, gene) in failing(tampered(name, output, change))


def test_a_gene_that_r_lost_without_a_reason_is_unexplained():
    recording = recorded("dream_singular_slope_kenward_roger")
    lost = np.flatnonzero(["converted from warning" in error for error in recording.outputs["dream/error"]])[
        0
    ]
    comparison = tampered(recording.case.name, "dream/error", lambda _: None, lost)
    assert ("dream's REML fit", recording.outputs["genes"][lost]) in failing(comparison)


def test_an_error_in_r_explains_nothing():
    recording = recorded("dream_singular_slope_kenward_roger")
    lost = np.flatnonzero(["converted from warning" in error for error in recording.outputs["dream/error"]])[
        0
    ]
    comparison = tampered(recording.case.name, "dream/error", lambda _: "Error: out of memory", lost)
    assert comparison.genes["verdict"].iloc[lost] == "unchecked"
    assert Verdict((comparison,)).headline.endswith("Not checked in full: fit.")


@pytest.mark.parametrize(
    "output", ["lme4/df", "lme4/standard_error", "lme4/sigma", "lme4/residual_df", "lme4/theta"]
)
def test_a_missed_optimum_excuses_only_the_values_that_rs_parameters_give(output):
    name = "dream_singular_slope_satterthwaite"
    rows = next(each.table for each in compare(recorded(name)).checks if each.quantity == "df")
    gene = list(recorded(name).outputs["genes"]).index(rows.query("difference == 'true-optimum'").index[0])
    assert tampered(name, output, lambda x: x * 1.002, gene).genes["verdict"].iloc[gene] == "unexplained"


def test_a_criterion_that_is_too_good_to_be_true_explains_nothing(monkeypatch):
    fit = stats.fit_mixed_model

    def boastful(*args, **options):
        result = fit(*args, **options)
        return replace(result, log_likelihood=result.log_likelihood + 1, effective_df=result.effective_df + 1)

    monkeypatch.setattr(stats, "fit_mixed_model", boastful)
    assert set(compare(recorded("dream_20_samples")).genes["verdict"]) == {"unexplained"}


def test_the_dense_formulas_confirm_every_fit_of_a_crossed_design_with_gaps():
    recording = recorded("dream_missing_values_satterthwaite")
    values, weights = (recording.outputs[f"weights/{name}"].T for name in ("values", "weights"))
    for method in ("ml", "reml"):
        fit = OurFit(stats.fit_mixed_model(values, recording.case.design, weights, method))
        assert all(map(fit.is_sound, range(values.shape[1])))


def test_a_fit_that_is_withheld_without_cause_is_unexplained(monkeypatch):
    fit = stats.fit_linear_model

    def without_the_first(values, *args, **options):
        return fit(np.where(np.arange(values.shape[1]) == 0, 1.0, values), *args, **options)

    monkeypatch.setattr(stats, "fit_linear_model", without_the_first)
    monkeypatch.setattr(
        stats.LinearModelFit, "values", recorded("limma_robust_treat").outputs["weights/values"].T
    )
    assert ("has a fit", "gene001") in failing(compare(recorded("limma_robust_treat")))


def test_a_refusal_of_what_r_accepts_is_a_failure(monkeypatch):
    def refuse(*args, **options):
        raise InputError("no such luck")

    monkeypatch.setattr(stats, "voom", refuse)
    comparison = compare(recorded("tutorial_voom"))
    assert comparison.first_divergence == "weights"
    assert "no such luck" in comparison.summary()
    assert set(comparison.genes["verdict"]) == {"unexplained"}
    assert list(comparison.not_checked) == ["fit", "df", "prior", "table", "end to end"]


def test_a_failure_gives_the_quantity_the_gene_both_values_and_the_tolerance():
    outputs = recorded("tutorial_voom").outputs
    comparison = tampered("tutorial_voom", "limma/mean", lambda _: 123.5)
    with pytest.raises(AssertionError) as raised:
        comparison.require_parity()
    ours = f"{outputs['limma/mean'][GENE]:.10g}"
    for part in (
        "diverges from R at fit",
        "average expression",
        outputs["genes"][GENE],
        ours,
        "123.5",
        "1e-08",
    ):
        assert part in str(raised.value)
    assert comparison.genes["verdict"].value_counts()["unexplained"] == 1


@pytest.mark.parametrize(
    ("name", "ours", "reference", "error"),
    [
        ("closed form", np.nan, np.nan, 0),
        ("closed form", np.nan, 1.0, np.inf),
        ("closed form", 1.0, np.nan, np.inf),
        ("closed form", np.inf, np.inf, 0),
        ("closed form", 1e9, np.inf, np.inf),
        ("closed form", 3.0, 2.0, 0.5),
        ("criterion", 1.0, 2.0, 0),
        ("criterion", 2.0, 1.5, 0.5),
        ("criterion", np.nan, 1.5, np.inf),
        ("statistic", -2.0, -1.0, 0.5),
    ],
)
def test_errors(name, ours, reference, error):
    assert TOLERANCES[name].errors(np.array([ours]), np.array([reference])) == [error]
