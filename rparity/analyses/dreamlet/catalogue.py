"""Small cubes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from rparity.analyses.dreamlet.cases import Dreamlet
from rparity.analyses.study import simulation
from rparity.engine import Case, Shelf

CASES = Shelf()


def simulated_cube(sizes: Sequence[int], n_genes: int) -> "cytepool.Cube":
    """A cell type for each number of samples. Each has one more, of 4 cells, which dreamlet leaves out."""
    table = simulation.repeated_measures(max(sizes) // 2 + 1, 2)
    profiles, counts = [], []
    for size in sizes:
        samples = table.head(size + 1)
        n_cells = np.append(np.random.RandomState(size).randint(5, 200, size), 4)
        profiles.append(samples.assign(sample=samples.index, cell_type=f"n{size}", n_cells=n_cells))
        counts.append(simulation.counts(samples, n_genes, seed=size, depth=40).T)
    obs = pd.concat(profiles, ignore_index=True).rename(index=str)
    obs = obs.astype({"sample": "category", "cell_type": pd.CategoricalDtype([f"n{size}" for size in sizes])})
    return cytepool.Cube(
        np.vstack(counts).astype(np.int64), obs, pd.DataFrame(index=counts[0].columns), "sample", "cell_type"
    )


def _cube(name: str, sizes: Sequence[int], n_genes: int, formula: str, options: dict[str, Any]) -> Case:
    return Dreamlet.of(name, simulated_cube(sizes, n_genes), formula, **options)


CASES.add("dreamlet_mixed", _cube, (3, 8, 22), 30, "~ visit + sex + (1|donor)", {"coef": ["visitv2"]})
CASES.add(
    "dreamlet_linear",
    _cube,
    (4, 9, 14),
    80,
    "~ visit + sex + rin",
    {
        "contrasts": {"down": "-visitv2", "both": "visitv2 - sexmale"},
        "min_count": 8,
        "min_prop": 0.2,
        "robust": True,
    },
)
