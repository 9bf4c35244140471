"""One sheet gives one study by every route."""

import datetime
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest

from cytepool import InputError, dream_voom, dreamlet, limma, limma_voom, load, pseudobulk, voom
from cytepool.files import Expression, read_data, read_samples, write_h5ad
from cytepool.study.inputs import as_dataset
from tests.analyses.studies import counts, samples
from tests.study.cell_types.cubes import full_cube

SAMPLES = pd.DataFrame({"group": list("xyx"), "rin": [7.5, 8, 9]}, index=list("abc"))
COUNTS = pd.DataFrame(np.arange(6.0).reshape(2, 3), index=["g", "h"], columns=SAMPLES.index)


@pytest.mark.parametrize(
    "data", [anndata.AnnData(COUNTS.T, SAMPLES), Expression(COUNTS, COUNTS.iloc[:, :0], SAMPLES)]
)
def test_a_table_may_add_to_the_datas_own_columns_but_not_contradict_them(data):
    given = SAMPLES.assign(group=["x", None, "x"], age=[1, 2, 3])[::-1]
    pd.testing.assert_frame_equal(as_dataset(data, given).samples, SAMPLES.assign(age=[1, 2, 3]))
    with pytest.raises(InputError, match="sample 'b' has the group 'x' in the table and 'y' in the data"):
        as_dataset(data, SAMPLES.assign(group="x"))


def test_the_group_that_a_dgelist_makes_up_contradicts_nothing():
    data = Expression(COUNTS, COUNTS.iloc[:, :0], SAMPLES.assign(group=pd.Categorical(["1"] * 3)))
    pd.testing.assert_frame_equal(as_dataset(data, SAMPLES).samples, SAMPLES)


def test_rows_for_lanes_are_merged_and_that_is_said():
    study = as_dataset(COUNTS, pd.concat([SAMPLES.assign(lane=1), SAMPLES.assign(lane=2)]))
    pd.testing.assert_frame_equal(study.samples, SAMPLES)
    assert "without the columns 'lane'" in study.notes[0]


def test_a_row_of_units_does_not_turn_numbers_into_levels(tmp_path):
    (tmp_path / "s.csv").write_text("id,batch,rin\n(text),pilot,score\na,1,7.5\nb,2,8\nc,1,9\n")
    table = as_dataset(COUNTS, read_samples(tmp_path / "s.csv")).samples
    assert table.to_dict("list") == {"batch": ["1", "2", "1"], "rin": [7.5, 8, 9]}


def with_a_blank(route, values, formula):
    """An analysis in which the column x has a word for a sample that takes no part."""
    cube = full_cube()
    names = cube.sample_names if route.startswith("cube") else samples().index
    table = pd.DataFrame({"x": np.resize(list(map(str, values)), len(names))}, index=list(names))
    table.loc["blank" if route in ("table", "voom", "cube") else names[-1]] = "none"
    if route == "table":
        return limma_voom(counts(), formula, samples=table)
    if route == "voom":
        return limma(voom(counts(), "~ 1", samples=table), formula)
    cube = cube.join(table)
    is_used = cube.profiles["x"] != "none"
    if route == "cube with few cells":
        cube = replace(cube, profiles=cube.profiles.assign(n_cells=np.where(is_used, 100, 1)))
        return dreamlet(cube, formula, min_cells=5)
    return limma_voom(cube.select(is_used), formula)


@pytest.mark.parametrize("route", ["table", "voom", "cube", "cube selected", "cube with few cells"])
def test_a_word_for_an_unused_sample_makes_no_factor_of_a_few_numbers(route):
    with pytest.raises(InputError, match=r"'x'.*'none'.*not analysed.*factor\(x\)"):
        with_a_blank(route, [0, 5, 50], "~ x")
    assert with_a_blank(route, [50, 5, 0], "~ factor(x)").coefficient_names[1:] == (
        "factor(x)5",
        "factor(x)50",
    )
    assert with_a_blank(route, [0.5, 5, 50], "~ x").coefficient_names[1:] == ("x",)


