"""pseudobulk beside scanpy and a plain read, and a whole cube's analysis beside the bulk call."""

import resource
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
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
from validation.benchmarks.dream import SEED
from validation.benchmarks.timing import Row, seconds, versus

LABELS: dict[str, Any] = {"sample": "sample", "cell_type": "cell_type"}
N_SAMPLES, N_CELL_TYPES, COUNTS_PER_CELL = 100, 20, 500
READ_BLOCKS = (2**20, 2**24)
"""The values in one plain read. Streaming is compared with whichever is faster."""


def single_cells() -> Iterator[Row]:
    """On every core unless stated. The file takes 8 GB of the temporary folder."""
    yield from _in_memory(200_000, 5_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.h5ad")
        total = write_cells(path, 2_000_000, 20_000)
        with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:  # Its peak memory is its own.
            yield from fresh.submit(stream, path, total).result()


def atlas() -> Iterator[Row]:
    """dream_voom of a cube of 25 cell types of `pooled`, with 12,000 genes each, on every core."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:
        yield from fresh.submit(_cell_types, 25, 12_000).result()


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _pseudobulk_rows(job: str, cells: Any, theirs: float | None, peer: str) -> list[Row]:
    return [
        versus(
            job + label,
            seconds(partial(cytepool.pseudobulk, cells, **LABELS, n_threads=count), enough=30),
            theirs,
            peer,
        )
        for label, count in (("", None), (", one thread", 1))
    ]


def _in_memory(n_cells: int, n_genes: int) -> list[Row]:
    rng = np.random.default_rng(0)
    cells, theirs = anndata.AnnData(_counts(rng, n_cells, n_genes), _labels(rng, n_cells)), None
    if find_spec("scanpy"):
        from scanpy.get import aggregate

        sums = partial(aggregate, cells, ["sample", "cell_type"], "sum")
        expected = cytepool.Cube.from_anndata(sums(), **LABELS).counts
        np.testing.assert_array_equal(cytepool.pseudobulk(cells, **LABELS).counts, expected)
        theirs = seconds(sums)
    return _pseudobulk_rows(f"{n_cells:,} cells by {n_genes:,} genes in memory", cells, theirs, "scanpy")


def _cell_types(n_cell_types: int, n_genes: int) -> list[Row]:
    study = simulate_study("pooled", n_features=n_genes, seed=SEED)
    obs = pd.concat(
        study.samples.assign(sample=study.samples.index, cell_type=f"type{index}")
        for index in range(n_cell_types)
    )
    counts = np.tile(study.counts.to_numpy().T, (n_cell_types, 1))
    cube = cytepool.Cube.from_anndata(anndata.AnnData(counts, obs.set_axis(_names(len(obs)))), **LABELS)
    del counts

    def analyse(data: Any, samples: pd.DataFrame | None = None) -> object:
        result = cytepool.dream_voom(data, study.formula, samples=samples)
        return result, result.top_table(study.coef)

    bulk = partial(analyse, study.counts, study.samples)
    discarded, ours = n_cell_types * seconds(bulk), seconds(partial(analyse, cube), 1)
    job = f"{n_cell_types} cell types, in {(_peak_bytes() - cube.counts.nbytes) / 1e9:.2f} GB beyond the cube"
    kept = seconds(lambda: [bulk() for _ in range(n_cell_types)], 1)
    return [
        versus(job, ours, kept, "a bulk call for each, results kept"),
        versus(job, ours, discarded, f"{n_cell_types} times the fastest bulk call"),
    ]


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


def stream(path: Path, total: int) -> list[Row]:
    """The rows for a file whose counts add up to `total`."""
    cube = cytepool.pseudobulk(path, **LABELS)
    peak = _peak_bytes()
    np.testing.assert_equal(cube.counts.sum(), total)
    reading = min(seconds(partial(_read, path, size)) for size in READ_BLOCKS)
    job = f"2 million cells from disk, in {(peak - cube.counts.nbytes) / 1e9:.2f} GB beyond the cube"
    return _pseudobulk_rows(job, path, reading, "h5py, only reading")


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
