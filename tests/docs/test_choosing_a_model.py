"""Each formula that the page recommends can be fitted, and has the test that stands beside it."""

import html
import itertools
import re

import pandas as pd
import pytest

from cytepool import dream_voom, simulate
from tests.docs.pages import read

ROWS = re.findall(r"\| (?:`|<code>)(~.*?)(?:`|</code>) \| `(result.*)` \|", read("docs/choosing-a-model.md"))


@pytest.fixture(scope="module")
def study():
    cells = itertools.product(range(8), ["control", "treated"], [0, 7, 28], ["blood", "skin"])
    samples = pd.DataFrame(cells, columns=["donor", "treatment", "day", "tissue"]).rename(index="s{}".format)
    donor = samples["donor"]
    samples = samples.assign(
        group=(donor % 2).map({0: "healthy", 1: "sick"}),
        sex=(donor // 4).map({0: "F", 1: "M"}),
        age=20 + donor**2,
        time="day" + samples["day"].astype(str),
        batch=[f"batch{index % 7}" for index in range(len(samples))],
    )
    return simulate.simulate_counts(samples, "~ group + (1|donor)", n_features=30)[0], samples


def test_no_row_is_missed():
    assert len(ROWS) == read("docs/choosing-a-model.md").count("| `result.") > 0


@pytest.mark.parametrize(("formula", "test"), ROWS)
def test_a_recommended_formula_gives_its_test(study, formula, test):
    result = dream_voom(study[0], html.unescape(formula), samples=study[1])
    assert eval(test, {"result": result})["P.Value"].between(0, 1).all()
