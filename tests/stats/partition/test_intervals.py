import numpy as np
import pandas as pd
import pytest

from cytepool import stats
from cytepool.errors import DesignError

DONORS = np.arange(60) // 6
DESIGN = stats.Design.from_formula("~ (1|donor)", pd.DataFrame({"donor": DONORS.astype(str)}))


def study(weights, n_genes=300):
    """Values whose donors' effects have variance exactly 2, beside 1 for an error of average weight."""
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(10, n_genes))
    effects = (effects - effects.mean(axis=0)) / effects.std(axis=0) * np.sqrt(2)
    return effects[DONORS] + rng.normal(size=(60, n_genes)) * np.sqrt(weights.mean() / weights)[:, None]


@pytest.mark.parametrize("spread", [0, 1])
def test_intervals_cover_the_fraction_among_these_donors(spread):
    weights = np.random.default_rng(1).lognormal(sigma=spread, size=60)
    result = stats.variance_fraction_intervals(study(weights), DESIGN, weights, n_draws=200)
    assert ((result.lower[:, 0] < 2 / 3) & (result.upper[:, 0] > 2 / 3)).mean() > 0.9
    assert np.median(result.upper - result.lower) < 0.4


def test_an_interval_depends_on_its_own_gene_alone():
    values = study(np.ones(60), 3)
    values[:, 0], values[7, 2] = 1, np.nan
    whole, alone = (stats.variance_fraction_intervals(v, DESIGN, n_draws=50) for v in (values, values[:, 2:]))
    assert np.isnan(whole.lower[0]).all()
    assert np.isfinite(alone.upper).all()
    np.testing.assert_allclose(whole.upper[2:], alone.upper, rtol=1e-6)


def test_a_model_without_random_terms_is_refused():
    design = stats.Design.from_formula("~ donor", DESIGN.samples)
    with pytest.raises(DesignError, match="random term"):
        stats.variance_fraction_intervals(study(np.ones(60), 2), design)
