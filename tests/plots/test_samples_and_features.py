import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import cytepool
from cytepool import plots
from cytepool.plots import canvas
from tests.plots.test_plots import drawn, texts


@pytest.fixture(scope="module")
def inspection(study):
    counts = study.counts.copy()
    counts.iloc[:, 2] //= 40
    return cytepool.inspect_samples(counts, samples=study.samples)


def test_crowded_labels_all_show_and_none_overlap():
    rng, samples = (
        np.random.default_rng(0),
        pd.DataFrame({"x": [0, 1] * 10}, index=list("abcdefghijklmnopqrst")),
    )
    values = pd.DataFrame(rng.normal(5, 0.3, (200, 20)), [f"g{n}" for n in range(200)], samples.index)
    values.iloc[:15] = values.iloc[0].to_numpy() + 2 * samples["x"].to_numpy() + rng.normal(0, 0.01, (15, 20))
    values["symbol"] = [None, *(f"SYMBOL{number}" for number in range(1, 200))]
    ax = Figure(layout="constrained").add_subplot()
    plots.volcano(cytepool.limma(values, "~ x", samples=samples), n_labels=15, label="symbol", ax=ax)
    ax.figure.savefig(io.BytesIO(), format="png")
    boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
    assert set(texts(ax.texts)) == {"g0", *values["symbol"][1:15]}
    assert len(boxes) == 15
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_numeric_column_is_an_axis_of_numbers(weighted, ax):
    values = weighted.log_cpm.iloc[5]
    plots.feature_by_group(weighted, values.name, "age", ax=ax)
    assert_allclose(drawn(ax, canvas.BLUE), np.column_stack([weighted.samples["age"], values]))
    assert len(ax.lines) == 1


def test_marginal_means_stand_over_their_samples_which_are_joined_by_donor(result, weighted, ax):
    values = weighted.log_cpm.iloc[5]
    plots.marginal_means(result, values.name, "group", by="sex", ax=ax)
    table = result.marginal_means(values.name, "group", by="sex")
    means = np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == "D"])
    assert_allclose(means.round(6) @ [0, 1], table["emmean"].round(6))
    assert_allclose(np.array(ax.collections[1].get_segments())[:, :, 1], table[2:][["lower.CL", "upper.CL"]])
    assert_allclose(drawn(ax, canvas.color(1))[:-2, 1], values[result.samples["sex"] == "male"])
    pairs = np.append(drawn(ax, canvas.GREY)[:, 1], np.nan).reshape(-1, 3)[:, :2]
    assert_allclose(
        pairs, values.groupby([result.samples["donor"], result.samples["group"]]).mean().unstack()
    )


def test_a_heat_map_has_the_top_features_with_the_samples_in_groups(result, weighted, ax):
    plots.heat_map(result, "grouptreated", number=8, ax=ax)
    genes, samples = texts(ax.get_yticklabels()), texts(ax.get_xticklabels())
    values = weighted.log_cpm.loc[genes, samples].T
    assert set(genes) == set(result.top_table("grouptreated", number=8).index)
    assert result.samples["group"][samples].is_monotonic_increasing
    assert_allclose(ax.images[0].get_array().T, (values - values.mean()) / values.std())


def test_a_heat_map_by_cell_type_is_blank_where_nothing_was_tested(cube_result, ax):
    plots.heat_map_by_cell_type(cube_result, "grouptreated", number=6, ax=ax)
    table = cube_result.top_table("grouptreated").pivot(columns="cell_type")
    table, shown = table.loc[texts(ax.get_yticklabels())], ax.images[0].get_array()
    assert_allclose(shown[:, :2].filled(np.nan), table["logFC"])
    assert shown.mask[:, 2].all()
    assert len(ax.lines[0].get_xdata()) == (table["adj.P.Val"] < 0.05).to_numpy().sum() > 0


def test_sample_plots_show_the_inspections_numbers(inspection):
    panels, small = Figure().subplots(5), inspection.samples.index[2]
    plots.sample_map(inspection, "group", dimensions=(1, 3), ax=panels[0])
    assert_allclose(panels[0].collections[0].get_offsets(), inspection.components[["PC1", "PC3"]])
    assert small in texts(panels[0].texts)
    plots.sample_map(inspection, "age", method="mds", top=50, ax=panels[1])
    assert_allclose(panels[1].collections[0].get_offsets(), inspection.mds(top=50).iloc[:, :2])
    plots.library_sizes(inspection, ax=panels[2])
    assert texts(text for text in panels[2].get_xticklabels() if text.get_color() == canvas.RED) == [small]
    plots.component_associations(inspection, ax=panels[3])
    shares = inspection.associations.loc[texts(panels[3].get_yticklabels())]
    assert_allclose(panels[3].images[0].get_array(), shares, atol=0.005)
    x, y = plots.expression_densities(inspection, ax=panels[4]).collections[0].get_segments()[0].T
    assert_allclose((x * y).sum() * (x[1] - x[0]), inspection.part.data.values[0].mean(), rtol=0.02)


def test_overlaps_count_the_features_of_each_set_of_tests(result, ax):
    names = ["grouptreated", "gap"]
    first, second = (set(result.top_table(name, p_value=0.05).index) for name in names)
    plots.overlaps(result, names, ax=ax)
    dots = drawn(ax, canvas.DARK)
    found = {
        tuple(np.isin(ax.get_xticks(), dots[dots[:, 1] == row, 0])): bar.get_width()
        for row, bar in enumerate(ax.patches)
    }
    sets = {(True, False): first - second, (False, True): second - first, (True, True): first & second}
    assert found == {key: len(features) for key, features in sets.items() if features}
    assert len(found) > 1
