"""Benchmarks of pseudobulk and of a whole cube's analysis. Each returns its figures by name.

python -m validation.benchmarks.single_cells [in-memory] [from-disk] [cell-types]
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

import cytepool
from cytepool.simulate import simulate_study

LABELS: dict[str, Any] = {"sample": "sample", "cell_type": "cell_type"}
N_SAMPLES, N_CELL_TYPES, COUNTS_PER_CELL = 100, 20, 500
READ_BLOCKS = (2**20, 2**24)
"""The values in one plain read. Streaming is compared with whichever is faster."""


def in_memory(n_cells: int = 200_000, n_genes: int = 5_000) -> dict[str, float | None]:
    """Seconds for pseudobulk, on all threads and on one, and for scanpy if it is installed."""
    rng = np.random.default_rng(0)
    cells = anndata.AnnData(_counts(rng, n_cells, n_genes), _labels(rng, n_cells))
    figures: dict[str, float | None] = {
        "cytepool": _best(lambda: cytepool.pseudobulk(cells, **LABELS)),
        "cytepool_one_thread": _best(lambda: cytepool.pseudobulk(cells, **LABELS, n_threads=1)),
    }
    try:
        from scanpy.get import aggregate
    except ImportError:
        return figures | {"scanpy": None}
    theirs = cytepool.Cube.from_anndata(aggregate(cells, ["sample", "cell_type"], "sum"), **LABELS)
    np.testing.assert_array_equal(cytepool.pseudobulk(cells, **LABELS).counts, theirs.counts)
    return figures | {"scanpy": _best(lambda: aggregate(cells, ["sample", "cell_type"], "sum"))}


def from_disk(n_cells: int = 2_000_000, n_genes: int = 20_000) -> dict[str, float]:
    """Seconds for pseudobulk and for only reading the file, and the peak bytes in memory beyond the cube.

    The file takes 4 kB a cell, in the temporary folder.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.h5ad")
        total = write_cells(path, n_cells, n_genes)
        with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:  # Its peak memory is its own.
            return fresh.submit(stream, path, total).result()


def cell_types(
    n_cell_types: int = N_CELL_TYPES, n_genes: int = 12_000, n_threads: int | None = 1
) -> dict[str, float]:
    """Seconds a gene, counts to table, for a cube of `cohort` studies and for the same studies one by one."""
    studies = [simulate_study("cohort", n_features=n_genes, seed=seed) for seed in range(n_cell_types)]
    formula, coef = studies[0].formula, studies[0].coef
    obs = pd.concat(
        study.samples.assign(sample=study.samples.index, cell_type=f"type{index}")
        for index, study in enumerate(studies)
    )
    counts = np.vstack([study.counts.to_numpy().T for study in studies])
    cube = cytepool.Cube.from_anndata(anndata.AnnData(counts, obs.set_axis(_names(len(obs)))), **LABELS)

    def analyse(data: Any, samples: pd.DataFrame | None = None) -> pd.DataFrame:
        return cytepool.dream_voom(data, formula, samples=samples, n_threads=n_threads).top_table(coef)

    analyse(studies[0].counts.head(200), studies[0].samples)
    seconds = {
        "bulk": _seconds(lambda: [analyse(study.counts, study.samples) for study in studies]),
        "cube": _seconds(lambda: analyse(cube)),
    }
    return {name: value / (n_cell_types * n_genes) for name, value in seconds.items()}


def write_cells(path: Path, n_cells: int, n_genes: int, block: int = 50_000) -> int:
    """Write an uncompressed .h5ad in anndata's own layout, and return the sum of its counts."""
    rng = np.random.default_rng(0)
    counts = _counts(rng, min(block, n_cells), n_genes)
    parts = [counts[: n_cells - start] for start in range(0, n_cells, block)[-1:]]
    parts = [counts] * ((n_cells - 1) // block) + parts
    anndata.AnnData(obs=_labels(rng, n_cells), var=pd.DataFrame(index=_names(n_genes))).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        anndata.io.write_elem(file, "X", parts[0], dataset_kwargs={"indptr_dtype": "int64"})
        for part in parts[1:]:
            anndata.io.sparse_dataset(file["X"]).append(part)
    return sum(int(part.data.sum(dtype=np.float64)) for part in parts)


def stream(path: Path, total: int) -> dict[str, float]:
    """The figures of `from_disk`, for a file whose counts add up to `total`."""
    cube = cytepool.pseudobulk(path, **LABELS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    np.testing.assert_equal(cube.counts.sum(), total)
    return {
        "h5py": min(_best(partial(_read, path, size)) for size in READ_BLOCKS),
        "cytepool": _best(lambda: cytepool.pseudobulk(path, **LABELS)),
        "cytepool_one_thread": _best(lambda: cytepool.pseudobulk(path, **LABELS, n_threads=1)),
        "peak_bytes_beyond_cube": peak - cube.counts.nbytes,
    }


def _read(path: Path, size: int) -> None:
    with h5py.File(path) as file:
        data, indices = file["X/data"], file["X/indices"]
        file["X/indptr"][:]
        for start in range(0, len(data), size):
            data[start : start + size], indices[start : start + size]


def _counts(rng: np.random.Generator, n_cells: int, n_genes: int) -> sparse.csr_matrix:
    """float32, as is usual. Each cell has one gene from each of `COUNTS_PER_CELL` equal ranges."""
    width = n_genes // COUNTS_PER_CELL
    genes = rng.integers(0, width, (n_cells, COUNTS_PER_CELL), dtype=np.int32)
    genes += width * np.arange(COUNTS_PER_CELL, dtype=np.int32)
    data = rng.integers(1, 6, genes.size, dtype=np.int8).astype(np.float32)
    starts = np.arange(n_cells + 1) * COUNTS_PER_CELL
    return sparse.csr_matrix((data, genes.ravel(), starts), shape=(n_cells, n_genes))


def _labels(rng: np.random.Generator, n_cells: int) -> pd.DataFrame:
    """Cells in random order, which is the hardest case for the processor's caches."""
    sizes = {"sample": N_SAMPLES, "cell_type": N_CELL_TYPES}
    columns = {
        name: pd.Categorical.from_codes(rng.integers(0, size, n_cells), name + _names(size))
        for name, size in sizes.items()
    }
    return pd.DataFrame(columns, index=_names(n_cells))


def _names(count: int) -> pd.Index:
    return pd.RangeIndex(count).astype(str).astype(object)


def _seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _best(job: Callable[[], object], repeats: int = 3) -> float:
    return min(_seconds(job) for _ in range(repeats))


if __name__ == "__main__":
    benchmarks: dict[str, Any] = {"in-memory": in_memory, "from-disk": from_disk, "cell-types": cell_types}
    for chosen in sys.argv[1:] or benchmarks:
        print(chosen, benchmarks[chosen]())
