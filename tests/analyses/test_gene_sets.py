import numpy as np
import pandas as pd
import pytest

import cytepool
from cytepool import InputError, stats
from cytepool.cube.simulation import simulate_cells
from cytepool.files import Expression

METHODS = [cytepool.zenith, cytepool.camera, cytepool.fry]
GENES = pd.Index([f"GENE{index}" for index in range(300)])
SETS = {"up": GENES[:20], "down": GENES[20:40], "null": GENES[100:130], "small": GENES[200:209]}
SAMPLES = pd.DataFrame(
    {"donor": np.repeat(list("abcdefgh"), 2), "time": [0, 1] * 8}, index=list("ABCDEFGHIJKLMNOP")
)


def values():
    effects = np.r_[np.linspace(3, 1, 20), np.full(20, -1.5), np.zeros(260)]
    noise = np.random.default_rng(0).normal(0, 0.4, (300, 16))
    return pd.DataFrame(noise + np.outer(effects, SAMPLES["time"]), GENES, SAMPLES.index)


@pytest.fixture(scope="module")
def result():
    return cytepool.dream(values(), "~ time + (1|donor)", samples=SAMPLES)


@pytest.fixture(scope="module")
def cube_result():
    """type3 has no treated cells."""
    cells = simulate_cells()
    kept = ~((cells.obs["cell_type"] == "type3") & (cells.obs["group"] == "treated")).to_numpy()
    cube = cytepool.pseudobulk(cells[kept].copy(), sample="sample", cell_type="cell_type")
    return cytepool.dreamlet(cube, "~ group + age")


@pytest.mark.parametrize("method", METHODS)
def test_changed_sets_lead_with_their_direction_and_genes(result, method):
    table = method(result, SETS, "time")
    assert table.query("FDR < 0.01")["Direction"].to_dict() == {"up": "Up", "down": "Down"}
    assert (table.index[-1], table["NGenes"].tolist()) == ("null", [20, 20, 30])
    t = result.top_table("time")["t"]
    assert table.loc["up", "Genes"] == ", ".join(t[SETS["up"]].nlargest(10).index)
    assert table.loc["down", "Genes"] == ", ".join(t[SETS["down"]].nsmallest(10).index)


def test_the_default_applies_the_estimated_correlation_to_the_noise_alone():
    shared = values() + np.random.default_rng(1).normal(0, 0.3, 16) * (np.arange(300) < 20)[:, None]
    result = cytepool.dream(shared, "~ time + (1|donor)", samples=SAMPLES)
    z, row = result.top_table("time")["z.std"], cytepool.zenith(result, SETS).loc["up"]
    inside, outside = z[SETS["up"]], z.drop(SETS["up"])
    pooled = (19 * inside.var() + 279 * outside.var()) / 298
    assert row["Correlation"] > 0.1
    assert row["se"] ** 2 == pytest.approx(pooled * (1 / 20 + 1 / 280) + 19 * row["Correlation"] / 20)
    in_r = cytepool.zenith(result, SETS, correlation="estimate", like_r=True).loc["up"]
    assert in_r["se"] ** 2 == pytest.approx(pooled * ((1 + 19 * row["Correlation"]) / 20 + 1 / 280))


def test_like_r_changes_the_default_correlation_and_a_given_one_wins(result):
    for options, expected in [({}, 0.01), ({"correlation": None}, 0.01), ({"correlation": 0.2}, 0.2)]:
        assert set(cytepool.zenith(result, SETS, like_r=True, **options)["Correlation"]) == {expected}


@pytest.mark.parametrize("method", METHODS)
def test_a_cubes_fdr_is_across_cell_types_and_untested_ones_are_listed(cube_result, method):
    sets = {f"set{start}": [f"gene{index}" for index in range(start, 200, 10)] for start in range(1, 11)}
    table = method(cube_result, sets, "grouptreated")
    np.testing.assert_allclose(table["FDR"], stats.adjust_p_values(table["PValue"]))
    one = method(cube_result["type2"], sets, "grouptreated")
    rows = table[table["cell_type"] == "type2"]
    np.testing.assert_allclose(rows[["PValue", "FDR.within"]], one[["PValue", "FDR"]])
    assert (set(table["cell_type"]), list(table.attrs["skipped"])) == ({"type1", "type2"}, ["type3"])


def test_sets_match_through_a_column_of_numbers_with_repeats_and_gaps():
    entrez = np.r_[np.nan, 2.0, np.arange(2.0, 300)]
    data = Expression(values(), pd.DataFrame({"entrez": entrez}, index=GENES))
    result = cytepool.limma(data, "~ donor + time", samples=SAMPLES)
    sets = {"up": [*range(2, 10), *map(str, range(9, 20)), None, "unknown"]}
    table = cytepool.camera(result, sets, "time", feature_column="entrez")
    by_name = cytepool.camera(result, {"up": GENES[1:20]}, "time")
    assert (table["NGenes"].item(), table["PValue"].item()) == (19, by_name["PValue"].item())
    assert all(name.isdigit() for name in table["Genes"].item().split(", "))
    with pytest.raises(InputError, match="column 'entrez' matches: pass it as feature_column"):
        cytepool.camera(result, sets, "time")


