import numpy as np
import pandas as pd
import pytest

from cytepool import InputError, dream_voom, stats
from cytepool.formula import require_estimable
from cytepool.simulate import STUDIES, simulate_study


@pytest.mark.parametrize(
    ("name", "n_samples"), list(zip(STUDIES, [12, 24, 120, 200, 300, 1000, 600, 3000, 1000], strict=True))
)
def test_each_study_is_estimable_and_passes_the_filter(name, n_samples):
    study = simulate_study(name, n_features=200)
    design = stats.Design.from_formula(study.formula, study.samples)
    require_estimable(design)
    assert study.counts.shape == (200, n_samples)
    assert stats.filter_by_expression(study.counts.T, design).mean() > 0.97


def test_the_seed_decides_the_counts():
    first, again, other = (simulate_study("paired", n_features=50, seed=seed).counts for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def test_the_true_effects_are_recovered():
    study = simulate_study("small", n_features=2000)
    table = dream_voom(study.counts, study.formula, samples=study.samples).top_table(study.coef, confint=True)
    truth = study.effects.loc[table.index, study.coef]
    assert np.corrcoef(truth, table["logFC"])[0, 1] > 0.85
    assert 0.93 < truth.between(table["CI.L"], table["CI.R"]).mean() < 0.97


def test_an_unknown_study_is_refused():
    with pytest.raises(InputError, match="paired, small"):
        simulate_study("huge")
