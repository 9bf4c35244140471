import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def samples():
    """Twelve donors, each seen twice."""
    index = np.arange(24)
    return pd.DataFrame(
        {
            "a": np.tile(["control", "Treated"], 12),
            "b": np.repeat(["x", "y", "z"], 8),
            "donor": [f"d{number:02}" for number in index // 2],
            "dose": pd.Categorical.from_codes(index % 3, ["low", "mid", "high"], ordered=True),
            "smoker": index % 5 == 0,
            "batch": index % 3 + 9,
            "age": 20.0 + (index * 7) % 24 + index**2 / 50,
            "x": np.sin(index),
            "cell type": np.tile(["CD4", "CD4+", "CD8", "NK-T cell"], 6),
        },
        index=[f"s{number}" for number in index],
    )
