"""Library sizes, factors and offsets that users give are used, and mean what they mean in edgeR."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytepool
from cytepool import InputError, files, limma_voom, stats, voom
from cytepool.compat import DGEList, edgeR, limma, model_matrix
from tests.analyses.studies import COEF, FIXED, MIXED, assert_same_tests, counts, samples, unsorted
from tests.study.cell_types.cubes import full_cube

RANDOM = np.random.default_rng(0)
SIZES = (counts().sum() * RANDOM.uniform(1, 2, 24)).rename("lib.size")
FACTORS = pd.Series(RANDOM.lognormal(0, 0.2, 24), SIZES.index, name="norm.factors")
LENGTHS = pd.DataFrame(RANDOM.lognormal(7, 0.3, counts().shape), *counts().axes)


def log_cpm(sizes):
    return np.log2((counts() + 0.5) / (sizes + 1) * 1e6)


@pytest.mark.parametrize("formula", [FIXED, MIXED])
def test_sizes_and_factors_are_used_in_any_form(formula):
    table = samples().assign(reads=SIZES, scale=FACTORS)
    targets = table.assign(**{"lib.size": counts().sum() * FACTORS, "norm.factors": FACTORS})
    forms = [
        ({"library_sizes": SIZES[::-1], "norm_factors": FACTORS.to_numpy()}, table, SIZES * FACTORS),
        ({"library_sizes": "reads", "norm_factors": "scale"}, table, SIZES * FACTORS),
        ({}, table.join([SIZES, FACTORS])[::-1], SIZES * FACTORS),
        ({"library_sizes": "reads"}, table.join(FACTORS), SIZES * FACTORS),
        ({"norm_factors": "scale"}, table, counts().sum() * FACTORS),
        ({}, targets, counts().sum() * FACTORS),
        ({"normalization": "none"}, table.join(SIZES), SIZES),
        ({"normalization": "none", "library_sizes": counts().sum()}, table, counts().sum()),
        ({"offsets": np.log(SIZES)}, table, SIZES),
    ]
    for options, sheet, sizes in forms:
        found = voom(counts(), formula, samples=sheet, min_count=200, like_r=True, **options).log_cpm
        assert len(found) < len(counts())
        assert_allclose(found, log_cpm(sizes).loc[found.index], atol=1e-9)


def test_the_columns_of_a_new_dgelist_change_nothing():
    table = samples().assign(**{"lib.size": counts().sum(), "norm.factors": 1})
    first, second = (limma_voom(counts(), FIXED, samples=each, min_count=200) for each in (table, samples()))
    assert_same_tests(first, second)


@pytest.mark.parametrize("formula", [FIXED, MIXED])
def test_offsets_are_a_library_size_for_each_count(formula):
    sizes = LENGTHS / 1000 * SIZES
    table = samples().assign(sex=samples()["sex"].mask(np.arange(24) == 2))
    weighted = voom(
        counts(), formula, samples=table, offsets=np.log(sizes)[::-1].T, min_count=200, like_r=True
    )
    values, trend = weighted.log_cpm, weighted.weighting.result.trend
    assert_allclose(values, log_cpm(sizes).loc[values.index, values.columns], atol=1e-9)
    assert_allclose(
        trend.mean_log_count, np.log2(counts() + 0.5).loc[values.index, values.columns].mean(axis=1)
    )
    assert "an offset for its feature" in weighted.methods()


def test_weights_are_read_at_the_fitted_counts():
    sizes, design = (LENGTHS / 1000 * SIZES).to_numpy().T, np.ones((24, 1))
    result = stats.voom(counts().to_numpy().T, design, offsets=np.log(sizes))
    fitted = result.log_cpm.mean(axis=0) + np.log2((sizes + 1) / 1e6)
    assert_allclose(result.weights, np.interp(fitted, result.trend.curve_x, result.trend.curve_y) ** -4)


def test_lengths_are_corrected_as_tximport_advises():
    relative = LENGTHS.div(np.exp(np.log(LENGTHS).mean(axis=1)), axis=0)
    corrected = counts() / relative
    offsets = np.log(relative * corrected.sum() * stats.normalization_factors(corrected.to_numpy().T))
    options = {"samples": samples(), "filter_features": False, "like_r": True}
    assert_same_tests(
        limma_voom(counts(), FIXED, lengths=LENGTHS, **options),
        limma_voom(counts(), FIXED, offsets=offsets, **options),
    )


def test_a_switch_of_isoforms_is_no_change_of_expression():
    """A fifth of the genes double their length in one group, and another tenth their expression."""
    random, is_treated = np.random.default_rng(1), (samples()["group"] == "treated").to_numpy()
    gene = np.arange(1000)[:, None]
    lengths = pd.DataFrame(np.where((gene < 200) & is_treated, 2e3, 1e3), columns=samples().index)
    rates = random.lognormal(5, 1, (1000, 1)) * np.where((gene >= 900) & is_treated, 2, 1) * lengths / 1e3
    table = pd.DataFrame(random.poisson(rates * random.gamma(20, 1 / 20, rates.shape)), *lengths.axes)
    plain, corrected = (
        unsorted(limma_voom(table, "~ group", samples=samples(), lengths=each))["adj.P.Val"] < 0.05
        for each in (None, lengths)
    )
    assert plain[:200].mean() > 0.9
    assert corrected[:200].mean() < 0.03
    assert corrected[900:].mean() > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"library_sizes": "reads"}, "reads"),
        ({"library_sizes": SIZES[1:]}, "library_sizes have no value for"),
        ({"library_sizes": SIZES / 1e6}, "far fewer reads"),
        ({"norm_factors": FACTORS - 1}, "norm_factors must be finite and positive"),
        ({"norm_factors": LENGTHS}, "one value for each sample"),
        ({"norm_factors": counts().sum() / counts().sum().mean() * FACTORS**0.2}, "DESeq2's size factors"),
        ({"norm_factors": FACTORS, "normalization": "RLE"}, "Give only one"),
        ({"offsets": np.log(LENGTHS) - 7}, "as lengths="),
        ({"offsets": LENGTHS}, "as lengths="),
        ({"offsets": np.log(SIZES), "lengths": LENGTHS}, "leave out 'lengths'"),
        ({"lengths": LENGTHS * 0}, "lengths must be finite and positive"),
        ({"lengths": LENGTHS[1:]}, "lengths have no row"),
    ],
)
def test_numbers_that_would_mislead_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        voom(counts(), FIXED, samples=samples(), **options)


def test_a_cube_takes_columns_of_its_profiles():
    cube = full_cube()
    result = cytepool.dreamlet(cube.select(cube.profiles["n_cells"] > 0), "~ group", norm_factors="pct_mito")
    assert_allclose(result["type2"].part.data.norm_factors, result["type2"].samples["pct_mito"])
    with pytest.raises(InputError, match="library for each sample and cell type"):
        cytepool.dream_voom(cube, "~ group", library_sizes=cube.n_cells.sum(axis=1))


def test_the_offsets_of_a_saved_dgelist_are_read():
    data = files.read_data(Path(__file__).parents[1] / "files" / "rds" / "offsets.rds")
    assert_allclose(data.lengths, data.values)  # Its offset.prior is the logarithm of its counts.


def test_a_ported_script_goes_on_from_its_objects():
    y = edgeR.calcNormFactors(DGEList(counts(), samples=samples(), genes=counts().index.str.upper()))
    design = model_matrix(FIXED, samples())
    v = limma.voom(y, design)
    ported = limma.topTable(limma.eBayes(limma.lmFit(v, design)), COEF, number=np.inf, sort_by="none")
    for result in (
        limma_voom(y, FIXED, like_r=True, filter_features=False),
        cytepool.limma(v, FIXED, like_r=True),
    ):
        assert_allclose(unsorted(result)["t"], ported["t"], rtol=1e-9)
        assert list(unsorted(result)["genes"]) == list(counts().index.str.upper())
    y.offset = np.log(LENGTHS / 1000 * SIZES)
    assert_same_tests(
        limma_voom(y.copy(genes=None), FIXED),
        limma_voom(counts(), FIXED, samples=samples(), offsets=y.offset),
    )
