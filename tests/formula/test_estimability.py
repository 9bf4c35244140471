import tracemalloc

import numpy as np
import pandas as pd
import pytest

from cytepool.errors import DesignError
from cytepool.formula import Design, require_estimable


def check(formula, table):
    design = Design.from_formula(formula, table)
    require_estimable(design)
    return design


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ a + x + copy", "'copyTreated' is confounded with 'aTreated':"),
        ("~ x + age + I(x - age)", "confounded with 'x', 'age':"),
        ("~ b:half", "'bx:halfFALSE' .* zero in every sample"),
        ("~ I(0 * x + 3)", "same in every sample"),
        ("~ a * donor", "24 samples for 24 coefficients"),
        ("~ 0 + (1|donor)", "no fixed effect"),
        ("~ (1|age)", r"\(1 \| age\) has a level for each of the 24 samples"),
        ("~ (1|site)", "'site' is 'Oslo' in every sample"),
        ("~ (x|donor)", "24 random effects"),
        ("~ b + (1|b)", "'b' is both fixed and random"),
        ("~ donor + (1|b)", "'b' is both fixed and random"),
        ("~ b:x + (x|b)", "already fit 'x'"),
        ("~ (1|a) + (1|copy)", "duplicates"),
        ("~ (1|b/donor) + (1|donor)", "duplicates"),
        ("~ (1|b) + (x|b)", "duplicates"),
        ("~ (I(0 * x + 3)|b)", "constant or confounded"),
    ],
)
def test_faults_are_named(samples, formula, message):
    with pytest.raises(DesignError, match=message):
        check(formula, samples.assign(copy=samples.a, site="Oslo", half=samples.b == "x"))


@pytest.mark.parametrize("formula", ["~ b + (1|donor)", "~ b + x + (0 + x|b)", "~ x + (x||b) + (1|b:a)"])
def test_sound_designs_pass(samples, formula):
    assert check(formula, samples).random_terms


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e9, 1e200])
def test_units_make_no_difference(samples, unit):
    table = samples.assign(x=samples.x * unit, twin=samples.x + 1)
    check("~ a + x + age + (x|b)", table)
    with pytest.raises(DesignError, match=r"'twin' is confounded with '\(Intercept\)', 'x':"):
        check("~ a + x + twin", table)


def test_coefficients_need_distinct_names(samples):
    with pytest.raises(DesignError, match="both named 'by'"):
        check("~ b + by", samples.assign(by=samples.x))


def test_memory_is_linear_in_the_samples():
    index = np.arange(5000)
    table = pd.DataFrame({"donor": (index // 2).astype(str), "batch": index % 41, "x": np.sin(index)})
    tracemalloc.start()
    try:
        check("~ x + (1|donor) + (1|batch)", table)
        assert tracemalloc.get_traced_memory()[1] < 10e6  # Samples by donors would be 100 MB.
    finally:
        tracemalloc.stop()
