import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from cytepool import InputError, lmer, plots
from cytepool.simulate import simulate_measurements

DATA = simulate_measurements().assign(w=1 + np.arange(36) % 3)


@pytest.fixture(scope="module")
def model():
    return lmer("log(il6) ~ group * time + I(age > 45) + (1|donor)", DATA, weights="w")


def new_axes():
    return Figure().add_subplot()


def test_residuals_are_scaled_by_their_weights(model):
    scaled = model.residuals * np.sqrt(DATA["w"]) / model.sigma
    assert_allclose(plots.residuals(model, ax=new_axes()).lines[0].get_data(), [model.fitted_values, scaled])
    x, y = plots.residual_quantiles(model, ax=new_axes()).lines[0].get_data()
    assert_allclose(y, np.sort(scaled))
    assert x[0] == pytest.approx(-2.200411)  # R's qnorm(ppoints(36))[1]


def test_random_effects_are_sorted_and_named_with_their_intervals(model):
    ax, table = plots.random_effects(model, ax=new_axes()), model.random_effects.sort_values("condval")
    assert [label.get_text() for label in ax.get_yticklabels()] == table["grp"].tolist()
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(ends[:, 1], table["condval"] + 1.959964 * table["condsd"], rtol=1e-6)
    with pytest.raises(InputError, match="Did you mean 'donor'"):
        plots.random_effects(model, "Donor")


@pytest.mark.parametrize("column", ["time", "age"])
def test_marginal_means_stand_over_every_row(model, column):
    ax = plots.marginal_means(model, column, by="group", ax=new_axes())
    means, dots = ([line.get_xydata() for line in ax.lines if line.get_marker() == each] for each in "Do")
    assert_allclose(np.vstack(means)[:, 1], model.marginal_means(column, by="group")["emmean"])
    assert np.isfinite(np.vstack(dots)).all()
    assert_allclose(np.sort(np.vstack(dots)[:, 1]), np.sort(np.log(DATA["il6"])))