@pytest.mark.parametrize("kind", [list, set, np.array])
def test_lists_are_refused_as_labels_and_kept_if_unused(kind):
    table = samples().assign(lanes=[kind([row // 4, 9]) for row in range(24)])
    limma_voom(counts(), "~ group", samples=table)
    with pytest.raises(InputError, match="'lanes' holds several values in one cell"):
        dream_voom(counts(), "~ group + (1|lanes)", samples=table)
    with pytest.raises(InputError, match="'lanes' holds several values in one cell"):
        limma_voom(counts(), "~ group", samples=table, reference={"lanes": 1})
    with pytest.raises(InputError, match="'lanes' holds several values in one cell"):
        pseudobulk(anndata.AnnData(counts().T, table), sample="lanes")


def test_raw_has_its_own_features():
    data = anndata.AnnData(COUNTS.T, SAMPLES)
    data.raw = data.copy()
    study = as_dataset(data[:, :1], layer="raw")
    assert (list(study.features), study.values.T.tolist()) == (["g", "h"], COUNTS.to_numpy().tolist())
    assert as_dataset(data).layers == ("raw",)


def test_only_the_listed_samples_of_an_h5ad(tmp_path):
    write_h5ad(anndata.AnnData(COUNTS.T), tmp_path / "a.h5ad")
    study = as_dataset(read_data(tmp_path / "a.h5ad", SAMPLES[1:], only_listed=True), SAMPLES[1:])
    assert (list(study.samples.index), study.dropped[0].names) == (["b", "c"], ["a"])


def test_what_a_reader_leaves_out_is_among_the_dropped(tmp_path):
    counts = pd.concat([COUNTS, COUNTS[:1].set_axis(["__no_feature"])])
    counts.to_csv(tmp_path / "counts.csv")
    for data in (read_data(tmp_path / "counts.csv", SAMPLES[1:], only_listed=True), counts.iloc[:, 1:]):
        dropped = [(each.kind, list(each.names)) for each in as_dataset(data, SAMPLES[1:]).dropped]
        assert dropped == [("sample", ["a"])] * isinstance(data, Expression) + [("feature", ["__no_feature"])]


def test_totals_are_no_feature_of_an_anndata():
    counts = pd.DataFrame(np.arange(15.0).reshape(5, 3), index=list("ghijk"), columns=SAMPLES.index)
    counts.loc["all reads"] = counts.sum()
    study = as_dataset(anndata.AnnData(counts.T, SAMPLES))
    assert (list(study.features), list(study.dropped[0].names)) == (list("ghijk"), ["all reads"])


@pytest.mark.parametrize(
    ("data", "samples", "message"),
    [
        (Expression(COUNTS.astype(str), COUNTS.iloc[:, :0]), SAMPLES, "needs numbers"),
        (Expression(COUNTS, COUNTS.iloc[:1, :0]), SAMPLES, "annotation for each gene"),
        (anndata.AnnData(COUNTS.T), SAMPLES.reset_index(names="tube"), "in its column 'tube'"),
        (anndata.AnnData(COUNTS.T), SAMPLES.set_index("group", append=True), "samples has a MultiIndex"),
    ],
)
def test_a_malformed_input_is_refused_with_the_cause(data, samples, message):
    with pytest.raises(InputError, match=message):
        as_dataset(data, samples)


def test_a_row_of_column_types_does_not_make_a_factor_of_numbers(tmp_path):
    rows = "".join(f"{name}\t{[0, 5, 50][place % 3]}\n" for place, name in enumerate(counts()))
    (path := tmp_path / "samples.tsv").write_text("sample-id\tdose\n#q2:types\tnumeric\n" + rows)
    result = limma_voom(counts(), "~ dose", samples=read_samples(path))
    assert result.coefficient_names == ("(Intercept)", "dose")


def test_names_with_outer_spaces_match():
    result = limma_voom(counts(), "~ group", samples=samples().rename("{} ".format))
    assert list(result.samples["group"]) == list(samples()["group"])


def test_a_far_date_and_a_long_number_are_kept_unused_and_the_date_is_no_slope(tmp_path, monkeypatch):
    table = samples().assign(barcode=10**30, until=datetime.date(2020, 1, 1))
    table.loc[table.index[0], "until"] = datetime.date(9999, 12, 31)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    limma_voom(counts(), "~ group", samples=table).save("~/result.h5ad")
    assert [path.name for path in tmp_path.iterdir()] == ["result.h5ad"]
    pd.testing.assert_frame_equal(load("~/result.h5ad").samples, table)
    with pytest.raises(InputError, match="9999-12-31, which seems to be a placeholder"):
        limma_voom(counts(), "~ until", samples=table)
