"""Small sets of cells, and their sums worked out by pandas."""

import anndata
import numpy as np
import pandas as pd

LABELS = {"sample": "sample", "cell_type": "cell_type"}


def make_cells(X=None, **columns):
    """60 shuffled cells of 3 samples and 2 types. Sample s3 has no T cells, and some cells no counts."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(
        {"sample": rng.choice(["s1", "s2", "s3"], 60), "cell_type": rng.choice(["B", "T"], 60)}
    )
    obs.loc[obs["sample"] == "s3", "cell_type"] = "B"
    counts = rng.poisson(1.5, (60, 7))
    counts[[0, 1, 30, 59]] = 0
    counts[:, [0, 6]] *= np.array([0, 1])
    obs = obs.assign(**columns).set_axis([f"c{i}" for i in range(60)])
    var = pd.DataFrame({"symbol": list("ABBCDEF")}, index=[f"g{i}" for i in range(7)])
    return anndata.AnnData(counts if X is None else X(counts), obs, var)


def expected_sums(cells):
    return (
        cells.to_df().groupby([cells.obs["cell_type"], cells.obs["sample"]], observed=True).sum().to_numpy()
    )


def assert_same_cube(first, second):
    np.testing.assert_array_equal(first.counts, second.counts, strict=True)
    for table in ("profiles", "features"):
        tables = (as_objects(getattr(cube, table)) for cube in (first, second))
        pd.testing.assert_frame_equal(*tables, check_column_type=False)
    for name in ("cell_types", "sample_names", "sample_column", "cell_type_column", "unlabelled_cells"):
        assert getattr(first, name) == getattr(second, name)
    assert (first.averaged_columns, first.lost_columns) == (second.averaged_columns, second.lost_columns)


def as_objects(table):
    """Text may be stored as strings or as categories."""
    text = [name for name in table if table[name].dtype.kind not in "biuf"]
    plain = {name: table[name].astype(object).where(table[name].notna(), None) for name in text}
    return table.assign(**plain).set_axis(table.index.astype(object))
