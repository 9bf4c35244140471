import numpy as np
import pandas as pd
import pytest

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
