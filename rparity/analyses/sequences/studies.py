"""The tables that a sequence of calls starts from."""

import numpy as np
import pandas as pd


def study_tables(seed: int, n_genes: int, n_donors: int = 4) -> dict[str, pd.DataFrame]:
    """Counts of some donors at three times, and whatever a script may pass beside them.

    A fifth of the genes change with time. The last quarter have few counts, often none at one time.

    >>> study_tables(1, 20)["counts"].shape
    (20, 12)
    """
    rng = np.random.default_rng(seed)
    donor, time = np.divmod(np.arange(3 * n_donors), 3)
    genes, names = [f"g{number + 1}" for number in range(n_genes)], [f"s{j + 1}" for j in range(len(time))]
    shape, is_low = (n_genes, len(time)), np.arange(n_genes) >= 0.75 * n_genes
    levels = np.where(is_low, rng.uniform(-1.5, 1.5, n_genes), rng.uniform(3, 8, n_genes))[:, None]
    changes = rng.normal(0, 1.5, (n_genes, 3)) * (np.arange(n_genes) % 5 == 0)[:, None]
    logs = levels + changes[:, time] + rng.normal(0, 0.25, (n_genes, n_donors))[:, donor]
    noise = rng.normal(size=shape) * np.exp(
        rng.normal(-1.4, 0.5, (n_genes, 1)) + rng.normal(0, 0.2, len(time))
    )
    counts = rng.poisson(np.exp(logs + noise + rng.normal(0, 0.3, len(time))))

    def table(values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values.round(3).astype(float), genes, names)

    samples = {
        "donor": [f"d{each + 1}" for each in donor],
        "time": [f"T{each + 1}" for each in time],
        "arm": np.where(donor % 2, "sick", "healthy").tolist(),
        "batch": [f"b{each + 1}" for each in rng.permutation(len(time)) % 2],
        "run": [f"r{each + 1}" for each in rng.permutation(len(time)) // 2],
        "rin": rng.normal(7, 1, len(time)).round(2),
        "size": (counts.sum(axis=0) * rng.uniform(1, 2, len(time))).round(),
        "factor": np.exp(rng.normal(0, 0.2, len(time))).round(3),
    }
    twins = np.minimum(np.arange(n_genes), rng.integers(0, 2 * n_genes, n_genes))
    twins[:16] = np.arange(16)
    annotation = {
        "symbol": [f"G{number + 1}" for number in range(n_genes)],
        "twin": [genes[each] for each in twins],
        "Length": rng.integers(300, 5000, n_genes).astype(float),
        "weight": rng.uniform(0.1, 2, n_genes).round(3),
        "sign": rng.normal(size=n_genes).round(3),
    }
    return {
        "counts": table(counts),
        "samples": pd.DataFrame(samples, names),
        "annotation": pd.DataFrame(annotation, genes),
        "weights": table(rng.uniform(0.3, 3, shape)),
        "offsets": table(np.log(counts.sum(axis=0)) + rng.normal(0, 0.2, shape)),
        "gaps": table(np.where(rng.random(shape) < 0.06, np.nan, 1)),
        "flags": table(1.0 * (rng.random(shape) > 0.04)),
    }
