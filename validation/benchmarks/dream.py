"""dream and the variance partition beside variancePartition: the built-in studies, then other shapes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool.simulate import STUDIES, Study, simulate_counts, simulate_study
from validation.benchmarks.r_peer import r_seconds
from validation.benchmarks.timing import Row, duration, logged, ratio, seconds, versus

SEED = 2027
"""Not a seed that the solver was tuned on."""


def table(
    study: Study, n_threads: int = 1, analysis: Any = cytepool.dream_voom, **options: Any
) -> pd.DataFrame:
    """From a study's values to its table."""
    result = analysis(study.counts, study.formula, samples=study.samples, n_threads=n_threads, **options)
    return result.top_table(study.coef)


def studies() -> Iterator[Row]:
    """Counts to table, 20,000 genes, beside voomWithDreamWeights, dream and eBayes."""
    table(simulate_study("paired", n_features=200))
    for name in STUDIES:
        study = simulate_study(name, seed=SEED)
        one, two = (seconds(partial(table, study, n_threads), enough=20) for n_threads in (1, 2))
        head = replace(study, counts=study.counts.head(3_000))
        pd.testing.assert_frame_equal(table(head, 1), table(head, 2), check_exact=True)
        theirs = r_seconds("dream_voom", study, genes=100)
        yield {
            "Study": name,
            "Samples": f"{len(study.samples):,}",
            "cytepool": duration(one),
            "R": duration(theirs),
            "Ratio": ratio(theirs, one),
            "Two threads": ratio(one, two),
        }


def partitions() -> Iterator[Row]:
    """variance_partitioning of 20,000 genes beside fitExtractVarPartModel."""
    for name, formula in {
        "small": "~ (1|group) + (1|donor)",
        "crossed": "~ age + rin + (1|donor) + (1|batch) + (1|region) + (1|sex)",
    }.items():
        study = replace(logged(simulate_study(name, seed=SEED)), formula=formula)
        ours = partial(
            cytepool.variance_partitioning, study.counts, formula, samples=study.samples, n_threads=1
        )
        yield versus(name, seconds(ours), r_seconds("variance_partitioning", study, genes=100))


def _study(n_samples: int, factors: dict[str, int], n_covariates: int = 0) -> Study:
    """2,000 genes, with a random intercept for each of `factors`, whose levels fall at random."""
    rng = np.random.default_rng(SEED)
    levels = {
        name: [f"{name}{code}" for code in rng.permutation(np.arange(n_samples) % size)]
        for name, size in (factors | {"group": 2}).items()
    }
    covariates = {f"x{index}": rng.normal(size=n_samples) for index in range(n_covariates)}
    samples = pd.DataFrame(levels | covariates, index=[f"s{index}" for index in range(n_samples)])
    formula = " + ".join(["~ group", *covariates, *(f"(1|{name})" for name in factors)])
    counts, effects = simulate_counts(samples, formula, n_features=2_000, seed=SEED)
    return Study(counts, samples, formula, "groupgroup1", effects)


def shapes() -> Iterator[Row]:
    """Shapes where a fast path might end: 2,000 genes unless stated, and R on 30."""
    cohort = simulate_study("cohort", n_features=2_000, seed=SEED)
    names = cohort.effects.columns[1:]
    rows = np.random.default_rng(SEED).normal(size=(30, len(names)))
    contrasts = pd.DataFrame(rows, [f"c{index}" for index in range(30)], names)
    contrasts.insert(0, cohort.effects.columns[0], 0.0)
    sizes = (60, 20, 12, 10, 8, 6, 5, 4, 3, 2)
    plain: dict[str, Study] = {
        "ten random terms, 200 samples": _study(200, {f"f{size}_": size for size in sizes}),
        "500 by 200 crossed levels, 1,000 samples": _study(1_000, {"donor": 500, "pool": 200}),
        "500 by 200 crossed levels, 2,000 samples": _study(2_000, {"donor": 500, "pool": 200}),
        "40 fixed columns, 200 samples": _study(200, {"donor": 100}, n_covariates=38),
    }
    for name, study in plain.items():
        yield versus(name, seconds(partial(table, study)), r_seconds("dream_voom", study, genes=30))

    def every_contrast() -> list[pd.DataFrame]:
        result = cytepool.dream_voom(
            cohort.counts, cohort.formula, samples=cohort.samples, contrasts=contrasts, n_threads=1
        )
        return [result.top_table(name) for name in contrasts.index]

    in_r = partial(r_seconds, "dream_voom", cohort, genes=30)
    yield versus("cohort, 30 contrasts", seconds(every_contrast), in_r(contrasts=contrasts))
    ours = seconds(partial(table, cohort, ddf="kenward-roger"))
    yield versus("cohort, Kenward-Roger", ours, in_r(ddf="Kenward-Roger"))
    ours = seconds(partial(table, cohort, robust=True, trend=True))
    yield versus("cohort, robust with trend", ours, in_r(robust=True))
    gapped = logged(cohort)
    gapped = replace(
        gapped, counts=gapped.counts.mask(np.random.default_rng(SEED).random(gapped.counts.shape) < 0.05)
    )
    ours = seconds(partial(table, gapped, analysis=cytepool.dream))
    yield versus("cohort, dream with 5% missing", ours, r_seconds("dream", gapped, genes=30))
    for name in ("small", "cohort"):
        few = simulate_study(name, n_features=50, seed=SEED)
        yield versus(f"{name}, 50 genes", seconds(partial(table, few)), r_seconds("dream_voom", few))
