import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cytepool.errors import InputError
from cytepool.formula import Design, ReferenceGrid, pairwise_contrasts, term_contrasts

# From emmeans 2.0.3: emmeans(lm(formula), columns, at = at, nesting = NULL)@linfct, to 12 digits.
# It was given a computed factor as a column.
FROM_R = json.loads(Path(__file__).with_name("reference_grids.json").read_text())


def grid(formula, samples, *present):
    return ReferenceGrid(Design.from_formula(formula, samples), *present)


@pytest.mark.parametrize("case", FROM_R, ids=lambda case: case["formula"])
def test_rows_are_those_of_emmeans(samples, case):
    samples = samples.assign(flag=(samples["batch"] == 9) * 1)
    _, rows = grid(case["formula"], samples).means(case["columns"], case["at"])
    assert_allclose(rows, case["rows"], rtol=1e-10, atol=1e-11)


def test_only_the_levels_and_means_of_the_present_samples_count(samples):
    present = np.flatnonzero(samples["b"] != "y")
    points, rows = grid("~ a + b + scale(age)", samples, present).means(["a"])
    age = (samples["age"].iloc[present].mean() - samples["age"].mean()) / samples["age"].std()
    assert list(points["a"]) == ["control", "Treated"]
    assert_allclose(rows, [[1, 0, 0, 0.5, age], [1, 1, 0, 0.5, age]])


def test_a_curve_over_dates_ends_at_the_first_and_last_samples():
    samples = pd.DataFrame({"day": pd.to_datetime("2020-01-01") + pd.to_timedelta([0, 3, 4, 9, 49], "D")})
    points, rows = grid("~ ns(day, 2)", samples).means(["day"])
    assert list(points["day"].iloc[[0, -1]]) == list(samples["day"].iloc[[0, -1]])
    assert_allclose(rows[[0, 3, -1]], Design.from_formula("~ ns(day, 2)", samples).matrix[[0, 1, -1]])
    assert_allclose(pairwise_contrasts(grid("~ day", samples), "day")["day slope"], [0, 1])


@pytest.mark.parametrize("formula", ["~ a * b", "~ 0 + b:a", "~ b / a", '~ a * relevel(b, "z")'])
def test_pairs_are_differences_of_cell_means_however_the_model_is_coded(samples, formula):
    fitted = np.linalg.lstsq(Design.from_formula(formula, samples).matrix, samples["x"], rcond=None)[0]
    means = samples.groupby(["a", "b"])["x"].mean()
    within = pairwise_contrasts(grid(formula, samples), "b", ["a"])
    assert len(within) == 6
    assert_allclose(within["z - y | Treated"] @ fitted, means["Treated", "z"] - means["Treated", "y"])
    (overall,) = pairwise_contrasts(grid(formula, samples), "a").values()
    assert_allclose(overall @ fitted, (means["Treated"] - means["control"]).mean())


def test_a_number_gives_slopes_in_its_own_units_or_differences_between_values(samples):
    slopes = pairwise_contrasts(grid("~ smoker * scale(age)", samples), "age", ["smoker"])
    assert_allclose(slopes["age slope | smoker TRUE"] * samples["age"].std(), [0, 0, 1, 1])
    curved = grid("~ log(age)", samples)
    steps = pairwise_contrasts(curved, "age", at={"age": [20, 40]})
    assert_allclose(steps["age 40 - age 20"], [0, np.log(2)])
    with pytest.raises(InputError, match="is a curve"):
        pairwise_contrasts(curved, "age")


def test_different_pairs_have_different_names(samples):
    table = samples.assign(
        p=np.where(samples["smoker"], "yes", "no"), q=np.where(samples["x"] > 0, "yes", "no")
    )
    both = grid("~ p * age + q", table)
    assert list(pairwise_contrasts(both, "q")) == ["q yes - q no"]
    assert list(pairwise_contrasts(both, "p", at={"age": 40})) == ["p yes - p no | age 40"]


@pytest.mark.parametrize(
    ("formula", "term", "names"),
    [
        ("~ a * b", "b : a", ["aTreated:by", "aTreated:bz"]),
        ("~ a + poly(age, 2)", "age", ["poly(age, 2)1", "poly(age, 2)2"]),
        ("~ a + age + I(age^2)", "age", ["age", "I(age^2)"]),
        ("~ a + age + I(age^2)", "I(age^2)", ["I(age^2)"]),
        ("~ a * b", "b", ["by (averaged)", "bz (averaged)"]),
        ("~ 0 + a * b", "a", ["aTreated - acontrol (averaged)"]),
        ("~ a * poly(age, 2)", "age:a", ["aTreated:poly(age, 2)1", "aTreated:poly(age, 2)2"]),
        ("~ a * x", ["x", "a:x"], ["x", "aTreated:x"]),
        ("~ 0 + b + a", "b", ["by - bx", "bz - bx"]),
        ("~ 0 + a + a:x", ["a", "a:x"], ["aTreated - acontrol", "acontrol:x", "aTreated:x"]),
        ("~ `cell type`", "cell type", ["`cell type`CD4+", "`cell type`CD8", "`cell type`NK-T cell"]),
    ],
)
def test_a_term_is_found_by_its_name_or_columns(samples, formula, term, names):
    assert list(term_contrasts(Design.from_formula(formula, samples), term)) == names


