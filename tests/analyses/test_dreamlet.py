from dataclasses import replace

import numpy as np
import pytest

from cytepool import InputError, dreamlet, stats
from tests.study.cell_types.cubes import MIXED, assert_same_tests, dropped, full_cube


def thinned(n_donors):
    """Counts low enough for the filter to matter."""
    cube = full_cube(n_donors)
    return replace(cube, counts=np.random.default_rng(0).binomial(cube.counts, 0.25))


def test_samples_with_too_few_cells_are_dropped():
    cube = full_cube()
    profiles = cube.profiles.copy()
    profiles.loc[["donor1_control_type2", "donor2_control_type2"], "n_cells"] = [4, 5]
    result = dreamlet(replace(cube, profiles=profiles), MIXED)
    assert dropped(result, "sample") == {("type2", "donor1_control"): "fewer than 5 cells"}


def test_without_numbers_of_cells_the_threshold_must_be_waived():
    cube = replace(full_cube(), profiles=full_cube().profiles.drop(columns="n_cells"))
    with pytest.raises(InputError, match="min_cells=0"):
        dreamlet(cube, "~ group")
    assert len(dreamlet(cube, "~ group", min_cells=0).cell_types) == 3


@pytest.mark.parametrize(("n_donors", "needed", "method"), [(4, 8, "TMM"), (12, 10 + 0.4 * 14, "RLE")])
def test_libraries_are_normalised_before_a_filter_that_ignores_the_design(n_donors, needed, method):
    cube = thinned(n_donors)
    counts = cube.counts[cube.rows("type1")]
    sizes = counts.sum(axis=1) * stats.normalization_factors(counts, method)
    passing = (counts / sizes[:, None] >= 5 / np.median(sizes)).sum(axis=0) >= needed
    data = dreamlet(cube, "~ group", normalization=method, like_r=True)["type1"].part.data
    assert 0.2 < passing.mean() < 0.8
    assert list(data.features) == list(cube.features.index[passing])
    np.testing.assert_allclose(data.values, np.log2((counts[:, passing] + 0.5) / (sizes[:, None] + 1) * 1e6))


def test_cell_numbers_weight_the_fit_only_on_request():
    cube = full_cube()
    even = replace(cube, profiles=cube.profiles.assign(n_cells=50))
    default, unweighted = (dreamlet(each, MIXED)["type1"] for each in (cube, even))
    assert_same_tests(default.top_table(), unweighted.top_table())
    ratio = dreamlet(cube, MIXED, weights="n_cells")["type1"].part.data.weights / default.part.data.weights
    assert np.corrcoef(ratio.mean(axis=1), cube.n_cells["type1"])[0, 1] > 0.99


def test_a_fit_with_less_than_one_residual_df_is_not_tested():
    cube = full_cube(3).select(cell_types="type1")
    cube = replace(cube, profiles=cube.profiles.assign(batch=list("abbcca")))
    result = dreamlet(cube, "~ group + (1|donor) + (1|batch)")
    low, table = result.part.fit.residual_df < 1, result.top_table(sort_by="none")
    assert low.any()
    assert table["P.Value"][low].isna().all()
    assert table["P.Value"][result.part.fit.residual_df >= 1].notna().all()
    assert table["status"][low].str.contains("df").all()


def test_bad_options_are_refused():
    with pytest.raises(TypeError, match="takes a Cube"):
        dreamlet(full_cube().stack(), MIXED)
    with pytest.raises(InputError, match="min_prop"):
        dreamlet(full_cube(), MIXED, min_prop=40)
    with pytest.raises(InputError, match="min_cells"):
        dreamlet(full_cube(), MIXED, min_cells=-1)
