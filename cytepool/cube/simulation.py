"""Simulated single cells, for examples and tests."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from anndata import AnnData


def simulate_cells(
    *, n_donors: int = 6, n_cell_types: int = 3, n_features: int = 200, n_cells: int = 20, seed: int = 0
) -> "AnnData":
    """Cells of donors who each give a control and a treated sample. A tenth of the genes respond.

    `obs` has `sample`, `cell_type`, `donor`, `group`, `sex`, `age` and the cell-level `pct_mito`.

    Args:
        n_donors: There are twice as many samples.
        n_cell_types: They are named "type1", "type2" and so on.
        n_features: The number of genes.
        n_cells: The average number of cells of one sample and type.
        seed: The seed of the random numbers.

    >>> simulate_cells(n_donors=2).obs["sample"].unique().tolist()
    ['donor1_control', 'donor1_treated', 'donor2_control', 'donor2_treated']
    """
    from anndata import AnnData
    from scipy import sparse

    rng = np.random.default_rng(seed)
    shape = (n_donors, 2, n_cell_types)
    log_means = rng.normal(0.3, 1.2, n_features) + rng.normal(0, 0.5, (n_cell_types, n_features))
    log_means = log_means + rng.normal(0, 0.3, (n_donors, 1, 1, n_features))
    log_means = log_means + rng.normal(0, 0.15, (*shape, n_features))
    log_means[:, 1, :, ::10] += rng.normal(0, 1, log_means[0, 0, :, ::10].shape)

    sizes = rng.integers(n_cells // 2, n_cells * 3 // 2, np.prod(shape), endpoint=True)
    donor, group, cell_type = np.unravel_index(np.repeat(np.arange(len(sizes)), sizes), shape)
    depth = rng.lognormal(0, 0.3, (len(donor), 1))
    counts = rng.poisson(depth * np.exp(log_means[donor, group, cell_type]))

    obs = pd.DataFrame(
        {
            "cell_type": [f"type{index + 1}" for index in cell_type],
            "donor": [f"donor{index + 1}" for index in donor],
            "group": np.array(["control", "treated"])[group],
            "sex": np.array(["F", "M"])[donor % 2],
            "age": rng.uniform(20, 80, n_donors).round(1)[donor],
            "pct_mito": rng.gamma(4, 1, len(donor)),
        },
        index=[f"cell{index + 1}" for index in range(len(donor))],
    )
    obs.insert(0, "sample", obs["donor"] + "_" + obs["group"])
    genes = pd.DataFrame(index=[f"gene{index + 1}" for index in range(n_features)])
    return AnnData(sparse.csr_matrix(counts.astype(np.float32)), obs, genes)
