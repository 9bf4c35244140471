"""Model matrices, and correlations between covariates."""

import numpy as np
import pandas as pd

from rparity.analyses.designs.cases import CanonicalCorrelations, ModelMatrix
from rparity.analyses.study import simulation
from rparity.engine import Case, Shelf

CASES = Shelf()

_FORMULAS = {
    "interactions": "~ (group + visit + rin)^2 - visit:rin",
    "no_intercept": "~ visit:group + batch + treated - 1",
    "nesting": "~ group/visit + rin %in% sex",
    "transforms": "~ scale(log(age)) + log2(rin) + log10(age) + sqrt(rin) + I(rin^2 / age) + factor(time)",
    "bases": "~ poly(rin, 3) + ns(age, df = 3):group + bs(scale(rin), df = 4)",
    "levels": '~ strain + dose + treated + relevel(as.factor(site), ref = "site3") + arm '
    "+ `cell count`:rna.conc",
    "random_terms": "~ group + (1|site/donor) + (0 + rin|batch) + (time||donor) "
    "+ (treated|sex) + (1|group:batch)",
}


def awkward_table() -> pd.DataFrame:
    """A sample table with every type of column, and levels whose order depends on the collation."""
    samples = simulation.repeated_measures(12, 3, seed=1)
    position = np.arange(len(samples))
    strains = np.array(["wild type", "Wild-type", "_null", "CD4+/CD8-", "cd10", "Émigré", "9", "10", "a.b"])
    doses = np.array(["low", "mid", "high"])[position // 2 % 3]
    return samples.assign(
        strain=strains[position % 9],
        dose=pd.Categorical(doses, ["low", "mid", "high"], ordered=True),
        arm=pd.Categorical(np.where(position % 5 < 2, "a", "z"), ["z", "unused", "a"]),
        treated=position % 4 < 2,
        **{"cell count": 100 + position**2, "rna.conc": (position % 7 + 1) / 4},
    )


def _model_matrix(name: str, formula: str) -> Case:
    return ModelMatrix.of(name, pd.DataFrame(), awkward_table(), formula)


for _name, _formula in _FORMULAS.items():
    CASES.add(f"design_{_name}", _model_matrix, _formula)


@CASES
def canonical_correlations(name: str) -> Case:
    formula = "~ donor + group + age + batch + rin + visit + treated"
    return CanonicalCorrelations.of(name, pd.DataFrame(), awkward_table(), formula)