@pytest.mark.parametrize(
    ("feature", "member"),
    [
        ("ENSG{:011}.12", "ENSG{:011}"),
        ("ENSMUST{:011}", "ENSMUST{:011}.3"),
        ("NM_{}.1", "NM_{}.2"),
        ("{}.0", "{}"),
    ],
)
def test_versions_and_a_trailing_zero_do_not_keep_names_apart(result, feature, member):
    z = result.top_table("time", sort_by="none")["z.std"]
    table = cytepool.camera(
        z.set_axis(map(feature.format, range(300))), {"up": [*map(member.format, range(20))]}, correlation=0
    )
    assert table["PValue"].item() == cytepool.camera(z, {"up": GENES[:20]}, correlation=0)["PValue"].item()


@pytest.mark.parametrize("by_column", [False, True])
def test_a_gmt_file_without_descriptions_loses_no_gene(result, tmp_path, by_column):
    cells = pd.DataFrame([[f"set{row}", *GENES[20 * row : 20 * row + 20]] for row in range(4)])
    (cells.T if by_column else cells).to_csv(tmp_path / "sets.gmt", sep="\t", header=False, index=False)
    with pytest.raises(InputError, match="description, but here it is a gene"):
        cytepool.zenith(result, tmp_path / "sets.gmt")


def test_camera_takes_statistics_with_a_correlation(result):
    z = result.top_table("time")["z.std"]
    from_fit, from_series = (cytepool.camera(each, SETS, correlation=0.05) for each in (result, z))
    pd.testing.assert_series_equal(from_fit["PValue"], from_series["PValue"])
    for given, message in [(z, "do not show how"), (z.rename({"GENE1": "GENE2"}), "'GENE2' more than once")]:
        with pytest.raises(InputError, match=message):
            cytepool.camera(given, SETS, correlation=None if given is z else 0.05)


@pytest.mark.parametrize(
    ("sets", "options", "error", "message"),
    [
        (
            {"a": [*GENES.str.title(), "GENE1"]},
            {},
            InputError,
            "Only 1 of .*'Gene0'.*'GENE0'.*mouse",
        ),
        ({"a": ["ENSG01"]}, {}, InputError, "sets have 'ENSG01', and the data have 'GENE0'"),
        ({"a": GENES + ",1.0"}, {}, InputError, "Parts of the names match"),
        (SETS, {"min_size": 31}, InputError, "largest has 30"),
        (SETS, {"feature_column": "symbol"}, InputError, "no column 'symbol'"),
        (SETS, {"correlation": 2}, InputError, "correlation must be in"),
        (SETS, {"coef": ["time", "time"]}, InputError, "one coefficient or contrast at a time"),
        ({}, {}, InputError, "no set"),
        ({"a": "GENE1"}, {}, TypeError, "'a' must be a list"),
        ({"a": [["GENE1"]]}, {}, TypeError, "'a' must be a list"),
        (list(GENES), {}, TypeError, "For one set"),
    ],
)
def test_bad_input_is_refused_with_the_cause(result, sets, options, error, message):
    with pytest.raises(error, match=message):
        cytepool.zenith(result, sets, **options)


def test_a_table_of_genes_is_refused(result):
    with pytest.raises(TypeError, match="residuals"):
        cytepool.zenith(result.top_table(), SETS)


def test_fry_finds_no_set_in_what_centring_added_to_every_gene():
    """The donors vary along one direction, in a third of the genes. Centring takes that for an effect."""
    rng, genes = np.random.default_rng(0), pd.Index([f"GENE{index}" for index in range(1_500)])
    sheet = pd.DataFrame({"arm": np.repeat([0, 1], 6)}).rename(index="s{}".format)
    donors = np.array([-1, -2, 1, 0, -1.5, 0.5, 1, 2, -1, 0, 1.5, -0.5])
    loadings = 0.25 * (np.arange(1_500) < 500)
    signal = np.outer(loadings, donors) + rng.normal(0, 0.08, (1_500, 12))
    signal[-30:] += sheet["arm"].to_numpy()
    counts = pd.DataFrame(rng.poisson(2_000 * 2**signal), genes, sheet.index)
    sets = {"any": genes[:-30:3], "raised": genes[-30:]}
    fit = cytepool.limma_voom(counts, "~ arm", samples=sheet)
    assert fit.part.data.shifts
    (tests,) = fit.tests_of("arm").values()
    members = [genes.get_indexer(each) for each in sets.values()]
    plain = stats.fry_tests(tests, fit.part.moderated(tests), members, sandwich=fit.part.sandwich).p_value
    found = cytepool.fry(fit, sets, "arm")["PValue"]
    assert plain[0] < 0.01 < 0.2 < found["any"]
    assert found["raised"] < 1e-6
