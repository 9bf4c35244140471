import dataclasses
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import cytepool
from cytepool import files, plots, stats
from cytepool.cube.simulation import simulate_cells
from cytepool.errors import InputError
from cytepool.results import stored_records
from tests.analyses.studies import COEF, FIXED, MIXED, assert_same_tests, counts, log_values, samples


def cube():
    """type3 has no treated cells."""
    cells = simulate_cells(n_features=80)
    kept = ~((cells.obs["cell_type"] == "type3") & (cells.obs["group"] == "treated"))
    return cytepool.pseudobulk(cells[kept.to_numpy()].copy(), sample="sample", cell_type="cell_type")


def with_gaps():
    values = log_values()
    values.iloc[::7, ::5], values.iloc[1], values.iloc[2] = np.nan, 3.0, np.nan
    return values


def with_zeros():
    table = counts()
    table.loc[table.index[0], samples()["sex"] == "female"] = 0
    return table.set_axis([7, 7, *range(118)]).assign(**{"gene/symbol": ["SEPT2", None, *"x" * 118]})


TESTS = {
    "mixed": lambda: cytepool.dream_voom(with_zeros(), "~ group * sex + (1|donor)", samples=samples()),
    "like R": lambda: cytepool.dream(with_gaps(), MIXED, samples=samples(), like_r=True, weights="age"),
    "blocks": lambda: cytepool.limma_voom(counts(), FIXED, samples=samples(), block="donor", robust=True),
    "quality": lambda: cytepool.limma(log_values(), FIXED, samples=samples(), quality_weights=True),
    "cube": lambda: cytepool.dreamlet(cube(), MIXED).with_contrasts({"twice": f"2 * {COEF}"}),
    "cell type": lambda: cytepool.dreamlet(cube(), FIXED)["type2"],
}


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(result):
        result.save(tmp_path / "result.h5ad")
        loaded = cytepool.load(tmp_path / "result.h5ad")
        assert type(loaded) is type(result)
        assert (loaded.summary(), loaded.methods()) == (result.summary(), result.methods())
        assert loaded.options == result.options
        assert_frame_equal(loaded.dropped, result.dropped)
        return loaded

    return save_and_load


@pytest.mark.parametrize("name", TESTS)
def test_a_loaded_result_answers_as_the_one_that_was_saved(name, reloaded):
    result = TESTS[name]()
    loaded, features = reloaded(result), result.top_table(COEF).index.unique()
    questions = [
        lambda each: each.all_tables(sort_by="none", confint=True),
        lambda each: each.test_term(["group", "sex"], sort_by="none"),
        lambda each: each.with_pairs("group", by="sex").all_tables(sort_by="none", treat_lfc=0.1),
        lambda each: each.marginal_means(features[3], "group"),
        lambda each: cytepool.zenith(each, {"top": features[:20], "rest": features[20:50]}, COEF),
    ]
    for ask in questions:
        assert_frame_equal(ask(loaded), ask(result), rtol=1e-8, atol=1e-10)


def test_a_loaded_result_draws_the_same_plots(reloaded, tmp_path):
    result = TESTS["blocks"]()
    first, second = (
        [path.read_bytes() for path in plots.write_standard_plots(each, tmp_path, coefs=[[COEF, "sexmale"]])]
        for each in (result, reloaded(result))
    )
    assert first == second


def test_weights_partitions_and_proportions_come_back(reloaded):
    weighted = cytepool.voom(cube(), MIXED)
    first, second = (cytepool.dream(each, MIXED).top_table(COEF) for each in (weighted, reloaded(weighted)))
    assert_frame_equal(first, second, rtol=1e-6)
    for formula in ("~ group + age", "~ age + (1|donor)"):
        partition = cytepool.variance_partitioning(with_gaps(), formula, samples=samples())
        loaded = reloaded(partition)
        assert_frame_equal(loaded.table(), partition.table())
        assert_frame_equal(loaded.residuals, partition.residuals, atol=1e-9)
    ratios = cytepool.crumblr(cube())
    assert_frame_equal(reloaded(ratios).proportions, ratios.proportions)


def test_inspections_and_comparisons_of_formulas_come_back(reloaded):
    comparison = cytepool.compare_formulas(log_values(), FIXED, MIXED, samples=samples())
    for result in (
        cytepool.inspect_samples(counts(), samples=samples()),
        cytepool.inspect_samples(cube()),
        comparison,
    ):
        assert_frame_equal(reloaded(result).table(), result.table())
    assert "Bayesian information criterion" in comparison.methods()


@pytest.mark.parametrize("kind", ["bulk", "cube"])
@pytest.mark.parametrize(("version", "release"), [(1, "0.2.0"), (2, "0.3.0")])
def test_a_stored_file_gives_the_tables_that_it_gave_when_it_was_saved(kind, version, release):
    """These files stand for those that users keep. Never write them again."""
    stem = Path(__file__).with_name(f"format-{version}-{kind}")
    result, expected = cytepool.load(f"{stem}.h5ad"), pd.read_csv(f"{stem}.tsv", sep="\t", index_col=0)
    table = result.all_tables(sort_by="none")[list(expected)]
    assert_frame_equal(table, expected, rtol=1e-6, check_dtype=False, check_names=False)
    assert f"cytepool {release}" in result.methods()
    assert "too few counts" in result.summary()
    assert len(result.with_pairs("group").marginal_means(expected.index[-1], "group")) >= 2


