import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats.contingency import association

from cytepool.errors import InputError
from cytepool.stats import canonical_correlations
from tests.stats.mixed_models.studies import sample_table


@pytest.fixture
def samples():
    return sample_table(np.random.default_rng(0))


@pytest.mark.parametrize("formula", ["~ age + time + group + donor", "~ age + (time|group) + (1|donor)"])
def test_gives_pearsons_r_the_correlation_ratio_and_cramers_v(samples, formula):
    names, found = canonical_correlations(formula, samples)
    assert names == ("age", "time", "group", "donor")
    assert_allclose(found[0, 1], abs(samples.age.corr(samples.time)))
    assert_allclose(found[0, 3], samples.age.corr(samples.groupby("donor").age.transform("mean")))
    assert_allclose(found[2, 3], association(pd.crosstab(samples.group, samples.donor)))
    assert_allclose(found, found.T)


def test_balanced_factors_give_zero_and_nested_ones_one():
    samples = pd.DataFrame({"donor": list("aabbccdd"), "sex": list("ffffmmmm"), "time": list("xyxyxyxy")})
    found = canonical_correlations("~ sex + time + (1|donor)", samples)[1]
    assert_allclose(found, [[1, 0, 1], [0, 1, 0], [1, 0, 1]], atol=1e-14)


def test_each_pair_uses_the_samples_that_have_both(samples):
    samples.loc[:5, "age"] = np.nan
    found = canonical_correlations("~ age + time + group", samples)[1]
    assert_allclose(found[0, 1], abs(samples.age.corr(samples.time)))
    assert_allclose(found[1, 2], canonical_correlations("~ time + group", samples)[1][0, 1])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ age", "two terms"),
        ("~ age + one", "'one' is constant"),
        ("~ age + (1|one)", "one"),
        ("~ age + Sex", "sex"),
    ],
)
def test_refusals(samples, formula, message):
    with pytest.raises(InputError, match=message):
        canonical_correlations(formula, samples.assign(one=0.1))
