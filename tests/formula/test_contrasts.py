import numpy as np
import pandas as pd
import pytest

from cytepool.errors import ContrastWarning, FormulaError, InputError
from cytepool.formula import Design, contrast_matrix


@pytest.fixture
def means(samples):
    return Design.from_formula("~ 0 + b", samples)


def weights_of(samples, formula, text):
    design = Design.from_formula(formula, samples.assign(g=samples["cell type"]))
    _, (row,) = contrast_matrix(design, text)
    return {name: weight for name, weight in zip(design.coefficient_names, row, strict=True) if weight}


@pytest.mark.parametrize(
    ("formula", "text", "expected"),
    [
        ("~ 0 + b", "(by+bz)/2-bx", {"bx": -1, "by": 0.5, "bz": 0.5}),
        ("~ 0 + b", "-(1/4 + 1/4) * (bx - by * 1e0)", {"bx": -0.5, "by": 0.5}),
        ("~ b", "(Intercept)", {"(Intercept)": 1}),
        ("~ b", "by - (Intercept)", {"by": 1, "(Intercept)": -1}),
        ("~ a * b", "aTreated:by - `aTreated:bz`", {"aTreated:by": 1, "aTreated:bz": -1}),
        ("~ poly(x, 2) + scale(age)", "poly(x, 2)1 - scale(age)", {"poly(x, 2)1": 1, "scale(age)": -1}),
        ("~ scale(age)", "scale( age )", {"scale(age)": 1}),
        ("~ 0 + g", "gNK-T cell - gCD8", {"gNK-T cell": 1, "gCD8": -1}),
        ("~ 0 + g", "gCD8 - gCD4+", {"gCD8": 1, "gCD4+": -1}),
        ("~ 0 + g", "`gCD4+` - gCD4", {"gCD4+": 1, "gCD4": -1}),
        ("~ `cell type`", "`cell type`CD8", {"`cell type`CD8": 1}),
        ("~ `cell type`", "`cell typeCD4+` - `cell type`CD8", {"`cell type`CD4+": 1, "`cell type`CD8": -1}),
    ],
)
def test_expressions(samples, formula, text, expected):
    assert weights_of(samples, formula, text) == expected


@pytest.mark.parametrize(
    ("formula", "text", "message"),
    [
        ("~ 0 + g", "gCD4+ - gCD8", "two ways"),
        ("~ 0 + b + a", "aTreated - acontrol", "'control' is the reference level of a.*~ 0 \\+ a"),
        ("~ a", "atreated", "Did you mean 'aTreated'"),
        ("~ a", "Treated", "as in 'aTreated'"),
        ("~ b", "b", "is a factor"),
        ("~ batch", "batch10", "batch is numeric"),
        ("~ a * b", "by:aTreated", "order of the formula: 'aTreated:by'"),
        ("~ a + (1|donor)", "donor", "random effect"),
        ("~ 0 + b", "bx - 1", "not linear"),
        ("~ 0 + b", "bx * by", "not linear"),
        ("~ 0 + b", "1 / bx", "not linear"),
        ("~ 0 + b", "bx / 0", "finite"),
        ("~ 0 + b", "bx - bx", "not all zero"),
        ("~ 0 + b", "2", "must name a coefficient"),
    ],
)
def test_errors_say_why(samples, formula, text, message):
    with pytest.raises(FormulaError, match=message):
        weights_of(samples, formula, text)


@pytest.mark.parametrize(
    ("contrasts", "name"),
    [
        ("by-bx", "by - bx"),
        (["by-bx"], "by - bx"),
        ({"d": "by - bx"}, "d"),
        ({"d": [-1, 1, 0]}, "d"),
        ({"d": {"by": 1, "bx": -1}}, "d"),
        ([-1, 1, 0], "L1"),
        (np.array([[-1, 1, 0]]), "L1"),
        (pd.Series({"by": 1, "bx": -1}, name="d"), "d"),
        (pd.DataFrame({"d": [0, 1, -1]}, index=["bz", "by", "bx"]), "d"),
        (pd.DataFrame({"by": [1], "bx": [-1]}, index=["d"]), "d"),
    ],
)
def test_every_form_gives_the_same_weights(means, contrasts, name):
    names, matrix = contrast_matrix(means, contrasts)
    assert (names, matrix.tolist()) == ((name,), [[-1, 1, 0]])


def test_none_is_every_coefficient(means):
    names, matrix = contrast_matrix(means, None)
    assert (names, matrix.tolist()) == (("bx", "by", "bz"), np.eye(3).tolist())


@pytest.mark.parametrize(
    ("contrasts", "error", "message"),
    [
        ({"bx": "by - bx"}, FormulaError, "name of a coefficient"),
        (["bx", "bx"], FormulaError, "twice"),
        ([], InputError, "empty"),
        (np.ones((3, 2)), InputError, "each of the 3 coefficients"),
        ([np.nan, 1, 0], InputError, "finite"),
        (1, TypeError, "got int"),
        ([None], TypeError, "vector of numbers"),
    ],
)
def test_bad_forms(means, contrasts, error, message):
    with pytest.raises(error, match=message):
        contrast_matrix(means, contrasts)


def test_weights_that_do_not_sum_to_zero_warn(means):
    with pytest.warns(ContrastWarning, match="sum to 1"):
        contrast_matrix(means, "by + bz - bx")


@pytest.mark.filterwarnings("error")
def test_an_average_of_differences_is_no_slip():
    samples = pd.DataFrame({"time": ["T1", "T2", "T3"] * 2})
    design = Design.from_formula("~ time", samples)
    assert contrast_matrix(design, "(timeT2 + timeT3) / 2")[1].tolist() == [[0, 0.5, 0.5]]
    with pytest.warns(ContrastWarning, match="sum to 1.5"):
        contrast_matrix(design, "timeT2 + timeT3 / 2")
    with pytest.warns(ContrastWarning, match="sum to 1"):
        contrast_matrix(Design.from_formula("~ 0 + time", samples), "(timeT2 + timeT3) / 2")
