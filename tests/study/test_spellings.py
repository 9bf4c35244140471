"""A sheet gives the same result, or the same refusal, as a DataFrame, a text file, an .h5ad or a cube."""

from dataclasses import replace

import anndata
import pandas as pd
import pytest

from cytepool import InputError, dream_voom, files, limma_voom, voom
from cytepool.study.spellings import refuse_measurements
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


@pytest.mark.parametrize("formula", ["~ group + (1|donor)", "~ group + I(donor == 'donor03')"])
def test_a_placeholder_is_no_donor(analyse, formula):
    with pytest.raises(InputError, match=r"a placeholder.*factor\(donor\)"):
        analyse(typed("donor", "?", "?"), formula)


@pytest.mark.parametrize("text", ["?", "Control", "contorl"])
def test_factor_lifts_every_doubt(analyse, text):
    assert len(analyse(typed("group", text), "~ factor(group)").coefficient_names) == 3


@pytest.mark.parametrize(("column", "text"), [("group", "NA"), ("group", " "), ("rin", "NA")])
def test_missing_text_drops_the_sample(analyse, column, text):
    result = analyse(typed(column, text), "~ group + rin")
    expected = limma_voom(counts().iloc[:, 1:], "~ group + rin", samples=samples()[1:])
    assert list(unsorted(result)["t"]) == pytest.approx(list(unsorted(expected)["t"]))
    assert list(result.dropped["name"]) == ["sample01"]


@pytest.mark.parametrize("word", ["NA", "nan"])
def test_a_whole_category_that_looks_missing_is_not_lost_unasked(word, tmp_path):
    table = typed("group", *[word] * 3)
    anndata.AnnData(counts().T.to_numpy(), table.copy(), counts()[[]]).write_h5ad(tmp_path / "study.h5ad")
    data = files.read_data(tmp_path / "study.h5ad")
    with pytest.raises(InputError, match=f"'group'.* '{word}' as a category"):
        limma_voom(data, "~ group")

    expected = list(unsorted(limma_voom(counts().iloc[:, 3:], "~ group", samples=samples()[3:]))["t"])
    blank = table[["group"]].replace(word, "")
    for result in limma_voom(counts(), "~ group", samples=table), limma_voom(data, "~ group", samples=blank):
        assert list(unsorted(result)["t"]) == pytest.approx(expected)
    data.obs["group"] = data.obs["group"].cat.remove_categories(word)
    assert list(unsorted(limma_voom(data, "~ group"))["t"]) == pytest.approx(expected)


def test_a_stray_space_changes_nothing(analyse):
    assert list(unsorted(analyse(typed("group", "control ")))["t"]) == list(unsorted(analyse(samples()))["t"])


@pytest.mark.parametrize("texts", [["Control"], ["CONTROL"] * 2, ["contorl"], ["contol"], ["con trol"]])
def test_a_slip_is_refused(analyse, texts):
    with pytest.raises(InputError, match=f"'{texts[0]}' where .* 'control'"):
        analyse(typed("group", *texts))


@pytest.mark.parametrize("odd", ["day 1", "Day_1"])
def test_a_gap_before_a_number_is_a_slip_and_the_way_out_can_be_typed(odd):
    table = samples().assign(**{"time point": [odd, *["day1"] * 11, *["day-1"] * 12]})
    with pytest.raises(InputError, match=f"'{odd}' where .* 'day1'") as refusal:
        voom(counts(), "~ `time point`", samples=table)
    way_out = str(refusal.value).rpartition("write ")[2]
    assert len(limma_voom(counts(), f"~ {way_out}", samples=table).coefficient_names) == 3


@pytest.mark.parametrize(
    ("name", "formula"),
    [("who", "~ (1|who)"), ("who", "~ who"), ("donor", "~ donor"), ("who", "~ (1|who:sex)")],
)
def test_identifiers_are_no_slips(name, formula):
    names = ["Marta", *["Maria"] * 3, *(each for each in ["Ada", "Bo", "Cy", "Di", "Ed"] for _ in range(4))]
    result = voom(counts(), formula, samples=samples().assign(**{name: names}))
    assert result.samples[name].nunique() == 7


def test_letter_case_tells_the_levels_of_a_random_term_apart():
    table = typed("donor", samples()["donor"].iloc[0].upper())
    assert "look alike" in str(voom(counts(), "~ (1|donor)", samples=table))


@pytest.mark.parametrize(
    "levels",
    [
        ("+", "-", "++"),
        ("AA", "Aa", "aa"),
        ("WT", "-/-", "fl/fl"),
        ("CD4+", "\u2212", "CD8+"),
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


@pytest.mark.parametrize("words", [["None"] * 16, ["unknown", "<1"] * 8, ["90+"]])
def test_numbers_among_a_few_words_are_no_factor(analyse, words):
    table = samples().assign(age=[*words, *map(str, range(30, 54 - len(words)))])
    with pytest.raises(InputError, match=f"are numbers, but .*'sample01'.* '{words[0][:2]}"):
        analyse(table, "~ group + age")


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    "numbers", [[20.5 + row // 2 for row in range(24)], [20 + row % 17 for row in range(24)]]
)
def test_measurements_as_text_are_no_factor(numbers, dtype):
    table = samples().assign(age=list(map(str, numbers))).astype({"age": dtype})
    with pytest.raises(InputError, match=r"'age', the values are numbers as text.*factor\(age\)"):
        voom(counts(), "~ age", samples=table)


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("run", [1, 2, 3]),
        ("run", [0.5, 1, 2]),
        ("run", range(1, 7)),
        ("donor", [101, 107, 240, 311, 1015, 1256]),
    ],
)
def test_a_missing_label_does_not_turn_text_into_a_slope(name, labels):
    table = samples().assign(**{name: ["NA", *(list(map(str, labels)) * 8)[:23]]})
    result = limma_voom(counts(), f"~ {name}", samples=table)
    assert len(result.coefficient_names) == len(labels)
    assert f"{name} is text" in str(result)


@pytest.mark.parametrize("unit", [" kg", "%", " kg/m2"])
def test_measurements_with_a_unit_are_no_factor_but_doses_are(unit):
    table = pd.DataFrame({"x": [f"{20 + each // 2 * 0.7:.1f}{unit}" for each in range(40)]})
    with pytest.raises(InputError, match=r"'x', the values are numbers as text.*factor\(x\)"):
        refuse_measurements(table["x"])
    refuse_measurements(pd.Series(["placebo", *table["x"][:20]], name="dose"))
