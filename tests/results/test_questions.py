"""Terms, pairs and marginal means."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytepool
from cytepool.cube.simulation import simulate_cells

INDEX = np.arange(24)
SAMPLES = pd.DataFrame(
    {
        "donor": [f"d{number}" for number in INDEX // 3],
        "group": np.where(INDEX < 12, "a", "b"),
        "time": [f"T{number + 1}" for number in INDEX % 3],
        "age": 30.0 + (INDEX // 3) ** 2,
        "w": 1 + INDEX % 5 / 2,
    },
    index=[f"s{number}" for number in INDEX],
).drop(["s4", "s17"])
ROWS = SAMPLES.index.str[1:].astype(int).to_numpy()
VALUES = pd.DataFrame(
    [5 + np.sin(ROWS * (gene + 1.3)) + 2 * np.cos(ROWS // 3 * (gene + 2)) for gene in range(12)],
    [f"g{gene}" for gene in range(12)],
    SAMPLES.index,
)


def fit(formula, **options):
    return cytepool.dream(VALUES, formula, samples=SAMPLES, **options)


# emmeans 2.0.3 on g0, with lmer's optimiser tightened: the first and last rows of emmeans(~ time | group).
FROM_EMMEANS = [
    (
        "~ group * time + age",
        {"weights": "w"},
        [5.680411, 0.95249631, 15, 3.6502132, 7.7106088, 4.1404577, 1.0372303, 15, 1.9296536, 6.3512619],
    ),
    (
        "~ group * time + age + (1|donor)",
        {},
        [
            6.0042235,
            1.2802217,
            5.6565452,
            2.8249448,
            9.1835023,
            4.3727933,
            1.2921274,
            6.5194589,
            1.2711453,
            7.4744414,
        ],
    ),
    (
        "~ group + time + log(age) + (1|donor)",
        {"weights": "w", "ddf": "satterthwaite"},
        [
            6.30501,
            1.5868691,
            4.9851194,
            2.222168,
            10.387852,
            4.2754579,
            1.2262749,
            5.4835649,
            1.2050205,
            7.3458952,
        ],
    ),
]


@pytest.mark.parametrize(("formula", "options", "expected"), FROM_EMMEANS)
def test_marginal_means_are_those_of_emmeans(formula, options, expected):
    table = fit(formula, **options).marginal_means("g0", "time", by="group")
    assert table.iloc[[0, -1], :2].to_numpy().tolist() == [["T1", "a"], ["T3", "b"]]
    assert_allclose(table.iloc[[0, -1], 2:].to_numpy().ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize("model", [("+ (1|donor)", {}), ("", {"block": "donor"})], ids=["mixed", "block"])
def test_a_term_and_its_pairs_do_not_depend_on_the_coding(model):
    usual, means = (fit(f"~ {start} time + group {model[0]}", **model[1]) for start in ("", "0 +"))
    by_hand = usual.top_table(["timeT2", "timeT3"], sort_by="none")
    for result in (usual, means):
        assert_allclose(result.test_term("time", sort_by="none")["P.Value"], by_hand["P.Value"], rtol=1e-6)
        late = result.with_pairs("time").top_table("T3 - T2", sort_by="none")
        assert_allclose(late["t"], usual.top_table("timeT3 - timeT2", sort_by="none")["t"], rtol=1e-6)
        assert_allclose(np.diff(result.marginal_means("g3", "time")["emmean"])[1], late["logFC"]["g3"])


def test_an_effect_within_a_group_is_the_coefficient_with_that_group_as_reference():
    formula = "~ group * time + (1|donor)"
    within = fit(formula).with_pairs("time", by="group").top_table("T3 - T1 | b")
    pd.testing.assert_frame_equal(
        within, fit(formula, reference={"group": "b"}).top_table("timeT3"), rtol=1e-6
    )


def test_a_cell_type_has_means_only_where_its_samples_determine_them():
    cells = simulate_cells()
    obs = cells.obs
    lost = (obs["cell_type"] == "type3") & (obs["group"] == "treated") & (obs["sex"] == obs["sex"].iloc[0])
    cube = cytepool.pseudobulk(cells[~lost.to_numpy()].copy(), sample="sample", cell_type="cell_type")
    result = cytepool.dreamlet(cube, "~ group * sex + scale(age)")
    gene = result["type3"].top_table("scale(age)").index[0]
    table = result.marginal_means(gene, "group", by="sex", at={"age": 50})
    empty = table[table["emmean"].isna()]
    assert empty.iloc[:, :3].to_numpy().tolist() == [["type3", "treated", obs["sex"].iloc[0]]]
    part = result["type3"].part
    alone = cytepool.limma(
        part.data.labelled(part.data.values),
        "~ 0 + cell + age",
        samples=part.data.samples.assign(cell=lambda t: t["sex"].astype(str) + t["group"].astype(str)),
        weights=part.data.labelled(part.data.weights),
    ).marginal_means(gene, "cell", at={"age": 50})
    assert_allclose(table[table["cell_type"] == "type3"].dropna().iloc[:, 3:], alone.iloc[:, 1:])


def test_a_term_beside_its_interaction_gets_the_test_of_type_three():
    # lmerTest 3.2-1: anova(lmer(g0 ~ group * time + (1|donor)))
    result = fit("~ group * time + (1|donor)", ddf="satterthwaite")
    found = [result.test_term(term, moderated=False).loc["g0", "F"] for term in ("group", "time")]
    assert_allclose(found, [0.362260966, 0.072370875], rtol=1e-5)


@pytest.fixture(scope="module")
def uneven_cube():
    """type3 has far more mitochondrial reads than the others, and no cells of one sex."""
    cells = simulate_cells(n_donors=12)
    obs = cells.obs
    obs.loc[obs["cell_type"] == "type3", "pct_mito"] += 10
    kept = (obs["cell_type"] != "type3") | (obs["sex"] == obs["sex"].iloc[0])
    return cytepool.pseudobulk(cells[kept.to_numpy()].copy(), sample="sample", cell_type="cell_type")


def test_pairs_terms_and_means_agree_in_each_cell_type(uneven_cube, tmp_path):
    result = cytepool.dreamlet(uneven_cube, "~ group * pct_mito + sex")
    result.with_pairs("group").save(tmp_path / "pairs.h5ad")
    paired = cytepool.load(tmp_path / "pairs.h5ad")
    gene = result["type3"].expression.index[0]
    pairs, term = (
        table.loc[gene].set_index("cell_type") for table in (paired.top_table(), result.test_term("group"))
    )
    means = result.marginal_means(gene, "group").groupby("cell_type")["emmean"]
    assert "type3" in pairs.index
    assert_allclose(pairs["logFC"], (means.last() - means.first())[pairs.index])
    assert_allclose(term["P.Value"], pairs["P.Value"][term.index])
    assert "type3: treated - control" in paired.contrasts.index
    with pytest.raises(cytepool.InputError, match="own mean"):
        result.term_contrasts("group")


def test_a_cell_type_without_a_level_has_no_average_over_an_interaction_with_it(uneven_cube):
    result = cytepool.dreamlet(uneven_cube, "~ group * sex")
    gene = result["type3"].expression.index[0]
    assert result["type3"].marginal_means(gene, "group")["emmean"].isna().all()
    assert result["type3"].marginal_means(gene, "sex")["emmean"].isna().sum() == 1
    assert "type3" not in result.with_pairs("group").top_table()["cell_type"].tolist()
    alone = cytepool.dreamlet(uneven_cube, "~ group")["type3"]
    assert_allclose(result["type3"].remove_terms(["sex", "group"]), alone.remove_terms("group"))


def test_the_calls_of_many_pairs_come_without_a_warning():
    samples = pd.DataFrame({"line": [f"L{number:02}" for number in range(16)] * 2}).rename("s{}".format)
    values = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (20, 32)), columns=samples.index)
    result = cytepool.limma(values.rename("g{}".format), "~ line", samples=samples).with_pairs("line")
    with warnings.catch_warnings(action="error"):
        assert len(result.summary_table()) == 120
