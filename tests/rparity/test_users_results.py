"""The last stage of a check, which needs no answer of R's: the user's own result against the stages."""

from random import Random

import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool.stats.numerics import constants
from rparity import check_study
from rparity.analyses.dream.cases import Dream
from rparity.analyses.dreamlet.catalogue import simulated_cube
from rparity.analyses.limma.cases import Limma
from rparity.analyses.partition.cases import Partition
from rparity.analyses.study import simulation
from rparity.analyses.study.checking import RESULT
from rparity.analyses.voom.cases import Voom
from rparity.bridge import MissingPackage
from rparity.catalogue import SERIES
from rparity.engine import Recording
from tests.fixtures import recorded

SAMPLES = simulation.repeated_measures(8, 3, seed=5)
COUNTS = simulation.counts(SAMPLES, 70, effects=["donor", "visit", "group"], seed=5, depth=80)
MIXED = "~ group + visit + (1|donor)"


@pytest.fixture
def check(monkeypatch):
    """`check_study` without the stages that need R."""
    for analysis in (Voom, Limma, Dream, Partition):
        monkeypatch.setattr(analysis, "compare", lambda *_: None)

    def unanswered(case):
        if case.needs:
            raise MissingPackage(case.needs[0])
        return Recording(case, {"genes": np.array(case.fitted_genes()[:5])}, "", {})

    def run(data, formula, **options):
        verdict = check_study(data, formula, run=unanswered, **options)
        assert verdict.passed, verdict.summary()
        return verdict

    return run


def was_checked(verdict):
    return all(
        RESULT in {check.stage for check in each.checks} and RESULT not in each.not_checked
        for each in verdict.comparisons
    )


@pytest.mark.parametrize("series", ["limma", "dream", "partition"])
@pytest.mark.parametrize("seed", range(3, 7))
def test_generated_studies_under_the_defaults(check, series, seed):
    case = SERIES[series].draw(Random(seed), 60)
    data, options = case.arguments()
    assert was_checked(check(data, case.formula, analysis=case.analysis, **options | {"like_r": False}))


def with_genes_of_one_group():
    counts = COUNTS.copy()
    counts.iloc[:3, (SAMPLES["visit"] != "v3").to_numpy()] = 0
    return counts


@pytest.mark.parametrize(
    ("data", "formula", "options"),
    [
        (
            with_genes_of_one_group,
            MIXED,
            {"f_test": ["visitv2", "groupTreated"], "treat_lfc": 0.1, "confint": 0.9},
        ),
        (with_genes_of_one_group, "~ visit", {"analysis": "limma_voom", "min_count": 20}),
        (lambda: COUNTS.rename(index={"gene002": "gene001"}), MIXED, {"reference": {"visit": "v2"}}),
        (lambda: COUNTS * np.geomspace(1, 100, 24).round(), MIXED, {"contrasts": ["visitv3 - visitv2"]}),
        (lambda: cytepool.voom(COUNTS, MIXED, samples=SAMPLES), MIXED, {"analysis": "dream"}),
        (
            lambda: cytepool.voom(COUNTS, "~ visit", samples=SAMPLES, block="donor"),
            "~ visit",
            {"analysis": "limma"},
        ),
        (lambda: COUNTS, MIXED, {"analysis": "voom"}),
        (lambda: COUNTS, "~ visit", {"analysis": "voom", "block": "donor"}),
        (lambda: COUNTS, "~ visit", {"analysis": "limma_voom", "block": "donor", "quality_weights": True}),
        (lambda: COUNTS, "~ visit", {"analysis": "limma_voom", "block": "donor", "random_block": False}),
        (lambda: COUNTS, "~ visit + donor", {"analysis": "limma_voom", "block": "donor", "coef": "visitv2"}),
        (lambda: COUNTS, "~ 0 + visit + rin", {"coef": ["visitv1", "rin"], "f_test": ["visitv1", "visitv2"]}),
    ],
)
def test_a_study_in_each_form(check, data, formula, options):
    assert was_checked(check(data(), formula, samples=SAMPLES, **options))


@pytest.mark.parametrize(
    ("analysis", "formula", "options"),
    [
        ("dreamlet", "~ visit + (1|donor)", {"weights": "n_cells", "min_count": 12}),
        ("dreamlet", "~ visit + scale(rin) + site", {"like_r": True, "reference": {"site": "site2"}}),
        ("dream_voom", "~ visit + sex + (1|donor)", {"contrasts": {"gap": "visitv2 - sexmale"}}),
        ("limma", "~ visit + sex", {}),
        ("dream", "~ visit + (1|donor)", {"like_r": True}),
        ("variance_partitioning", "~ rin + (1|donor)", {}),
        ("voom", "~ visit", {}),
    ],
)
def test_a_cube_whose_cell_types_lack_levels(check, analysis, formula, options):
    cube = simulated_cube((4, 12), 60)
    cube = cube.select((cube.profiles["cell_type"] == "n12") | (cube.profiles["n_cells"] > 4))
    verdict = check(cube, formula, analysis=analysis, **options)
    assert "n12" in [each.recording.case.name for each in verdict.comparisons]
    assert was_checked(verdict)


def test_a_column_that_rparity_does_not_know_is_named(check, monkeypatch):
    table = cytepool.DifferentialExpression.top_table
    monkeypatch.setattr(
        cytepool.DifferentialExpression, "top_table", lambda *a, **k: table(*a, **k).assign(q=0.5)
    )
    assert RESULT in check(COUNTS, "~ visit", samples=SAMPLES).headline


def test_the_notes_count_what_the_defaults_change(check):
    ours, theirs = (
        cytepool.dream_voom(COUNTS, MIXED, samples=SAMPLES, like_r=like_r).top_table("groupTreated")
        for like_r in (False, True)
    )
    called, r_called = (set(each.index[each["adj.P.Val"] <= 0.05]) for each in (ours, theirs))
    rho = pd.concat([ours["P.Value"], theirs["P.Value"]], axis=1).corr("spearman").iloc[0, 1]
    (note,) = check(COUNTS, MIXED, samples=SAMPLES, coef="groupTreated").notes
    assert called != r_called
    assert f"gains {len(called - r_called)} and loses {len(r_called - called)}" in note
    assert f"{rho:.3f}" in note
    assert not check(COUNTS, MIXED, samples=SAMPLES, like_r=True).notes


def test_without_dreamlet_the_headline_names_its_filter(check):
    verdict = check(recorded("dreamlet_linear").case.cube(), "~ visit", analysis="dreamlet")
    assert verdict.headline.endswith("Not checked in full: filter, weights.")


def test_a_wrong_correction_for_depth_is_found(check, monkeypatch):
    monkeypatch.setattr(constants, "VOOM_DEPTH_TOLERANCE", 0.2)
    with pytest.raises(AssertionError, match="weights corrected for depth"):
        check(COUNTS * np.geomspace(1, 100, 24).round(), MIXED, samples=SAMPLES)
