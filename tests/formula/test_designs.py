import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cytepool.errors import DesignError, FormulaError, InputError, LimitError
from cytepool.formula import Design, sorted_levels

# From R 4.5.3 in an English locale: cos(0:23) %*% model.matrix(formula, samples), to 12 digits.
FROM_R = json.loads(Path(__file__).with_name("model_matrices.json").read_text())


def names(formula, **columns):
    return Design.from_formula(formula, pd.DataFrame(columns)).coefficient_names[1:]


@pytest.mark.parametrize("formula", FROM_R)
def test_columns_are_those_of_r(samples, formula):
    design = Design.from_formula(formula, samples)
    assert design.coefficient_names == tuple(FROM_R[formula])
    sums = np.cos(np.arange(24)) @ design.matrix
    np.testing.assert_allclose(sums, list(FROM_R[formula].values()), rtol=1e-10, atol=1e-12)


def test_columns_know_their_terms(samples):
    design = Design.from_formula("~ b:x + b + (1|donor)", samples)
    assert design.term_names == ("b", "b:x")
    assert design.column_terms.tolist() == [-1, 0, 0, 1, 1, 1]
    assert not design.matrix.flags.writeable
    assert (design.fixed_only().random_terms, str(design.fixed_only().formula)) == ((), "~ b:x + b")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("~ (1|donor) + (x|b)", [("donor", ("(Intercept)",)), ("b", ("(Intercept)", "x"))]),
        ("~ (0 + a|b)", [("b", ("acontrol", "aTreated"))]),
        ("~ (x + age||b)", [("b", ("(Intercept)",)), ("b", ("x",)), ("b", ("age",))]),
        ("~ (0 + x|a/b/dose)", [("dose:b:a", ("x",)), ("b:a", ("x",)), ("a", ("x",))]),
        ("~ (1|`cell type`)", [("cell type", ("(Intercept)",))]),
    ],
)
def test_random_terms_are_named_as_in_lme4(samples, formula, expected):
    terms = Design.from_formula(formula, samples).random_terms
    assert [(term.group, term.column_names) for term in terms] == expected


def test_groups_are_the_combinations_that_occur(samples):
    (term,) = Design.from_formula("~ (x|batch:a)", samples.iloc[:5]).random_terms
    assert term.levels == ("9:control", "9:Treated", "10:control", "10:Treated", "11:control")
    assert term.codes.tolist() == [0, 3, 4, 1, 2]
    np.testing.assert_array_equal(term.matrix[:, 1], samples.x[:5])


def test_long_identifiers_stay_distinct():
    table = pd.DataFrame({"id": [2**60, 2**60 + 1] * 2, "real": [1e15 + 1, 1e15 + 2] * 2})
    terms = Design.from_formula("~ (1|id) + (1|real)", table).random_terms
    assert [len(term.levels) for term in terms] == [2, 2]


def test_levels_sort_as_in_an_english_locale():
    expected = [
        "_z",
        "-1",
        "+1",
        "10",
        "9",
        "a",
        "A",
        "a b",
        "a_b",
        "a-b",
        "a.b",
        "ab",
        "e",
        "é",
        "Ez",
        "\u03b2",
    ]
    assert sorted_levels(sorted(expected)) == expected
    assert sorted_levels([10, 9, np.nan, 9]) == [9, 10]
    assert sorted_levels(pd.Categorical(["a", "c"], ["c", "b", "a"])) == ["c", "a"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array(["b", "A"], dtype="string"), ("vb",)),
        (pd.array([True, False], dtype="boolean"), ("vTRUE",)),
        (np.array([True, False], dtype=object), ("vTRUE",)),
        (pd.array([1, 2], dtype="Int8"), ("v",)),
        (np.array([1, 2.5], dtype=object), ("v",)),
        (["2", "10"], ("v2",)),
        (pd.Categorical(["a", "c"], ["c", "b", "a"]), ("va",)),
        (pd.Categorical([1.0, 2.0]), ("v2",)),
    ],
)
def test_pandas_types(column, expected):
    assert names("~ v", v=column) == expected


def test_numbers_as_levels_are_spelt_as_in_r():
    assert names("~ factor(v)", v=[0, 1e-4, 0.1 + 0.2, 1e5]) == tuple(
        f"factor(v){level}" for level in ("1e-04", "0.3", "1e+05")
    )
    assert names("~ factor(v)", v=[0, 100000]) == ("factor(v)100000",)


