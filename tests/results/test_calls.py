import pandas as pd
import pytest

from cytepool import InputError, dream_voom
from tests.analyses.studies import COEF, MIXED, counts, samples
from tests.study.cell_types.cubes import cube_where


@pytest.fixture(scope="module")
def result():
    return dream_voom(counts(), MIXED, samples=samples())


def test_all_tables_are_each_tests_table_in_turn(result):
    table = result.all_tables(confint=True)
    assert list(dict.fromkeys(table["coef"])) == [COEF, "sexmale"]
    for name, rows in table.groupby("coef"):
        pd.testing.assert_frame_equal(rows.drop(columns="coef"), result.top_table(name, confint=True))


@pytest.mark.parametrize("options", [{}, {"treat_lfc": 0.5}, {"adjust": "holm", "p_value": 0.2}])
def test_the_calls_and_their_numbers_are_those_of_the_table(result, options):
    table = result.top_table(COEF, sort_by="none", **{"p_value": 0.05} | options)
    called = result.decide_tests(**options)[COEF]
    assert list(called.index[called != 0]) == list(table.index)
    up = (table["logFC"] > 0).sum()
    assert 0 < up < len(table)
    assert list(result.summary_table(**options).loc[COEF]) == [len(table) - up, 120 - len(table), up, 0]


def test_a_threshold_calls_fewer_and_needs_t_tests(result):
    assert result.summary_table(treat_lfc=1).loc[COEF, "NotSig"] > result.summary_table().loc[COEF, "NotSig"]
    with pytest.raises(InputError, match="no treat_lfc"):
        result.decide_tests(method="nestedf", treat_lfc=1)


def test_a_cube_has_a_row_for_each_test_in_each_cell_type():
    result = dream_voom(cube_where("sex == 'M'"), "~ group + sex")
    table = result.summary_table().set_index("cell_type", append=True)
    assert len(table) == 6
    assert table.loc["sexM", "type2"].to_dict() == {
        "Down": 0,
        "NotSig": 0,
        "Up": 0,
        "NotTested": len(result["type2"].part.data.features),
    }
    found = result.top_table(COEF, p_value=0.05).query("logFC > 0")["cell_type"].value_counts()
    assert found.sum() > 0
    assert table.loc[COEF, "Up"].loc[found.index].to_dict() == found.to_dict()
    assert set(result["type2"].all_tables()["coef"]) == {COEF}
