"""cytepool.compat's edgeR and limma beside R's, and the usual chain beside Python's other ports too."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from cytepool.compat import edgeR, limma, model_matrix, p_adjust
from cytepool.formula import parse_formula
from cytepool.runtime.threads import serial_blas
from cytepool.simulate import Study, simulate_study
from validation.benchmarks.downstream import gene_sets
from validation.benchmarks.dream import SEED
from validation.benchmarks.r_peer import r_jobs, r_seconds
from validation.benchmarks.timing import SETTINGS, Row, duration, ratio, seconds, versus

_JOBS: dict[str, Callable[..., object]] = {
    "readDGE(files)": lambda files, **_: edgeR.readDGE(files),
    "cpm(y)": lambda y, **_: edgeR.cpm(y),
    "cpm(y, log = TRUE)": lambda y, **_: edgeR.cpm(y, log=True),
    "rpkm(y, genes$Length)": lambda y, genes, **_: edgeR.rpkm(y, genes["Length"]),
    "aveLogCPM(y)": lambda y, **_: edgeR.aveLogCPM(y),
    "sumTechReps(y, samples$donor)": lambda y, samples, **_: edgeR.sumTechReps(y, samples["donor"]),
    "voomLmFit(y, X)": lambda y, X, **_: edgeR.voomLmFit(y, X),
    "voomLmFit(y, X, sample.weights = TRUE)": lambda y, X, **_: edgeR.voomLmFit(y, X, sample_weights=True),
    "voomWithQualityWeights(y[1:2000, ], X)": lambda y, X, **_: limma.voomWithQualityWeights(y[:2000, :], X),
    "duplicateCorrelation(v[1:500, ], X, block = samples$donor)": lambda v, X, samples, **_: (
        limma.duplicateCorrelation(v[:500, :], X, block=samples["donor"])
    ),
    "vooma(E, X)": lambda E, X, **_: limma.vooma(E, X),
    "arrayWeights(v, method = 'reml')": lambda v, **_: limma.arrayWeights(v, method="reml"),
    "arrayWeights(v, var.design = X)": lambda v, X, **_: limma.arrayWeights(v, var_design=X),
    "lmFit(v, method = 'robust')": lambda v, **_: limma.lmFit(v, method="robust"),
    "normalizeBetweenArrays(E + 5, 'scale')": lambda E, **_: limma.normalizeBetweenArrays(E + 5, "scale"),
    "normalizeQuantiles(E)": lambda E, **_: limma.normalizeQuantiles(E),
    "normalizeCyclicLoess(E)": lambda E, **_: limma.normalizeCyclicLoess(E),
    "normalizeCyclicLoess(E[, 1:4], genes$Length, method = 'pairs')": lambda E, genes, **_: (
        limma.normalizeCyclicLoess(E.iloc[:, :4], genes["Length"], method="pairs")
    ),
    "removeBatchEffect(E, samples$sex)": lambda E, samples, **_: limma.removeBatchEffect(E, samples["sex"]),
    "avereps(E, genes$symbol)": lambda E, genes, **_: limma.avereps(E, genes["symbol"]),
    "residuals(fit, E)": lambda fit, E, **_: limma.residuals(fit, E),
    "fitted(fit)": lambda fit, **_: limma.fitted(fit),
    "squeezeVar(variances, 10)": lambda variances, **_: limma.squeezeVar(variances, 10),
    "decideTests(fit)": lambda fit, **_: limma.decideTests(fit),
    "p.adjust(p, 'BH')": lambda p, **_: p_adjust(p, "BH"),
    "p.adjust(p, 'hommel')": lambda p, **_: p_adjust(p, "hommel"),
    "ids2indices(sets, rownames(E))": lambda sets, E, **_: limma.ids2indices(sets, E.index),
    "camera(v, index, X)": lambda v, index, X, **_: limma.camera(v, index, X),
    "cameraPR(p, index)": lambda p, index, **_: limma.cameraPR(p, index),
    "fry(v, index, X)": lambda v, index, X, **_: limma.fry(v, index, X),
    "plotMDS(E, plot = FALSE)": lambda E, **_: limma.plotMDS(E, plot=False),
}
"""For each line of R, the same in Python, on the variables of compat.R."""

_STEPS: dict[str, Callable[..., object]] = {
    "DGEList(counts)": lambda y, **_: edgeR.DGEList(y.counts),
    "model.matrix(form, samples)": lambda form, samples, **_: model_matrix(form, samples),
    "filterByExpr(y, X)": lambda y, X, **_: edgeR.filterByExpr(y, X),
    **{
        f"calcNormFactors(y, '{method}')": lambda y, method=method, **_: edgeR.calcNormFactors(y, method)
        for method in ("TMM", "TMMwsp", "RLE", "upperquartile")
    },
    "voom(y, X)": lambda y, X, **_: limma.voom(y, X),
    "lmFit(v, X)": lambda v, X, **_: limma.lmFit(v, X),
    "lmFit(E, X)": lambda E, X, **_: limma.lmFit(E, X),
    "makeContrasts(contrasts = texts, levels = X)": lambda texts, X, **_: limma.makeContrasts(
        contrasts=texts, levels=X
    ),
    "contrasts.fit(linear, L)": lambda linear, L, **_: limma.contrasts_fit(linear, L),
    "topTable(eBayes(linear), 2, Inf)": lambda linear, **_: limma.topTable(
        limma.eBayes(linear), linear.columns[1], np.inf
    ),
    "topTable(eBayes(linear, trend = TRUE, robust = TRUE), 2, Inf)": lambda linear, **_: limma.topTable(
        limma.eBayes(linear, trend=True, robust=True), linear.columns[1], np.inf
    ),
    "topTable(eBayes(linear), number = Inf)": lambda linear, **_: limma.topTable(
        limma.eBayes(linear), number=np.inf
    ),
    "topTreat(treat(linear), 2, number = Inf)": lambda linear, **_: limma.topTreat(
        limma.treat(linear), linear.columns[1], number=np.inf
    ),
}
"""The steps of the chain and their variants. A table is timed with its tests, whose p-values wait for it."""

_FLOORS: dict[str, Callable[..., object]] = {
    "readDGE(files)": lambda files, **_: [np.loadtxt(file, "O,f8", skiprows=1).size for file in files],
    "residuals(fit, E)": lambda E, **_: E.copy(),
    "fitted(fit)": lambda X, fit, **_: X.to_numpy() @ fit.coefficients.to_numpy().T,
    "p.adjust(p, 'BH')": lambda p, **_: pd.Series(np.argsort(p.to_numpy()), p.index),
    "model.matrix(form, samples)": lambda X, samples, **_: (
        [pd.factorize(samples[name]) for name in ("group", "sex")],
        pd.DataFrame(X.to_numpy(), X.index, X.columns.tolist()),
    ),
    "makeContrasts(contrasts = texts, levels = X)": lambda L, texts, **_: pd.DataFrame(
        L.to_numpy(), L.index.tolist(), texts
    ),
    "contrasts.fit(linear, L)": lambda linear, **_: linear.copy(),
}
"""For some lines of R, only the library calls that their equal cannot do without."""


def on_one_thread(job: Callable[[], object]) -> float:
    with (
        mock.patch.dict(os.environ, OMP_NUM_THREADS="1"),
        serial_blas(),
        warnings.catch_warnings(action="ignore"),
    ):
        job()
        return seconds(job, 9, enough=1)


def _study(name: str, n_genes: int) -> Study:
    study = simulate_study(name, n_features=n_genes, seed=SEED)
    return replace(study, formula=str(parse_formula(study.formula).fixed_only()))


def _chain(study: Study, X: pd.DataFrame) -> pd.DataFrame:
    y = edgeR.DGEList(study.counts)
    y = edgeR.calcNormFactors(y.subset(edgeR.filterByExpr(y, X), keep_lib_sizes=False))
    return limma.topTable(limma.eBayes(limma.lmFit(limma.voom(y, X), X)), study.coef, number=np.inf)


def _peers(study: Study, X: pd.DataFrame) -> Iterator[tuple[str, float | None]]:
    """Neither has the whole chain. Each is timed on the steps that it has, which favours it."""
    counts, design = study.counts.to_numpy(dtype=float), X.to_numpy()

    def with_edgepython() -> None:
        import edgepython

        kept = counts[edgepython.filter_by_expr(counts, design)]
        fit = edgepython.voom_lmfit(
            kept, design, lib_size=kept.sum(axis=0) * edgepython.calc_norm_factors(kept)
        )
        edgepython.squeeze_var(fit["sigma"] ** 2, fit["df_residual"])

    def with_pylimma(kept: np.ndarray) -> None:
        import pylimma

        pylimma.top_table(pylimma.e_bayes(pylimma.lm_fit(pylimma.voom(kept, design), design)), 1, len(kept))

    jobs = {
        "edgepython": with_edgepython,
        "pylimma": partial(with_pylimma, counts[edgeR.filterByExpr(counts, design)]),
    }
    for name, job in jobs.items():
        yield name, None if find_spec(name) is None else on_one_thread(job)


def chain() -> Iterator[Row]:
    """From DGEList to topTable, one thread."""
    for name, n_genes in ("paired", 20_000), ("small", 20_000), ("cohort", 20_000):
        study = _study(name, n_genes)
        X, job = (
            model_matrix(study.formula, study.samples),
            f"{n_genes:,} genes, {len(study.samples)} samples",
        )
        ours = on_one_thread(partial(_chain, study, X))
        yield versus(job, ours, r_seconds("limma_voom", study))
        yield from (versus(job, ours, theirs, peer) for peer, theirs in _peers(study, X))


def _variables(study: Study, folder: Path) -> dict[str, Any]:
    """What compat.R makes before it times anything."""
    rng, names = np.random.default_rng(SEED), study.counts.index
    symbols = [f"symbol{code}" for code in rng.integers(0, len(names), len(names))]
    genes = pd.DataFrame({"Length": rng.integers(300, 9_000, len(names)), "symbol": symbols}, names)
    X, y = model_matrix(study.formula, study.samples), edgeR.calcNormFactors(edgeR.DGEList(study.counts))
    v, sets = limma.voom(y, X), gene_sets(names, len(names) // 10, rng)
    linear, texts = limma.lmFit(v, X), [f"{name} - {X.columns[1]}" for name in X.columns[2:4]]
    fit, files = limma.eBayes(linear), [folder / f"{name}.tsv" for name in study.counts]
    for file, (_, counts) in zip(files, study.counts.items(), strict=True):
        counts.rename("count").to_csv(file, sep="\t", index_label="gene")
    made = {"X": X, "y": y, "v": v, "E": v.E, "fit": fit, "p": fit.p_value.iloc[:, 1], "files": files}
    return made | {
        "linear": linear,
        "variances": fit.sigma**2,
        "texts": texts,
        "L": limma.makeContrasts(contrasts=texts, levels=X),
        "form": study.formula,
        "samples": study.samples,
        "genes": genes,
        "sets": sets,
        "index": limma.ids2indices(sets, names),
    }


def _times(study: Study, jobs: dict[str, Callable[..., object]]) -> Iterator[tuple[float, float | None]]:
    with tempfile.TemporaryDirectory() as folder:
        variables = _variables(study, Path(folder))
        members = pd.Series(variables["sets"], name="gene").explode().rename_axis("set").reset_index()
        tables = {
            "counts": study.counts,
            "samples": study.samples,
            "genes": variables["genes"],
            "sets": members,
        }
        theirs = r_jobs(
            Path(__file__).with_suffix(".R"),
            tables | {"jobs": pd.DataFrame({"code": list(jobs)})},
            study.formula,
        )
        for number, job in enumerate(jobs.values()):
            yield on_one_thread(partial(job, **variables)), theirs.get(str(number))


def functions() -> Iterator[Row]:
    """Each of the other functions on 5,000 genes by 24 samples and on 20,000 by 200. R's are CPU times."""
    return _table(_JOBS)


def steps() -> Iterator[Row]:
    """The chain's steps one by one, on 5,000 genes by 24 samples and on 20,000 by 200. R's are CPU times."""
    return _table(_STEPS)


def floors() -> Iterator[Row]:
    """Not our functions, but only the NumPy or pandas call that each needs. No program on those is faster."""
    return _table(_FLOORS)


def _table(jobs: dict[str, Callable[..., object]]) -> Iterator[Row]:
    lines = {line: job for line, job in jobs.items() if SETTINGS.wants(line)}
    small, large = (list(_times(_study(*size), lines)) for size in (("small", 5_000), ("cohort", 20_000)))
    for line, *pairs in zip(lines, small, large, strict=True):
        row = {"R's call": f"`{line}`"}
        for size, (ours, theirs) in zip(("Small", "Large"), pairs, strict=True):
            row |= {size: duration(ours), f"{size}, against R": ratio(theirs, ours)}
        yield row
