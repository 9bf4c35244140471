"""cytepool.compat's variancePartition beside R's, and its chain beside the labelled analysis."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cytepool
from cytepool.compat import edgeR, model_matrix, variancePartition
from cytepool.formula import parse_formula
from cytepool.simulate import Study, simulate_study
from validation.benchmarks.compat import on_one_thread
from validation.benchmarks.dream import SEED
from validation.benchmarks.r_peer import r_jobs
from validation.benchmarks.timing import SETTINGS, Row, duration, ratio

_PARTS = "~ (1|donor) + (1|group)"
_GENES = 48


def _chain(study: Study) -> pd.DataFrame:
    y = edgeR.DGEList(study.counts)
    design = model_matrix(str(parse_formula(study.formula).fixed_only()), study.samples)
    y = edgeR.calcNormFactors(y.subset(edgeR.filterByExpr(y, design), keep_lib_sizes=False))
    v = variancePartition.voomWithDreamWeights(y, study.formula, study.samples)
    fit = variancePartition.eBayes(variancePartition.dream(v, study.formula, study.samples))
    return variancePartition.topTable(fit, study.coef, number=np.inf)


def _labelled(study: Study) -> pd.DataFrame:
    result = cytepool.dream_voom(study.counts, study.formula, samples=study.samples, like_r=True)
    return result.top_table(study.coef)


def chain() -> Iterator[Row]:
    """From DGEList to dream's topTable, beside `dream_voom(like_r=True)`: 20,000 genes, one thread."""
    for name in ("paired", "small", "cohort"):
        study = simulate_study(name, n_features=20_000, seed=SEED)
        ours, labelled = (on_one_thread(partial(job, study)) for job in (_chain, _labelled))
        row = {"Study": name, "compat": duration(ours), "Labelled": duration(labelled)}
        yield row | {"compat over labelled": f"{ours / labelled:.2f}"}


def _jobs(study: Study, n_many: int) -> dict[str, Callable[[], object]]:
    """For each line of R, the same in Python, on the variables of compat_dream.R."""
    model, parts = (study.formula, study.samples), (_PARTS, study.samples)
    v = variancePartition.voomWithDreamWeights(study.counts, *model)
    mixed, models = variancePartition.dream(v, *model), variancePartition.fitVarPartModel(v, *parts)
    fit, rows = variancePartition.eBayes(mixed), np.arange(n_many) % _GENES
    many, fractions = fit[rows, :], variancePartition.extractVarPart(models).take(rows)
    many.index = [f"g{number}" for number in range(n_many)]
    one = variancePartition.fitVarPartModel(v, "~ age + rin + (1|donor)", study.samples)[v.index[0]]
    sets = {start: fit.index[start : start + 4] for start in range(0, _GENES, 4)}
    return {
        "voomWithDreamWeights(counts, form, samples)": partial(
            variancePartition.voomWithDreamWeights, study.counts, *model
        ),
        "makeContrastsDream(form, samples, contrasts = coef)": partial(
            variancePartition.makeContrastsDream, *model, contrasts=study.coef
        ),
        "getContrast(v, form, samples, coef)": partial(variancePartition.getContrast, v, *model, study.coef),
        "dream(v, form, samples)": partial(variancePartition.dream, v, *model),
        "topTable(eBayes(mixed), coef)": lambda: variancePartition.topTable(
            variancePartition.eBayes(mixed), study.coef
        ),
        "topTable(many, coef, Inf)": partial(variancePartition.topTable, many, study.coef, np.inf),
        "getTreat(many, coef = coef)": partial(variancePartition.getTreat, many, coef=study.coef),
        "residuals(fit, v, type = 'pearson')": partial(variancePartition.residuals, fit, v, "pearson"),
        "diffVar(fit)": partial(variancePartition.diffVar, fit),
        "vcov(fit, v)": partial(variancePartition.vcov, fit, v),
        "mvTest(fit, v, sets, coef)": partial(variancePartition.mvTest, fit, v, sets, study.coef),
        "mvTest(fit, v, sets, coef, 'FE')": partial(variancePartition.mvTest, fit, v, sets, study.coef, "FE"),
        "fitExtractVarPartModel(v, parts, samples)": partial(
            variancePartition.fitExtractVarPartModel, v, *parts
        ),
        "fitVarPartModel(v, parts, samples, fxn = logLik)": partial(
            variancePartition.fitVarPartModel, v, *parts, fxn=lambda model: model.log_likelihood
        ),
        "extractVarPart(models)": partial(variancePartition.extractVarPart, models),
        "sortCols(fractions)": partial(variancePartition.sortCols, fractions),
        "canCorPairs(~ donor + group + sex + age + rin, samples)": partial(
            variancePartition.canCorPairs, "~ donor + group + sex + age + rin", study.samples
        ),
        "colinearityScore(model)": partial(variancePartition.colinearityScore, one),
        "varPartConfInf(v[1:2, ], parts, samples, nsim = 200)": partial(
            variancePartition.varPartConfInf, v[:2, :], *parts, nsim=200
        ),
    }


def functions() -> Iterator[Row]:
    """variancePartition's functions on 48 genes, by 24 samples and by 200. R's are CPU times.

    `many` and `fractions` repeat those genes' results to make 5,000 rows, or 20,000.
    """
    rows: dict[str, Row] = {}
    for size, name, n_many in ("Small", "small", 5_000), ("Large", "cohort", 20_000):
        study = simulate_study(name, n_features=_GENES, seed=SEED)
        jobs = {line: job for line, job in _jobs(study, n_many).items() if SETTINGS.wants(line)}
        tables = {
            "counts": study.counts,
            "samples": study.samples,
            "jobs": pd.DataFrame({"code": list(jobs)}),
        }
        theirs = r_jobs(
            Path(__file__).with_suffix(".R"), tables, study.formula, _PARTS, study.coef, str(n_many)
        )
        for number, (line, job) in enumerate(jobs.items()):
            ours, row = on_one_thread(job), rows.setdefault(line, {"R's call": f"`{line}`"})
            row |= {size: duration(ours), f"{size}, against R": ratio(theirs.get(str(number)), ours)}
    yield from rows.values()
