import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cytepool
from cytepool import InputError, plots


def labels(ticks):
    return [tick.get_text() for tick in ticks]


def test_the_heat_map_has_each_cell_types_leading_sets_with_signs_stars_and_gaps(ax):
    rows = [
        ("T", "Down", 0.0027, 0.01),
        ("B", "Up", 0.0455, 0.09),
        ("B", "Up", 0.3173, 0.4),
        ("T", "Up", 0.9, 0.9),
    ]
    table = pd.DataFrame(rows, ["$a$", "b", "$a$", "c"], ["cell_type", "Direction", "PValue", "FDR"])
    plots.gene_set_heat_map(table, number=1, ax=ax)
    assert (labels(ax.get_yticklabels()), labels(ax.get_xticklabels())) == (["$a$", "b"], ["B", "T"])
    np.testing.assert_allclose(ax.images[0].get_array().filled(np.nan), [[1, -3], [2, np.nan]], atol=1e-3)
    assert ax.lines[0].get_xydata().tolist() == [[1, 0]]


def test_a_sets_bars_stand_at_its_genes_ranks(result, ax):
    ranked = result.top_table("gap").sort_values("t", ascending=False).index
    sets = {"ends": [ranked[0], ranked[-1], "absent"], "other": ranked[5:50]}
    plots.gene_set_ranking(result, sets, "ends", "gap", ax=ax)
    assert [segment[0, 0] for segment in ax.collections[1].get_segments()] == [1, len(ranked)]
    with pytest.raises(InputError, match="Did you mean 'ends'"):
        plots.gene_set_ranking(result, sets, "Ends", "gap", ax=ax)


def test_several_sets_get_a_named_row_each(result, ax):
    ranked = result.top_table("gap").sort_values("t", ascending=False).index
    sets = {"up": ranked[:2], "other": ranked[5:50], "down": ranked[-1:], "none": ["absent"]}
    plots.gene_set_ranking(result, sets, ["down", "up"], "gap", ax=ax)
    down, up = (np.array(bars.get_segments()) for bars in ax.collections[1:])
    assert (down[:, 0, 0].tolist(), up[:, 0, 0].tolist()) == ([len(ranked)], [1, 2])
    assert ax.get_ylim()[0] <= up[..., 1].min() < up[..., 1].max() < down[..., 1].min()
    assert labels(ax.texts) == ["down (1 gene)", "up (2 genes)"]
    with pytest.raises(InputError, match="No gene of the set 'none'"):
        plots.gene_set_ranking(result, sets, ["up", "none"], "gap", ax=ax)


SHARES = pd.DataFrame(
    {"totalCPM": [1, 50, 80], "B": [1, 1, 0.25], "T": [0, 0, 0.75]}, index=["faint", "CD19", "CD3E"]
)


def test_specificity_bars_divide_the_named_genes(ax):
    plots.specificity_bars(SHARES, ["CD19", "CD3E"], ax=ax)
    assert labels(ax.get_yticklabels()) == ["CD19", "CD3E"]
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [(0, 100), (0, 25), (100, 0), (25, 75)]
    with pytest.raises(InputError, match="cell_type_specificity"):
        plots.specificity_bars(SHARES[["B", "T"]], "CD19", ax=ax)


def test_specificity_violins_mark_each_types_median(ax):
    plots.specificity_violins(SHARES, ax=ax)
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[0, 100]], [[1, 0]]]


def test_proportion_bars_divide_each_sample(ax):
    counts = pd.DataFrame({"B": [10, 30, 50], "T": [90, 70, 150]}, index=list("abc"))
    plots.proportion_bars(cytepool.crumblr(counts), ax=ax)
    assert labels(ax.get_yticklabels()) == ["a", "b", "c"]
    assert [bar.get_width() for bar in ax.patches] == [10, 30, 25, 90, 70, 75]


def test_the_shrinkage_of_proportions_is_not_called_expression(cube, ax):
    plots.variance_shrinkage(cytepool.limma(cytepool.crumblr(cube), "~ group"), ax=ax)
    assert ax.get_xlabel() == "mean log-ratio"


def test_variance_bars_show_the_first_features_by_default(partition, ax):
    plots.variance_bars(partition, ax=ax)
    assert labels(ax.get_yticklabels()) == list(partition.fractions.index[:20])


def test_each_chosen_cell_type_has_its_own_voom_trend(cube_result):
    panels = plots.voom_trend_by_cell_type(cube_result[["type2", "type1"]], ax=Figure().subplots(2))
    assert [ax.get_title() for ax in panels] == ["type2", "type1"]
    trend = cube_result["type2"].part.data.weighting.result.trend
    np.testing.assert_array_equal(panels[0].lines[1].get_ydata(), trend.curve_y)


@pytest.mark.parametrize(("stored", "asked"), [(str, int), (int, str)])
def test_an_entrez_id_is_found_as_a_number_or_as_text(study, stored, asked, ax):
    counts = study.counts.set_axis([stored(5000 + k) for k in range(len(study.counts))])
    result = cytepool.limma_voom(counts, "~ group", samples=study.samples)
    first, second = result.top_table().index[:2]
    plots.heat_map(result, features=[asked(first), second], ax=ax)
    assert labels(ax.get_yticklabels()) == [str(first), str(second)]
    pd.testing.assert_frame_equal(*(result.marginal_means(name, "group") for name in (asked(first), first)))


def test_proportions_are_percentages_by_level(ax):
    counts = pd.DataFrame({"B": [10, 30, 50], "T": [90, 70, 150], "arm": ["y", "y", "x"]}, index=list("abc"))
    plots.proportions_by_group(cytepool.crumblr(counts, samples=counts[["arm"]]), "arm", ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [[25, 75], [10, 30, 90, 70]]
    assert labels(ax.get_legend().get_texts()) == ["x", "y"]


def test_the_forest_has_each_study_and_the_pooled_interval(ax):
    tables = {
        name: pd.DataFrame({"logFC": [9, value], "SE": 1.0, "cell_type": ["B", "T"]}, index=["g", "g"])
        for name, value in {"a": 1.0, "b": 3.0, "c": np.nan}.items()
    }
    plots.forest_of_studies(tables, "g", cell_type="T", ax=ax)
    assert labels(ax.get_yticklabels()) == ["a", "b", "c (not tested)", "pooled (fixed)"]
    np.testing.assert_allclose(ax.patches[0].get_xy()[:3, 0], 2 + np.array([-1, 0, 1]) * 1.959964 / 2**0.5)
    with pytest.raises(InputError, match="one of 'B', 'T'"):
        plots.forest_of_studies(tables, "g", ax=ax)
