"""`check` for the analyses that come after a fit, and their generated cases against live R."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import cytepool
from rparity import check_study
from rparity.engine.faults import Fault, forcing, scaling
from tests.fixtures import recorded
from tests.rparity.commands import answering, run
from tests.rparity.generated import cases, require_live_parity

FAILURES = Path("build") / "failures"


def test_the_command_checks_sets_in_a_saved_result(tmp_path, monkeypatch, capsys):
    recording = recorded("camera_estimated_contrast")
    result, options = recording.case.arguments()
    result.save(tmp_path / "result.h5ad")
    lines = ["\t".join([name, "", *genes]) + "\n" for name, genes in options["gene_sets"].items()]
    (tmp_path / "sets.gmt").write_text("".join(lines))
    asked = answering(monkeypatch, recording)
    command = ["check", tmp_path / "result.h5ad", "--analysis=camera", "--gene-sets", tmp_path / "sets.gmt"]
    flags = ["--min-size", 2, "--correlation", "estimate"]
    assert run(*command, *flags, "--like-r", "--quiet", capsys=capsys).out.endswith("confirmed for it.\n")
    np.testing.assert_allclose(
        [asked[0].values, asked[0].weights], [recording.case.values, recording.case.weights]
    )
    assert (asked[0].contrast, asked[0].options) == (recording.case.contrast, recording.case.options)
    printed = run(*command, *flags, "--html", tmp_path / "page.html", capsys=capsys).out
    assert "the default finds" in printed
    assert "Not checked in full: your result" in printed
    assert "--gene-sets" in run("check", "--analysis", "fry", "--help", capsys=capsys).out


def test_the_commands_check_cubes_and_tables(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    recorded("markers_like_r").case.cube().save("markers.h5ad")
    recorded("specificity").case.cube().save("shares.h5ad")
    recorded("crumblr_rare_types").case.counts.to_csv("cells.csv")
    tables = recorded("meta_analysis_random").case.arguments()[0]
    for name, table in tables.items():
        table.assign(df=4 + int(name[-1])).to_csv(f"{name}.csv")
    commands = {
        "markers_like_r": ["markers", "markers.h5ad", "--like-r"],
        "specificity": ["cell-type-specificity", "shares.h5ad"],
        "crumblr_rare_types": ["crumblr", "cells.csv"],
        "meta_analysis_random": ["meta-analysis", *(f"{name}.csv" for name in tables), "--method", "random"],
    }
    for name, arguments in commands.items():
        answering(monkeypatch, recorded(name))
        reports = ["--html", "page.html", "--json", "verdict.json"]
        assert "PASS" in run("check", "--analysis", *arguments, *reports, capsys=capsys).out


@pytest.mark.parametrize("ranks", [False, True])
def test_a_wrong_default_test_of_sets_fails_at_the_users_result(ranks):
    recording = recorded("camera_ranks_trend" if ranks else "camera_estimated_contrast")
    result, options = recording.case.arguments()

    def wrong_by_default(true, *arguments, **given):
        return (
            true(*arguments, **given)
            if given["like_r"]
            else scaling("p_value", 0.99)(true, *arguments, **given)
        )

    def verdict():
        answer = lambda asked: replace(recording, case=asked)  # noqa: E731
        return check_study(result, analysis="camera", run=answer, **options | {"like_r": False})

    assert verdict().passed
    with Fault("", "", "", "cytepool.stats.camera_tests", wrong_by_default).planted():
        assert "diverge at the stage 'your result'" in verdict().headline


def wrong_model(formula, responses, raised):
    """Six donors with three replicates at each of two visits, and sets of the genes."""
    rng, names = np.random.default_rng(0), [f"g{each}" for each in range(600)]
    donor, visit = np.divmod(np.arange(12).repeat(3), 2)
    samples = pd.DataFrame({"donor": [f"d{each}" for each in donor], "visit": visit}).rename("s{}".format)
    logs = 0.2 * rng.normal(size=(600, 36)) + responses * rng.normal(size=(600, 12)).repeat(3, axis=1)
    logs += rng.uniform(6, 10, (600, 1)) + np.outer(
        rng.uniform(0.3, 2, 600) * (rng.random(600) < raised), visit
    )
    counts = pd.DataFrame(rng.poisson(2**logs), names, samples.index)
    sets = {f"set{start}": names[start::40] for start in range(8)}
    return cytepool.dream_voom(counts, formula, samples=samples), {"gene_sets": sets, "coef": "visit"}


def squared(true, *arguments):
    return true(*arguments) ** 2


@pytest.mark.live
@pytest.mark.parametrize(
    ("analysis", "responses", "raised", "target", "fault"),
    [
        ("camera", 0.3, 0, "cytepool.stats.camera_tests", forcing(sandwich=None)),
        ("fry", 0.3, 0, "cytepool.stats.fry_tests", forcing(sandwich=None)),
        ("fry", 0.3, 0, "cytepool.stats.sandwich.screening.Screen.scores", squared),
        ("fry", 0, 0.3, "cytepool.stats.fry_tests", forcing(centered=False)),
        ("camera", 0, 0, "cytepool.stats.gene_sets.competitive.mean_correlations", squared),
    ],
)
def test_default_set_tests_are_worked_out_from_the_residuals(analysis, responses, raised, target, fault):
    result, options = wrong_model("~ donor + visit", responses, raised)
    verdict = check_study(result, analysis=analysis, **options)
    assert verdict.passed, verdict.summary()
    assert "of your 8 sets" not in verdict.summary()
    with Fault("", "", "", target, fault).planted():
        (comparison,) = check_study(result, analysis=analysis, **options).comparisons
    assert any(check.failed and "residuals" in check.quantity for check in comparison.checks)


@pytest.mark.live(needs=["zenith"], recording="cases/zenith_*.npz")
@pytest.mark.parametrize(("formula", "responses"), [("~ visit + (1|donor)", 0.3), ("~ donor + visit", 0)])
def test_zeniths_default_correlations_are_worked_out(formula, responses):
    result, options = wrong_model(formula, responses, 0)
    verdict = check_study(result, analysis="zenith", genes=30, **options)
    assert verdict.passed, verdict.summary()
    assert any("residuals" in check.quantity for check in verdict.comparisons[0].checks)


def test_a_test_that_r_lacks_is_refused():
    result, options = recorded("zenith_mixed").case.arguments()
    with pytest.raises(cytepool.InputError, match="R's fry cannot test this model"):
        check_study(result, analysis="fry", **options)


@pytest.mark.parametrize(
    ("series", "examples"),
    [
        pytest.param("limma-sets", 30, marks=pytest.mark.live),
        pytest.param("zenith", 6, marks=pytest.mark.live(needs=["zenith"], recording="cases/zenith_*.npz")),
        pytest.param(
            "crumblr", 20, marks=pytest.mark.live(needs=["crumblr"], recording="cases/crumblr_*.npz")
        ),
        pytest.param(
            "markers", 4, marks=pytest.mark.live(needs=["dreamlet"], recording="cases/markers_*.npz")
        ),
        pytest.param(
            "meta-analysis", 6, marks=pytest.mark.live(needs=["dreamlet"], recording="cases/meta_*.npz")
        ),
    ],
)
def test_generated_cases(series, examples):
    @settings(max_examples=examples)
    @given(cases(series))
    def check(case):
        require_live_parity(case, save_to=FAILURES / f"{series}.npz")

    check()
