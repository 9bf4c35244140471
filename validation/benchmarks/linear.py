"""The limma workflow beside limma and edgepython."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np

import cytepool
from cytepool import stats
from cytepool.arrays import Floats
from cytepool.formula import parse_formula
from cytepool.runtime.threads import serial_blas
from cytepool.simulate import Study, simulate_study
from validation.benchmarks.dream import SEED, random_study, table
from validation.benchmarks.r_peer import r_seconds
from validation.benchmarks.timing import Row, logged, seconds, versus


def _voom_and_tests(counts: Floats, design: stats.Design) -> object:
    """Every coefficient's moderated t, p and B, as eBayes gives them."""
    weighted = stats.voom(counts, design, n_threads=1)
    fit = stats.fit_linear_model(weighted.log_cpm, design, weighted.weights, n_threads=1)
    tests = stats.moderated_t_tests(stats.linear_tests(fit, None), stats.variance_prior(fit))
    return tests.t, tests.p_value, tests.lods


def _edgepython_seconds(counts: Floats, design: stats.Design) -> float | None:
    if find_spec("edgepython") is None:
        return None
    import edgepython

    def run() -> None:
        fit = edgepython.voom_lmfit(np.ascontiguousarray(counts.T), np.array(design.matrix))
        edgepython.squeeze_var(fit["sigma"] ** 2, fit["df_residual"])

    with serial_blas():
        return seconds(run, enough=60)


def workflow() -> Iterator[Row]:
    """20,000 genes, one thread."""
    for name in ("small", "cohort"):
        study = simulate_study(name, seed=SEED)
        study = replace(study, formula=str(parse_formula(study.formula).fixed_only()))
        design, size = (
            stats.Design.from_formula(study.formula, study.samples),
            f"{len(study.samples)} samples",
        )
        counts = np.ascontiguousarray(study.counts.to_numpy(dtype=float).T)
        job, ours = f"voom, lmFit and eBayes, {size}", seconds(partial(_voom_and_tests, counts, design), 5)
        yield versus(job, ours, r_seconds("voom_and_tests", study))
        yield versus(job, ours, _edgepython_seconds(counts, design), "edgepython")
        ours = seconds(partial(table, study, analysis=cytepool.limma_voom), 5)
        yield versus(f"limma_voom, filter to table, {size}", ours, r_seconds("limma_voom", study))
        yield _duplicate_correlation(size, study, 1_000)
    wide = random_study(200, {"donor": 100}, 38, n_genes=5_000)
    wide = replace(wide, formula=str(parse_formula(wide.formula).fixed_only()))
    for is_weighted, label in (False, ""), (True, ", voom's weights"):
        yield _duplicate_correlation(f"200 samples, 40 columns, 5,000 genes{label}", wide, 500, is_weighted)


def _duplicate_correlation(size: str, study: Study, in_r: int, is_weighted: bool = False) -> Row:
    """R's time is for the unweighted values, which favours it."""
    design = stats.Design.from_formula(study.formula, study.samples)
    weights = stats.voom(study.counts.to_numpy().T, design).weights if is_weighted else None
    study = logged(study)
    values, blocks = np.ascontiguousarray(study.counts.to_numpy().T), study.samples["donor"].to_numpy()
    ours = seconds(partial(stats.duplicate_correlation, values, design, blocks, weights, n_threads=1))
    return versus(
        f"duplicateCorrelation, {size}", ours, r_seconds("duplicate_correlation", study, genes=in_r)
    )
