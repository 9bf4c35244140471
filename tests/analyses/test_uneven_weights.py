from functools import partial

import numpy as np

import cytepool
from cytepool.simulate import simulate_study


def test_a_standard_error_that_kenward_roger_halves_is_marked():
    study = simulate_study("paired", n_features=600)
    values = np.log2(study.counts + 0.5)
    weights = np.random.default_rng(0).lognormal(0, 1.3, values.shape)
    run = partial(cytepool.dream, values, study.formula, samples=study.samples, weights=weights)
    results = {
        ddf: run(ddf=ddf, test_unreliable=True)
        for ddf in ("adaptive", "satterthwaite", "kenward-roger-weighted")
    }
    default, plain, weighted = (
        result.top_table(study.coef, moderated=False, sort_by="none") for result in results.values()
    )
    halved = default["SE"] < plain["SE"] / 2
    assert halved.any()
    assert default["status"].str.contains("unreliable").equals(halved)
    assert "kenward-roger-weighted" in results["adaptive"].summary()
    assert (weighted["SE"] >= plain["SE"] * (1 - 1e-12)).all()
    withheld = run(ddf="adaptive").top_table(study.coef, sort_by="none")
    assert withheld["P.Value"].isna().equals(halved)
    assert withheld["status"].str.startswith("unreliable").equals(halved)
    assert "Hint" not in results["kenward-roger-weighted"].summary()
