"""Small studies in which the first features of a set share noise."""

import numpy as np
import pandas as pd

from cytepool import stats

SETS = [range(30), range(20, 60), range(100, 104), [7]]


def samples(donors=8, visits=3):
    donor = np.repeat(np.arange(donors), visits)
    time = np.tile(np.arange(visits, dtype=float), donors)
    return pd.DataFrame({"donor": [f"d{d}" for d in donor], "arm": donor % 2, "time": time})


def values(table, seed=0, n_features=200, *, by_donor=0.0, by_sample=0.0):
    """Donors and samples vary alike. `by_donor` and `by_sample` scale what the first 30 features share."""
    random, donor = np.random.default_rng(seed), pd.factorize(table["donor"])[0]
    of_donors = random.normal(size=(donor.max() + 1, n_features))
    of_samples = random.normal(size=(len(table), n_features))
    of_donors[:, :30] += by_donor * random.normal(size=(len(of_donors), 1))
    of_samples[:, :30] += by_sample * random.normal(size=(len(table), 1))
    return (of_donors[donor] + of_samples) * np.sqrt(8 / random.chisquare(8, n_features))


def contrast_tests(y, formula, table, contrast, weights=None, **options):
    """The tests of a contrast, and their moderated form."""
    design = stats.Design.from_formula(formula, table)
    if design.random_terms:
        fit = stats.fit_mixed_model(y, design, weights, n_threads=1)
        tests = stats.fixed_effect_tests(fit, contrast, "satterthwaite", n_threads=1)
    else:
        tests = stats.linear_tests(stats.fit_linear_model(y, design, weights, **options), contrast)
    return tests, stats.moderated_t_tests(tests, stats.contrast_prior(tests.fit))
