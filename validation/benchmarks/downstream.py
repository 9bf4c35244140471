"""Gene sets, markers and meta-analysis beside limma, zenith and dreamlet."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import cytepool
from cytepool.runtime.threads import serial_blas
from cytepool.simulate import simulate_counts
from validation.benchmarks.r_peer import r_jobs
from validation.benchmarks.timing import Row, duration, ratio, seconds

FORMULA, COEF = "~ group + sex + age", "grouptreated"
GENES, SAMPLES, CELL_TYPES, STUDIES, R_TESTS = 15_000, 44, 25, 5, 100


def _samples(rng: np.random.Generator) -> pd.DataFrame:
    number = np.arange(SAMPLES)
    columns = {
        "group": np.array(["control", "treated"])[number % 2],
        "sex": np.array(["F", "M"])[number // 2 % 2],
        "age": rng.uniform(20, 80, SAMPLES),
    }
    return pd.DataFrame(columns, index=[f"s{each}" for each in number])


def gene_sets(genes: pd.Index, count: int, rng: np.random.Generator) -> dict[str, list[str]]:
    """Sets of 10 to 1,000 genes, about 70 on average, as in Reactome."""
    sizes, names = (
        np.clip(rng.lognormal(3.7, 1.1, count), 10, 1_000).astype(int),
        genes.to_numpy(dtype=object),
    )
    return {f"set{k}": rng.choice(names, size, replace=False).tolist() for k, size in enumerate(sizes)}


def _tables(genes: pd.Index, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Each study's 300,000 tests, in an order of its own."""
    rows = pd.DataFrame({"cell_type": np.repeat([f"type{k}" for k in range(20)], GENES)}, np.tile(genes, 20))
    errors = rng.lognormal(-1.5, 0.4, (STUDIES, len(rows)))
    effects = rng.normal(0, np.hypot(errors, 0.1))
    return {
        f"study{k}": rows.assign(logFC=effects[k], SE=errors[k]).sample(frac=1, random_state=k)
        for k in range(STUDIES)
    }


def _r_seconds(files: dict[str, pd.DataFrame]) -> dict[str, float]:
    return r_jobs(Path(__file__).with_suffix(".R"), files, FORMULA, COEF)


def _row(name: str, job: Callable[[], object], theirs: float | None) -> Row:
    with serial_blas():
        job()
        ours = seconds(job, 5, enough=3)
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    timed = {"cytepool": duration(ours), "R": duration(theirs), "Ratio": ratio(theirs, ours)}
    return {"Job": name, **timed, "Peak memory": f"{peak / 1e6:,.0f} MB"}


def downstream() -> Iterator[Row]:
    """1,500 sets, 15,000 genes, 44 samples, one thread. R's meta-analysis is scaled up from 100 tests."""
    rng = np.random.default_rng(7)
    samples = _samples(rng)
    counts = simulate_counts(samples, FORMULA, n_features=GENES, seed=7)[0]
    sets, tables = gene_sets(counts.index, 1_500, rng), _tables(counts.index, rng)
    few = pd.concat(
        each[each["cell_type"] == "type0"].loc[counts.index[:R_TESTS]] for each in tables.values()
    )
    pairs = pd.Series(sets, name="gene").rename_axis("set").explode().reset_index()
    studies = few.assign(assay="type0", t=few["logFC"] / few["SE"])
    r = _r_seconds({"counts": counts, "samples": samples, "sets": pairs, "studies": studies})

    result = cytepool.limma_voom(counts, FORMULA, samples=samples, filter_features=False, n_threads=1)
    tests = {"camera": cytepool.camera, "zenith": cytepool.zenith, "fry": partial(cytepool.fry, n_threads=1)}
    variants: dict[str, dict[str, object]] = {
        "": {},
        ", estimated": {"correlation": "estimate"},
        ", ranks": {"ranks": True},
    }
    for name, test in tests.items():
        yield _row(
            f"{name}, default", partial(test, result, sets, COEF), r.get(f"{name}, estimated", r.get(name))
        )
        for variant, options in variants.items() if name != "fry" else [("", {})]:
            job = partial(test, result, sets, COEF, like_r=True, **options)
            yield _row(f"{name}{variant}, like R", job, r.get(name + variant))
    statistics = result.top_table(COEF)["t"]
    yield _row("cameraPR", partial(cytepool.camera, statistics, sets, correlation=0.01), r.get("cameraPR"))

    for method in ("fixed", "random"):
        job = partial(cytepool.meta_analysis, tables, method=method, n_threads=1)
        theirs = r[method] * len(tables["study0"]) / R_TESTS if method in r else None
        yield _row(f"meta-analysis, {method}: 300,000 tests of {STUDIES} studies", job, theirs)

    profiles = pd.concat(
        samples.assign(sample=samples.index, cell_type=f"type{k}") for k in range(CELL_TYPES)
    )
    sums = rng.poisson(np.tile(counts.to_numpy().T, (CELL_TYPES, 1)))
    data = anndata.AnnData(
        sums, profiles.assign(n_cells=100).reset_index(drop=True).rename(index=str), counts[[]]
    )
    cube = cytepool.Cube.from_anndata(data, sample="sample", cell_type="cell_type")
    result, sets = cytepool.dreamlet(cube, FORMULA, n_threads=1), gene_sets(counts.index, 20_000, rng)
    for name, test in tests.items():
        yield _row(f"{name}: 20,000 sets, {CELL_TYPES} cell types", partial(test, result, sets, COEF), None)
    yield _row(
        f"markers: {CELL_TYPES} cell types",
        partial(cytepool.markers, cube, pair_by="sample", n_threads=1),
        None,
    )
