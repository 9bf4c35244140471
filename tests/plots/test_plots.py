import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import cytepool
from cytepool import plots, stats
from cytepool.errors import InputError
from cytepool.plots import canvas


def drawn(ax, color):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_color() == color])


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize("options", [{}, {"moderated": False}, {"treat_lfc": 0.2}])
def test_volcano_and_mean_difference_colour_the_tables_significant_features(result, options):
    table = result.top_table("grouptreated", sort_by="none", **options)
    up = table[(table["adj.P.Val"] < 0.1) & (table.logFC > 0)]
    left, right = Figure().subplots(1, 2)
    assert plots.volcano(result, "grouptreated", level=0.1, ax=left, **options) is left
    plots.mean_difference(result, "grouptreated", level=0.1, ax=right, **options)
    assert len(up) > 0
    assert_allclose(drawn(left, canvas.RED), np.column_stack([up.logFC, -np.log10(up["P.Value"])]))
    assert_allclose(drawn(right, canvas.RED), up[["AveExpr", "logFC"]])
    assert texts(left.get_legend().get_texts())[0] == f"{len(up)} up"
    assert left.texts[0].get_text() == table["P.Value"].idxmin()


def test_a_p_value_that_underflows_is_drawn_at_its_height_under_its_symbol(ax):
    samples = pd.DataFrame({"x": np.arange(200) % 2}, index=[f"s{i}" for i in range(200)])
    values = pd.DataFrame(np.random.default_rng(0).normal(5, 0.01, (20, 200)), columns=samples.index)
    values.iloc[3] += 9 * samples.x
    values.iloc[4] = 1
    result = cytepool.limma(values.assign(symbol=list("abcdefghijklmnopqrst")), "~ x", samples=samples)
    plots.volcano(result, label="symbol", n_labels=1, ax=ax)
    assert texts(ax.texts) == ["d"]
    assert 400 < ax.texts[0].xy[1] < ax.get_ylim()[1] < np.inf


def test_the_histogram_counts_the_p_values_of_an_f_test(result, ax):
    plots.p_value_histogram(result, ["grouptreated", "sexmale"], ax=ax)
    counts, edges, _ = ax.patches[0].get_data()
    assert_allclose(counts, np.histogram(result.top_table(["grouptreated", "sexmale"])["P.Value"], edges)[0])


def test_the_variance_plots_show_the_trend_and_the_posterior(result):
    left, right = Figure().subplots(1, 2)
    trend, prior = (
        result.part.data.weighting.result.trend,
        stats.moderated_t_tests(*result.tests_of("gap").values(), result.part.prior).prior,
    )
    assert_allclose(drawn(plots.voom_trend(result, ax=left), canvas.RED)[:, 1], trend.curve_y)
    plots.variance_shrinkage(result, ax=right)
    assert_allclose(drawn(right, canvas.BLUE)[:, 1] ** 4, prior.posterior_variance)
    assert_allclose(
        drawn(right, canvas.RED)[:, 1] ** 4, prior.prior_variance[result.part.fit.mean_values.argsort()]
    )


def test_violins_fall_in_median_and_bars_stack_each_features_fractions(partition):
    left, right = Figure().subplots(1, 2)
    names = texts(plots.variance_violins(partition, ax=left).get_xticklabels())
    fractions = 100 * partition.fractions[names]
    assert names == ["donor", "group", "Residuals"]
    assert_allclose(drawn(left, "white")[:, 1], fractions.median())
    chosen = fractions.index[[7, 2]]
    plots.variance_bars(partition, chosen, ax=right)
    assert_allclose([bar.get_width() for bar in right.patches], fractions.loc[chosen].T.stack(), atol=1e-10)
    assert texts(right.get_yticklabels()) == list(chosen)


def test_matrices_show_their_entries(result, study):
    left, right = Figure().subplots(1, 2)
    assert_allclose(plots.contrast_weights(result, ax=left).images[0].get_array(), [[0, 1, -1]])
    table = cytepool.can_cor_pairs("~ group + sex + (1|donor)", study.samples)
    assert_allclose(plots.covariate_correlation(table, ax=right).images[0].get_array(), table)


