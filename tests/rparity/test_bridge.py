"""What crosses to R and back."""

import numpy as np
import pandas as pd
import pytest

from cytepool.formula import contrast_matrix, parse_formula, sorted_levels
from rparity import bridge
from rparity.catalogue import CASES

live = pytest.mark.live

AWKWARD = ["b", "A", "a", "B", "_x", "T2", "t10", "é", "10", "9", "a b", "a-b", 'x"); stop("', "`\\n", "NA"]


def through_r(value, function="base::identity"):
    return bridge.call(function, value).value


@live
@pytest.mark.parametrize(
    "array",
    [
        np.array([0.1, 5e-324, 1e308, -np.inf, np.nan]),
        np.arange(24).reshape(2, 3, 4),
        np.arange(6.0).reshape(2, 3).T,
        np.array([2**31, -(2**40)]),
        np.array([True, False]),
        np.array(AWKWARD, dtype=object),
        np.empty(0),
    ],
)
def test_arrays_return_unchanged(array):
    np.testing.assert_array_equal(through_r(array), array)


@live
def test_columns_keep_their_types_and_gaps():
    columns = {
        "text col": ["1", None, "2"],
        "flag": [True, None, False],
        "count": [1, 2, 3],
        "number": [1.5, np.nan, 2.0],
        "factor": pd.Categorical(["z", None, "a"], ["z", "unused", "a"]),
    }
    table = pd.DataFrame(columns, index=["r1", "r 2", "NA"])
    types = [through_r(table[name], "base::class")[0] for name in table]
    assert types == ["character", "logical", "integer", "numeric", "factor"]
    assert list(through_r(table, "base::rownames")) == list(table.index)
    assert list(through_r(table)) == list(table)
    assert list(through_r(table)["text col"]) == ["1", None, "2"]
    assert list(through_r(table["factor"], "base::levels")) == ["z", "unused", "a"]
    np.testing.assert_array_equal(through_r(table, "stats::complete.cases"), [True, False, True])


@live
def test_r_sorts_levels_itself_as_cytepool_does():
    order = list(through_r(AWKWARD, "base::sort"))
    assert order == list(sorted_levels(pd.Series(AWKWARD))) != sorted(AWKWARD)


@live
def test_text_is_never_code_and_only_a_parsed_formula_is_a_formula():
    assert through_r("~ stop('ran')", "base::class") == ["character"]
    assert through_r(parse_formula("~ a + (1|b)"), "base::class") == ["formula"]
    name = 'a"); stop("ran'
    assert list(through_r(parse_formula(f"~ `{name}` + log(b)"), "base::all.vars")) == [name, "b"]
    with pytest.raises(TypeError, match="cannot be given"):
        through_r(object())


@live
def test_errors_and_warnings_come_back_in_rs_words():
    with pytest.raises(bridge.RError, match=r"^out of cheese$"):
        bridge.call("base::stop", "out of cheese")
    assert bridge.call("base::warning", "low on cheese").warnings == ("low on cheese",)
    with pytest.raises(bridge.MissingPackage, match="noSuchPackage"):
        bridge.require("limma", "noSuchPackage")


@live
def test_installed_gives_the_versions():
    found = bridge.installed()
    assert set(found) == {"rpy2", "R", *bridge.PINNED}
    assert found["R"] == ".".join(through_r("R.version", "base::get")[part][0] for part in ("major", "minor"))


@live
def test_contrasts_are_those_of_make_contrasts():
    case = CASES["tutorial_group_means"]()
    expressions = [*case.options.contrasts.values(), "-visitv1 + 2*(visitv2 - rin/4)/3 + visitv3/2"]
    made = bridge.call("limma::makeContrasts", contrasts=expressions, levels=case.design.coefficient_names)
    np.testing.assert_allclose(contrast_matrix(case.design, expressions)[1], made.value.T, atol=1e-15)