def test_every_field_of_a_stored_class_is_saved_or_known_to_be_rebuilt():
    rebuilt = {
        "Dataset": {
            "dropped",
            "weighting",
            "all_samples",
            "cube_designs",
            "layers",
            "normalization",
            "offsets",
            "keeps_library_sizes",
        },
        "Weighting": {"design", "result"},
        "VoomResult": {"log_cpm", "weights", "trend", "fit"},
        "Design": {"formula", "random_terms", "variables", "samples", "before_dropping"}
        | {"codings", "random_codings"},  # Only lmer has them, and its models are not stored.
        "Coverage": {"whole"},
        "ModeratedFit": {"data", "formula", "design", "options", "fit", "coverage", "first_tests", "prior"},
        "VarianceFractions": {"fit"},
    }
    for kind, names in stored_records.COPIED.items():
        if kind is not stats.MixedModelEstimates:
            fields = {field.name for field in dataclasses.fields(kind)}
            assert fields - set(names) == rebuilt.get(kind.__name__, set()), kind


def test_other_tools_can_read_the_file_and_a_later_format_is_refused(tmp_path):
    weighted, path = cytepool.voom(counts(), FIXED, samples=samples()), tmp_path / "result.h5ad"
    weighted.save(path)
    plain = anndata.read_h5ad(path)
    assert_allclose(plain.layers["weights"], weighted.weights.T)
    assert list(plain.obs["donor"]) == list(samples()["donor"])
    with h5py.File(path, "r+") as file:
        file["uns/cytepool_result/format_version"][()] = 3
    with pytest.raises(InputError, match=r"saved in format 3.*Upgrade"):
        cytepool.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="Cannot read"):
        cytepool.load(path)
    path.unlink()
    cube().save(path)
    with pytest.raises(InputError, match=r"Cube\.load"):
        cytepool.load(path)


def scaled(data):
    data.X = data.X - data.X.mean(axis=0)
    return data


def without_weights(data):
    del data.layers["weights"]
    return data


EDITS = {
    "samples sorted": lambda data: data[::-1].copy(),
    "genes sorted": lambda data: data[:, ::-1].copy(),
    "genes removed": lambda data: data[:, 1:].copy(),
    "scaled": scaled,
    "weights removed": without_weights,
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("format_version", [1, 2])
def test_a_file_that_another_tool_changed_is_refused(edit, format_version, tmp_path):
    source = Path(__file__).with_name("format-1-bulk.h5ad")
    if format_version == 2:
        cytepool.load(source).save(source := tmp_path / "saved.h5ad")
    data, path = anndata.read_h5ad(source), tmp_path / "edited.h5ad"
    data.obs["batch"] = 1
    data.write_h5ad(path)
    assert_frame_equal(cytepool.load(path).all_tables(), cytepool.load(source).all_tables())
    EDITS[edit](data).write_h5ad(path)
    with pytest.raises(InputError, match="another tool has sorted or changed"):
        cytepool.load(path)


def test_the_file_that_the_data_came_from_is_never_replaced(tmp_path):
    study, saved, sheet = tmp_path / "study.h5ad", tmp_path / "voom.h5ad", tmp_path / "samples.xlsx"
    anndata.AnnData(counts().T, samples()).write_h5ad(study)
    weighted = cytepool.voom(anndata.read_h5ad(study), FIXED)
    weighted.save(saved)
    files.write_table(samples(), sheet)
    before = [path.read_bytes() for path in (study, saved, sheet)]
    attempts = [
        lambda: weighted.save(study),
        lambda: cube().save(study),
        lambda: cytepool.limma(files.read_data(saved), FIXED).save(saved),
        lambda: cytepool.variance_partitioning(cytepool.limma(cytepool.load(saved), FIXED), FIXED).save(
            saved
        ),
        lambda: cytepool.limma(weighted, FIXED, samples=files.read_samples(sheet)).to_excel(sheet),
    ]
    for attempt in attempts:
        with pytest.raises(InputError, match=r"would replace the input|would be lost"):
            attempt()
    assert [path.read_bytes() for path in (study, saved, sheet)] == before
    cytepool.load(saved).save(saved)


@pytest.mark.parametrize("name", ["blocks", "quality"])
def test_a_saved_result_that_is_given_as_data_keeps_its_weights(name, tmp_path):
    result = TESTS[name]()
    result.save(path := tmp_path / "result.h5ad")
    weights = result.part.data.weights
    weights = (
        pd.DataFrame(weights, index=samples().index)
        if weights.ndim == 1
        else result.part.data.labelled(weights)
    )
    some = samples().index[:3:-1]
    expected = cytepool.limma(result.expression[some], FIXED, samples=samples(), weights=weights)
    assert_same_tests(cytepool.limma(files.read_data(path)[some], FIXED), expected)
    TESTS["cube"]().save(path)
    with pytest.raises(InputError, match=r"cytepool\.load"):
        cytepool.limma(files.read_data(path), FIXED)


def test_saved_voom_as_data_keeps_its_blocks_its_samples_and_what_it_left_out(tmp_path):
    weighted = cytepool.voom(counts().iloc[:, 1:], FIXED, samples=samples(), block="donor")
    weighted.save(path := tmp_path / "voom.h5ad")
    direct, saved = (cytepool.limma(data, FIXED) for data in (weighted, files.read_data(path)))
    assert_same_tests(saved, direct)
    assert len(direct.dropped)
    assert saved.dropped.equals(direct.dropped)
    assert list(saved.part.data.digests) == list(direct.part.data.digests)
    fewer = cytepool.limma(files.read_data(path, samples()[2:], only_listed=True), FIXED)
    assert samples().index[1] in set(fewer.dropped["name"])


def test_saved_cell_proportions_as_data_keep_their_units(tmp_path):
    (ratios := cytepool.crumblr(cube())).save(path := tmp_path / "ratios.h5ad")
    direct, saved = (cytepool.dream(data, "~ group + (1|donor)") for data in (ratios, files.read_data(path)))
    assert_same_tests(saved, direct)
    assert saved.part.data.are_cell_ratios
    assert "natural logarithms" in str(saved)
