"""Terms, pairs and marginal means."""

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
