"""Small simulated studies, one for each shape of random effects."""

import numpy as np
import pandas as pd

from cytepool.formula import Design

FORMULAS = {
    "intercept": "~ group + age + (1|donor)",
    "crossed": "~ group + age + (1|batch) + (1|donor) + (1|sex)",
    "nested": "~ group + (1|batch/donor)",
    "slope": "~ group + time + (1 + time|donor)",
    "slope alone": "~ time + (0 + time|donor)",
    "uncorrelated": "~ time + (time||donor) + (1|batch)",
    "two slopes": "~ age + (1 + time + age|donor)",
    "two slope terms": "~ time + (1 + time|donor) + (1 + age|batch)",
}


def sample_table(rng, n_samples=40, n_donors=8):
    def labels(prefix, count):
        return [f"{prefix}{code}" for code in rng.permutation(np.arange(n_samples) % count)]

    return pd.DataFrame(
        {
            "donor": labels("d", n_donors),
            "batch": labels("b", 4),
            "sex": labels("s", 2),
            "group": labels("g", 3),
            "time": rng.uniform(0, 3, n_samples),
            "age": rng.normal(2, 1, n_samples),
        }
    )


def responses(rng, design, n_features, weight_spread=0.4):
    """Values and weights. A third of the true random effects are absent."""
    shape = (len(design.matrix), n_features)
    weights = np.exp(rng.normal(1, weight_spread, shape))
    values = 5 + rng.normal(size=shape) / np.sqrt(weights)
    for term in design.random_terms:
        for column in term.matrix.T:
            size = rng.exponential(0.7, n_features) * (rng.random(n_features) > 1 / 3)
            values += size * column[:, None] * rng.normal(size=(len(term.levels), n_features))[term.codes]
    return values, weights


def study(formula, seed=0, n_features=12, missing=0.0, **table):
    rng = np.random.default_rng(seed)
    samples = sample_table(rng, **table)
    design = Design.from_formula(FORMULAS.get(formula, formula), samples)
    values, weights = responses(rng, design, n_features)
    values[rng.random(values.shape) < missing] = np.nan
    return samples, design, values, weights