def test_a_feature_stands_over_its_groups(weighted, ax):
    values = weighted.log_cpm.iloc[5]
    plots.feature_by_group(weighted, values.name, "group", connect="donor", ax=ax)
    x, y = drawn(ax, canvas.BLUE).T
    assert_allclose(y, values)
    assert [texts(ax.get_xticklabels())[round(place)] for place in x] == list(weighted.samples["group"])


def test_cell_types_that_lack_a_test_or_a_term_are_shown_as_such(cube_result, cube_partition, ax):
    table = cube_result.top_table("grouptreated", confint=True)
    volcanoes = plots.volcano_by_cell_type(cube_result, "grouptreated", ax=Figure().subplots(2, 2))
    assert [each.get_title() for each in volcanoes] == [
        "type1: treated vs control",
        "type2: treated vs control",
    ]
    up = (table["adj.P.Val"] < 0.05) & (table.logFC > 0)
    assert sum(len(drawn(each, canvas.RED)) for each in volcanoes) == up.sum()

    plots.forest(cube_result, table.index[0], "grouptreated", ax=ax)
    intervals = [line.get_xdata() for line in ax.lines[:4:2]]
    assert_allclose(intervals, table.loc[table.index[0]].sort_values("cell_type")[["CI.L", "CI.R"]])
    assert [(text.get_text(), text.get_position()[1]) for text in ax.texts] == [("not tested", 2)]

    bars = plots.variance_bars(cube_partition, table.index[0], ax=Figure().add_subplot())
    assert texts(bars.get_yticklabels()) == [f"{table.index[0]}, type{number}" for number in (1, 2, 3)]

    violins = plots.violins_by_cell_type(cube_partition, ax=Figure().subplots(3))
    assert [len(drawn(each, "white")) for each in violins] == [3, 3, 2]


def test_names_are_plain_text_everywhere():
    """As mathematics, each of these names would fail to parse when drawn."""
    name, rng = r"_$\no{$", np.random.default_rng(0)
    samples = pd.DataFrame({name: [name, "z"] * 4, "x": np.arange(8)}, index=list("abcdefgh"))
    values = pd.DataFrame(rng.normal(size=(9, 8)), [name + str(i) for i in range(9)], samples.index)
    formula = r"~ `_$\\no{$` + x"
    result = cytepool.limma(values, formula, samples=samples, contrasts={name: [0, 1, -1]})
    partition = cytepool.variance_partitioning(values, formula, samples=samples)
    panels = Figure().subplots(2, 3).ravel()
    plots.volcano(result, name, ax=panels[0])
    plots.contrast_weights(result, ax=panels[1])
    plots.feature_by_group(result, values.index[0], name, ax=panels[2])
    plots.variance_violins(partition, ax=panels[3])
    plots.variance_bars(partition, values.index[:2], ax=panels[4])
    plots.covariate_correlation(cytepool.can_cor_pairs(formula, samples), ax=panels[5])
    panels[0].figure.savefig(io.BytesIO(), format="png")
    assert all(any("no{$" in text for text in texts(panel.findobj(Text))) for panel in panels)


def test_without_axes_a_plot_opens_a_pyplot_figure(cube_partition):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    assert plots.violins_by_cell_type(cube_partition) == pyplot.gcf().axes
    pyplot.close()


def test_refusals(result, cube_result, weighted, ax):
    with pytest.raises(InputError, match="Choose one cell type"):
        plots.volcano(cube_result, "age", ax=ax)
    with pytest.raises(InputError, match="no cell types"):
        plots.volcano_by_cell_type(result, "gap", ax=ax)
    with pytest.raises(InputError, match="3 axes"):
        plots.volcano_by_cell_type(cube_result, "age", ax=ax)
    with pytest.raises(InputError, match="Did you mean"):
        plots.feature_by_group(weighted, weighted.log_cpm.index[0] + "x", "group", ax=ax)
    with pytest.raises(InputError, match="no contrasts"):
        plots.contrast_weights(cube_result, ax=ax)
    with pytest.raises(InputError, match="Name one of"):
        plots.volcano(
            cube_result[cube_result.cell_types[0]].with_contrasts({"a": "age", "b": "2 * age"}), ax=ax
        )
    with pytest.raises(TypeError, match="one coefficient"):
        plots.volcano(result, ["gap", "sexmale"], ax=ax)
    with pytest.raises(TypeError, match="VariancePartition"):
        plots.variance_violins(result, ax=ax)