@pytest.mark.parametrize("formula", ["~ 0 + b", "~ 0 + ns(age, 4, intercept = TRUE)"])
def test_a_term_that_holds_the_intercept_is_not_tested_against_zero(samples, formula):
    design = Design.from_formula(formula, samples)
    rows = np.array(list(term_contrasts(design, design.term_names[0]).values()))
    flat = np.linalg.lstsq(design.matrix, np.full(24, 7.0), rcond=None)[0]
    assert_allclose(rows @ flat, 0, atol=1e-9)
    assert np.linalg.matrix_rank(rows) == design.matrix.shape[1] - 1


CODINGS = [
    "~ a * b * age",
    '~ relevel(b, "z") * scale(age) * relevel(a, "Treated")',
    "~ 0 + ordered(b) * a * I(age - 90)",
]


def same_span(first, second):
    ranks = [np.linalg.matrix_rank(rows, 1e-9) for rows in (first, second, np.vstack([first, second]))]
    return len(set(ranks)) == 1


@pytest.mark.parametrize("formula", [*CODINGS, "~ b / a + age", "~ a * b * age + I(age^2) + factor(x > 0):b"])
def test_a_term_is_tested_by_the_differences_of_its_marginal_means(samples, formula):
    design = Design.from_formula(formula, samples)
    tested = np.array(list(term_contrasts(design, "b").values()))
    assert same_span(tested, np.array(list(pairwise_contrasts(ReferenceGrid(design), "b").values())))


@pytest.mark.parametrize("term", ["a", "b", "age", "a:b", "b:age", ["a", "a:b"]])
def test_a_term_asks_the_same_of_the_samples_however_the_model_is_coded(samples, term):
    designs = [Design.from_formula(formula, samples) for formula in CODINGS]
    asked = [
        np.array(list(term_contrasts(each, term).values())) @ np.linalg.pinv(each.matrix) for each in designs
    ]
    assert same_span(asked[0], asked[1])
    assert same_span(asked[0], asked[2])


@pytest.mark.parametrize("computed", ["factor(age > 30)", "I(age > 30)"])
@pytest.mark.parametrize("rest", ["", "+ age"])
def test_a_computed_factor_counts_as_a_column(samples, computed, rest):
    table = samples.assign(older=samples["age"] > 30)
    ready, made = (grid(f"~ a * {term} {rest}", table) for term in ("older", computed))
    assert_allclose(made.means(["a"])[1], ready.means(["a"])[1])
    for name in [computed] if rest else [computed, "age"]:
        points, rows = made.means([name, "a"])
        assert points[name].tolist() == ["FALSE", "TRUE"] * 2
        assert_allclose(rows, ready.means(["older", "a"])[1])
    assert list(pairwise_contrasts(made, computed)) == [f"{computed} TRUE - {computed} FALSE"]
    assert_allclose(made.means(["age"], {"age": [25, 35]})[1][:, 2], [0, 1])


def test_a_factor_that_is_computed_from_another_follows_its_levels(samples):
    _, rows = grid('~ a + b + x:I(b == "z")', samples).means(["a"], {"x": 1})
    assert_allclose(rows[0], [1, 0, 1 / 3, 1 / 3, 2 / 3, 1 / 3])


def test_a_level_that_the_samples_lack_still_counts_where_it_interacts(samples):
    present = np.flatnonzero(samples["b"] != "y")
    assert_allclose(grid("~ a * b", samples, present).means(["a"])[1][0, :4], [1, 0, 1 / 3, 1 / 3])
    assert grid("~ a + b", samples, present).means(["b"])[0]["b"].tolist() == ["x", "y", "z"]


def test_a_repeated_value_counts_once(samples):
    assert list(pairwise_contrasts(grid("~ age", samples), "age", at={"age": [7, 7, 9]})) == ["age 9 - age 7"]


def test_refusals(samples):
    formula = "~ a + age + (1|donor)"
    with pytest.raises(InputError, match="random effect"):
        term_contrasts(Design.from_formula(formula, samples), "donor")
    for columns, at, message in [
        (["Age"], None, "Did you mean 'age'"),
        (["a"], {"a": "treated"}, "Did you mean 'Treated'"),
        (["a"], {"age": "old"}, "finite numbers"),
        (["a", "a"], None, "twice"),
        (["age"], {"age": range(6000)}, "limit"),
    ]:
        with pytest.raises(InputError, match=message):
            grid(formula, samples).means(columns, at)