@pytest.mark.parametrize(
    "convert", [list, pd.to_datetime, lambda days: pd.to_datetime(days).tz_localize("CET")]
)
def test_dates_are_days_or_levels(convert):
    table = pd.DataFrame({"day": convert([date(1970, 1, 3), date(2020, 2, 29)])})
    design = Design.from_formula("~ day + (1|day)", table)
    assert design.matrix[:, 1].tolist() == [2, 18321]
    assert design.random_terms[0].levels == ("1970-01-03", "2020-02-29")


def test_variables_show_references_and_hints(samples):
    b, a, batch, age, dose = Design.from_formula("~ 0 + b + a + batch + age + dose", samples).variables
    assert (a.kind, a.levels, a.reference, a.hint) == ("factor", ("control", "Treated"), "control", None)
    assert (b.reference, dose.reference, dose.kind, age.hint) == (None, None, "ordered", None)
    assert "factor(batch)" in batch.hint


@pytest.mark.parametrize("formula", ["~ age", "~ scale(age)", "~ (age|b)", "~ I(age > 3)"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_stray_word_is_named(samples, formula, dtype):
    table = samples.assign(age=samples.age.astype(str).mask(samples.index == "s3", "unknown"))
    with pytest.raises(InputError, match=r"sample 's3' has 'unknown'.*factor\(age\)"):
        Design.from_formula(formula, table.astype({"age": dtype}))


def test_numbers_and_words_may_be_declared_levels():
    table = pd.DataFrame({"v": ["1", "2", "2", "2b"]})
    design = Design.from_formula("~ factor(v) + (1|v)", table)
    assert design.variables[0].levels == design.random_terms[0].levels == ("1", "2", "2b")


def test_decimal_commas_in_text_are_not_levels():
    with pytest.raises(InputError, match="'7,5'"):
        names("~ rin", rin=["8", "7,5", "9,1"])


def test_only_used_columns_need_values(samples):
    table = samples.assign(age=samples.age.mask(samples.index == "s3"))
    assert Design.from_formula("~ a", table).n_samples == 24
    with pytest.raises(InputError, match="'age' has no value for the samples 's3'"):
        Design.from_formula("~ scale(age)", table)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("~ Age", FormulaError, "no column 'Age'. Did you mean 'age'"),
        ("~ (1|donr)", FormulaError, "Did you mean 'donor'"),
        ("~ cell.type", FormulaError, "Did you mean `cell type`"),
        ("~ log(b)", FormulaError, "numbers are needed"),
        ("~ log(x)", InputError, "undefined for the samples 's0', 's4'"),
        ("~ scale(0 * x + 0.1)", FormulaError, "same in every sample"),
        ("~ poly(batch, 3)", FormulaError, "distinct values, 3"),
        ("~ relevel(a, 'Control')", FormulaError, "Did you mean 'control'"),
        ("~ factor(b, levels = c('x', 'y'))", FormulaError, "'z' is not in levels"),
        ("~ as.numeric(b)", FormulaError, "positions of the levels"),
        ("~ I(1)", FormulaError, "one value for each sample"),
        ("~ factor(age > 0)", DesignError, "'TRUE' in every sample"),
        ("~ poly(x, 1e9)", LimitError, "limit is 90"),
        ("~ ns(x, 1e9)", LimitError, "limit is 90"),
        ("~ bs(x, degree = 1e9)", LimitError, "limit is 90"),
        ("~ factor(batch, levels = 1:1e12)", LimitError, "sequence"),
        ("~ factor(x):factor(age):donor", LimitError, "2,000 columns"),
    ],
)
def test_errors_name_the_cause(samples, formula, error, message):
    with pytest.raises(error, match=message):
        Design.from_formula(formula, samples)


def test_from_matrix():
    matrix = np.array([[0.0, 1], [2, 1], [5, 1]])
    design = Design.from_matrix(matrix)
    matrix[0, 0] = np.nan
    assert design.matrix[0, 0] == 0
    assert (design.coefficient_names, design.column_terms.tolist()) == (("x1", "(Intercept)"), [0, -1])
    assert Design.from_matrix(pd.DataFrame({"u": [1, 2]}, index=["p", "q"])).sample_names == ("p", "q")
    with pytest.raises(InputError, match="finite"):
        Design.from_matrix(matrix)
    with pytest.raises(InputError, match="each of the 2 columns"):
        Design.from_matrix(design.matrix, ["u"])
