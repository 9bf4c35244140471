"""A sheet gives the same result, or the same refusal, as a DataFrame, a text file, an .h5ad or a cube."""

from dataclasses import replace

import anndata
import pytest

from cytepool import InputError, dream_voom, files, limma_voom, voom
from tests.analyses.studies import counts, samples, unsorted
from tests.study.cell_types.cubes import full_cube


@pytest.fixture(params=["frame", "categories", "csv", "h5ad"])
def analyse(request, tmp_path):
    def analyse(table, formula="~ group"):
        if request.param == "h5ad":
            anndata.AnnData(counts().T.to_numpy(), table, counts()[[]]).write_h5ad(tmp_path / "study.h5ad")
            return dream_voom(files.read_data(tmp_path / "study.h5ad"), formula)
        if request.param == "csv":
            table.to_csv(tmp_path / "samples.csv")
            table = files.read_samples(tmp_path / "samples.csv")
        if request.param == "categories":
            table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
        return dream_voom(counts(), formula, samples=table)

    return analyse


def typed(column, *texts):
    table = samples().astype({column: str}).astype({column: object})
    table.iloc[: len(texts), table.columns.get_loc(column)] = texts
    return table


@pytest.mark.parametrize("text", ["?", "-", "#VALUE!", "n/a"])
def test_a_placeholder_is_refused(analyse, text):
    with pytest.raises(InputError, match=r"'sample01' has .*, a placeholder"):
        analyse(typed("group", text))


def test_a_placeholder_is_no_donor_and_no_batch(analyse):
    for column, formula in [("donor", "~ group + (1|donor)"), ("sex", "~ group + factor(sex)")]:
        with pytest.raises(InputError, match="a placeholder"):
            analyse(typed(column, "?", "?"), formula)


@pytest.mark.parametrize(("column", "text"), [("group", "NA"), ("group", " "), ("rin", "NA")])
def test_missing_text_drops_the_sample(analyse, column, text):
    result = analyse(typed(column, text), "~ group + rin")
    expected = limma_voom(counts().iloc[:, 1:], "~ group + rin", samples=samples()[1:])
    assert list(unsorted(result)["t"]) == pytest.approx(list(unsorted(expected)["t"]))
    assert list(result.dropped["name"]) == ["sample01"]


def test_a_stray_space_changes_nothing(analyse):
    assert list(unsorted(analyse(typed("group", "control ")))["t"]) == list(unsorted(analyse(samples()))["t"])


@pytest.mark.parametrize("texts", [["Control"], ["CONTROL"] * 2, ["contorl"], ["contol"], ["con trol"]])
def test_a_slip_is_refused(analyse, texts):
    with pytest.raises(InputError, match=f"'{texts[0]}' where .* 'control'"):
        analyse(typed("group", *texts))


def test_a_slip_does_not_split_a_donor():
    with pytest.raises(InputError, match="column 'donor'"):
        voom(counts(), "~ (1|donor)", samples=typed("donor", samples()["donor"].iloc[0].upper()))


@pytest.mark.parametrize(
    "levels",
    [
        ("+", "-", "++"),
        ("AA", "Aa", "aa"),
        ("batch1", "batch2", "batch3"),
        ("stageI", "stageII", "stageIII"),
        ("typical", "other", "atypical"),
        ("groupa", "groupb", "groupc"),
        ("K", "Cl", "Na"),
    ],
)
def test_levels_that_are_alike_on_purpose_stay(levels):
    table = samples().assign(kind=[levels[0]] * 12 + [levels[1]] * 11 + [levels[2]])
    assert set(voom(counts(), "~ kind", samples=table).part.design.variables[0].levels) == set(levels)


@pytest.mark.parametrize("text", ["?", "Control"])
def test_a_cube_is_held_to_the_same_rules(text):
    cube = full_cube()
    is_first = cube.profiles["sample"] == cube.sample_names[0]
    profiles = cube.profiles.assign(group=cube.profiles["group"].astype(object).mask(is_first, text))
    with pytest.raises(InputError, match=f"sample '{cube.sample_names[0]}' has"):
        dream_voom(replace(cube, profiles=profiles), "~ group")


def test_one_number_in_two_spellings_is_neither_a_slope_nor_a_factor_until_one_says(analyse):
    table = samples().assign(dose=["1.1", "1.10", "2"] * 8)
    with pytest.raises(InputError, match="one number but two labels"):
        analyse(table, "~ dose")
    assert len(analyse(table, "~ factor(dose)").coefficient_names) == 3
