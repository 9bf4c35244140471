import shutil

import matplotlib
import numpy as np
import pandas as pd
import pytest

from cytepool.cube.simulation import simulate_cells
from cytepool.simulate import simulate_counts


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    """The files that the pages name, small enough for R to analyse in seconds."""
    folder = tmp_path_factory.mktemp("examples")
    rng = np.random.default_rng(0)
    donor, visit = np.divmod(np.arange(24), 3)
    columns = {
        "donor": [f"donor{index + 1}" for index in donor],
        "group": np.array(["healthy", "sick"])[donor % 2],
        "time": [f"T{index + 1}" for index in visit],
        "age": rng.integers(20, 80, 8)[donor],
        "rin": rng.uniform(6, 10, 24).round(1),
        "batch": rng.permutation(list("abc") * 8),
    }
    samples = pd.DataFrame(columns, index=pd.Index([f"s{index + 1}" for index in range(24)], name="sample"))
    counts, _ = simulate_counts(samples, "~ group + time + (1|donor)", n_features=60, changed=0.3)
    counts.iloc[:4] = rng.poisson(0.5, (4, 24)).astype(np.int32)  # For the filter to remove.
    samples.to_csv(folder / "samples.tsv", sep="\t")
    counts.to_csv(folder / "counts.tsv", sep="\t")

    cells = simulate_cells(n_features=60)
    cells.layers["counts"] = cells.X.copy()
    cells.write_h5ad(folder / "atlas.h5ad")
    sets = ([f"set{start}", "", *cells.var_names[start::4], *counts.index[start::4]] for start in range(3))
    (folder / "sets.gmt").write_text("".join("\t".join(each) + "\n" for each in sets))
    return folder


@pytest.fixture(autouse=True)
def _beside_the_files(example_files, tmp_path, monkeypatch):
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    from matplotlib import pyplot

    pyplot.close("all")
