import numpy as np
import pytest

from cytepool import stats

SIZES = np.repeat([1e6, 5e4], 6)


def _counts(rate, dispersion, n_genes=4_000):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(1 / dispersion, dispersion * rate * SIZES[:, None], (12, n_genes)))


def _difference(counts, **options):
    values = stats.log_cpm(counts, library_sizes=SIZES, **options)
    return (values[6:] - values[:6]).mean()


@pytest.mark.parametrize("dispersion", [0.01, 0.3])
@pytest.mark.parametrize("rate", [3e-6, 1e-5])
def test_an_unchanged_gene_does_not_rise_in_small_libraries(rate, dispersion):
    counts = _counts(rate, dispersion)
    assert _difference(counts) > 0.6
    assert abs(_difference(counts, correct_low_counts=True)) < 0.06


def test_only_low_counts_move():
    counts = np.hstack([_counts(1e-5, 0.1, 5), _counts(1e-2, 0.1, 5), np.zeros((12, 1))])
    plain, corrected = (
        stats.log_cpm(counts, library_sizes=SIZES, correct_low_counts=on) for on in (False, True)
    )
    assert (corrected != plain).any(axis=0).tolist() == [True] * 5 + [False] * 6


def test_a_gene_that_only_the_small_libraries_express_keeps_its_level():
    counts = np.where(SIZES < 1e5, 30, 0)[:, None]
    plain = stats.log_cpm(counts, library_sizes=SIZES)
    corrected = stats.log_cpm(counts, library_sizes=SIZES, correct_low_counts=True)
    np.testing.assert_allclose(corrected[6:], plain[6:], atol=0.03)


def test_libraries_within_twofold_are_left_alone():
    counts, sizes = _counts(1e-5, 0.1, 20), np.linspace(1e5, 2e5, 12)
    corrected = stats.log_cpm(counts, library_sizes=sizes, correct_low_counts=True)
    np.testing.assert_array_equal(corrected, stats.log_cpm(counts, library_sizes=sizes))


def test_a_library_of_almost_nothing_gets_finite_values():
    values = stats.log_cpm([[1, 0], [0, 1], [1e9, 3]], correct_low_counts=True)
    assert np.isfinite(values).all()


@pytest.mark.parametrize("voom", [stats.voom, stats.voom_with_quality_weights])
def test_voom_passes_the_correction_on(voom):
    counts, options = _counts(1e-5, 0.1, 60), {"library_sizes": SIZES, "correct_low_counts": True}
    result = voom(counts, np.ones((12, 1)), **options)
    np.testing.assert_array_equal(result.log_cpm, stats.log_cpm(counts, **options))
