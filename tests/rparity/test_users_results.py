"""The last stage of a check, which needs no answer of R's: the user's own result against the stages."""

from random import Random

import anndata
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
from rparity.engine import Fault, Recording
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

    def run(data, formula, passes=True, **options):
        verdict = check_study(data, formula, run=unanswered, **options)
        assert verdict.passed == passes, verdict.summary()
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


@pytest.mark.parametrize(("formula", "analysis"), [(MIXED, "dream_voom"), ("~ visit", "limma_voom")])
def test_the_summary_opens_with_the_defaults_and_ends_with_its_limits(check, formula, analysis):
    options = {"samples": SAMPLES, "analysis": analysis, "coef": "visitv2", "genes": 10}
    first, second, third, *rest = check(COUNTS, formula, **options).summary().splitlines()
    assert "your results are not R's" in first
    assert "centering" in second
    assert ("ddf" in second) == (formula == MIXED)
    assert "R's methods call" in third
    ending = "\n".join(rest[rest.index("Not checked:") :])
    assert all(text in ending for text in ("more than 10 genes", "'visitv3'", "rparity port"))
    assert check(COUNTS, formula, like_r=True, **options).headline.startswith("PASS: every gene")
    assert check(COUNTS, formula, like_r=True, centering=True, **options).own_methods == ("centering",)


def failing_quantities(check, target, wrapper, data, formula, **options):
    check(data, formula, **options)
    with Fault("", "", "", target, wrapper).planted():
        verdict = check(data, formula, passes=False, **options)
    return {each.quantity for comparison in verdict.comparisons for each in comparison.failures}


def test_a_gene_that_is_off_in_one_group_must_be_tested(check):
    counts = COUNTS.copy()
    counts.iloc[:3, (SAMPLES["visit"] == "v2").to_numpy()] = 0

    def one_side(true, design, contrasts):
        return true(design, contrasts) & (design.matrix @ contrasts[0] > 0)

    options = {"samples": SAMPLES, "analysis": "limma_voom", "coef": "visitv2"}
    assert failing_quantities(
        check, "cytepool.study.samples_compared", one_side, counts, "~ visit", **options
    )


@pytest.mark.parametrize("is_cube", [False, True])
def test_a_reference_level_among_numbers_must_be_the_one_named(check, is_cube):
    data = simulated_cube((12,), 60) if is_cube else COUNTS
    options = {"samples": None if is_cube else SAMPLES, "analysis": "limma_voom", "reference": {"time": "1"}}

    def ignored(true, column, first):
        return sorted(true(column, first))

    assert failing_quantities(check, "cytepool.study.samples._levels", ignored, data, "~ time", **options)


@pytest.mark.parametrize("form", ["table", "AnnData", "cube"])
def test_samples_must_be_matched_by_name(check, form):
    data, table = COUNTS, SAMPLES
    if form == "AnnData":
        data = anndata.AnnData(COUNTS.T)
    elif form == "cube":
        data = simulated_cube((23,), 60)
        table = pd.DataFrame({"dose": np.arange(24)}, data.profiles["sample"].astype(str).to_numpy())

    def by_position(true, labels, names):
        return np.arange(len(true(labels, names)))

    def joined_by_position(true, cube, table, **options):
        return true(cube, table.set_axis(table.index.sort_values()), **options)

    fault = (
        ("cytepool.Cube.join", joined_by_position)
        if form == "cube"
        else ("cytepool.files.match_samples", by_position)
    )
    options = {"samples": table.sample(frac=1, random_state=0), "analysis": "limma_voom"}
    formula = "~ dose" if form == "cube" else "~ visit"
    failed = failing_quantities(check, *fault, data, formula, **options)
    assert any(quantity.endswith("of each sample") for quantity in failed)


def test_r_is_given_genes_of_every_kind(check):
    counts = simulation.counts(SAMPLES, 400, seed=6)
    counts.iloc[0] *= np.where(SAMPLES["visit"] == "v2", 30, 1)
    counts.iloc[1] *= np.resize([1, 200, 40, 1, 300], 24)
    counts.iloc[2, (SAMPLES["visit"] != "v3").to_numpy()] = 0
    counts.iloc[2] *= 20
    options = {"samples": SAMPLES, "coef": "visitv2", "genes": 60}
    chosen = check(counts, MIXED, **options).comparisons[0].recording.case.options.features
    table = cytepool.dream_voom(counts, MIXED, samples=SAMPLES).top_table("visitv2")
    assert len(chosen) == 60
    assert set(counts.index[:3]) <= set(chosen)
    for column in ("status", "boundary"):
        assert set(table.loc[list(chosen), column]) == set(table[column])


def test_without_dreamlet_the_headline_names_its_filter(check):
    verdict = check(recorded("dreamlet_linear").case.cube(), "~ visit", analysis="dreamlet")
    assert verdict.headline.endswith("Not checked in full: filter, weights.")


def test_a_wrong_correction_for_depth_is_found(check, monkeypatch):
    monkeypatch.setattr(constants, "VOOM_DEPTH_TOLERANCE", 0.2)
    with pytest.raises(AssertionError, match="weights corrected for depth"):
        check(COUNTS * np.geomspace(1, 100, 24).round(), MIXED, samples=SAMPLES)
