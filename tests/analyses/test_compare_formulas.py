import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal

from cytepool import compare_formulas
from tests.study.cell_types.cubes import full_cube

RNG = np.random.default_rng(0)
SAMPLES = pd.DataFrame({"donor": np.arange(90) // 3, "dose": RNG.normal(size=90)}).rename("s{}".format)
VALUES = pd.DataFrame(RNG.normal(size=(300, 90)), columns=SAMPLES.index)
VALUES.iloc[100:200] += RNG.normal(0, 1.5, (100, 30))[:, SAMPLES["donor"]]
VALUES.iloc[200:] += SAMPLES["dose"]


@pytest.mark.parametrize(
    ("alternative", "real"), [("~ (1|donor)", slice(100, 200)), ("~ dose", slice(200, 300))]
)
def test_the_formula_that_made_the_data_is_preferred(alternative, real):
    preferred = compare_formulas(VALUES, "~ 1", alternative, samples=SAMPLES).table()["preferred"]
    assert (preferred[real] == "alternative").mean() > 0.95
    assert (preferred[:100] == "formula").mean() > 0.9


def test_both_scores_are_those_of_the_normal_density_on_the_same_samples():
    weights = pd.DataFrame(RNG.uniform(2, 9, (1, 90)), [150], SAMPLES.index)
    values, samples = (
        VALUES.loc[[150]].copy(),
        SAMPLES.assign(dose=SAMPLES["dose"].mask(SAMPLES.index == "s0")),
    )
    values["s1"] = np.nan
    result = compare_formulas(values, "~ dose", "~ (1|donor)", samples=samples, weights=weights)
    y, w, (donor, dose) = (
        values.iloc[0, 2:].to_numpy(),
        weights.iloc[0, 2:].to_numpy(),
        SAMPLES[2:].T.to_numpy(),
    )

    def deviance(ratio, x):
        shape = np.diag(1 / w) + ratio * (donor[:, None] == donor)
        inverse = np.linalg.inv(shape)
        residuals = y - x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse @ y)
        return -2 * multivariate_normal(cov=shape * (residuals @ inverse @ residuals) / 88).logpdf(residuals)

    linear = deviance(0, np.column_stack([np.ones(88), dose]))
    mixed = minimize_scalar(deviance, bounds=(0, 50), args=(np.ones((88, 1)),), options={"xatol": 1e-9}).fun
    row = result.table().iloc[0]
    assert [row["BIC"], row["BIC.alternative"]] == pytest.approx(np.array([linear, mixed]) + 3 * np.log(88))
    assert list(result.dropped["name"]) == ["s0", "s1"]  # One lacks its dose, and one every value.


def test_a_feature_without_a_fit_prefers_neither_and_a_cube_has_cell_types():
    table = compare_formulas(VALUES.mul(VALUES.index > 0, axis=0), "~ 1", "~ dose", samples=SAMPLES).table()
    assert list(table["preferred"][[0, 200]]) == ["not fitted", "alternative"]
    result = compare_formulas(full_cube(), "~ group", "~ group + (1|donor)")
    assert tuple(result.table()["cell_type"].unique()) == full_cube().cell_types
