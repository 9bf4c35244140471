"""dream and the variance partition beside variancePartition: the built-in studies, then other shapes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cytepool
from cytepool.simulate import STUDIES, Study, simulate_counts, simulate_study
from validation.benchmarks.r_peer import r_seconds
from validation.benchmarks.timing import SETTINGS, Row, duration, logged, ratio, seconds, versus

SEED = 2027
"""Not a seed that the solver was tuned on."""

_GENES = {"atlas": (20_000, 40), "pooled": (20_000, 60), "consortium": (2_000, 6), "covariates": (10_000, 30)}
"""How many cytepool and R analyse, where that is not 20,000 and 100."""


def table(
    study: Study, n_threads: int = 1, analysis: Any = cytepool.dream_voom, **options: Any
) -> pd.DataFrame:
    """From a study's values to its table."""
    result = analysis(study.counts, study.formula, samples=study.samples, n_threads=n_threads, **options)
    return result.top_table(study.coef)


def _warm_up() -> None:
    table(simulate_study("paired", n_features=200))


def studies() -> Iterator[Row]:
    """Counts to table under the defaults, beside voomWithDreamWeights, dream and eBayes."""
    _warm_up()
    for name in filter(SETTINGS.wants, STUDIES):
        n_genes, in_r = _GENES.get(name, (20_000, 100))
        study, tables = simulate_study(name, n_features=n_genes, seed=SEED), {}

        def run(n_threads: int, study: Study = study, tables: dict[int, pd.DataFrame] = tables) -> None:
            tables[n_threads] = table(study, n_threads)

        one = seconds(partial(run, 1), repeats=7, enough=6)
        two = None if SETTINGS.cpu_time else seconds(partial(run, 2), repeats=7, enough=4)
        if two:
            pd.testing.assert_frame_equal(tables[1], tables[2], check_exact=True)
        theirs = r_seconds("dream_voom", study, genes=in_r)
        yield {
            "Study": name,
            "Samples": f"{len(study.samples):,}",
            "Genes": f"{n_genes:,}",
            "cytepool": duration(one),
            "R": duration(theirs),
            "Ratio": ratio(theirs, one),
            "Two threads": ratio(one, two) if two else duration(None),
        }


def random_study(
    n_samples: int, factors: dict[str, int], n_covariates: int = 0, random: str = "", n_genes: int = 2_000
) -> Study:
    """A study whose `factors` have levels that fall at random. By default each has a random intercept."""
    rng = np.random.default_rng(SEED)
    levels = {
        name: [f"{name}{code}" for code in rng.permutation(np.arange(n_samples) % size)]
        for name, size in (factors | {"group": 2}).items()
    }
    covariates = {f"x{index}": rng.normal(size=n_samples) for index in range(n_covariates)}
    samples = pd.DataFrame(levels | covariates, index=[f"s{index}" for index in range(n_samples)])
    formula = " + ".join(
        ["~ group", *covariates, *([random] if random else [f"(1|{name})" for name in factors])]
    )
    counts, effects = simulate_counts(samples, formula, n_features=n_genes, seed=SEED)
    return Study(counts, samples, formula, "groupgroup1", effects)


_SHAPES: dict[str, tuple[Callable[[], Study], int]] = {
    "ten random terms, 200 samples": (
        partial(random_study, 200, {f"f{size}_": size for size in (60, 20, 12, 10, 8, 6, 5, 4, 3, 2)}),
        12,
    ),
    "500 by 200 crossed levels, 2,000 samples": (
        partial(random_study, 2_000, {"donor": 500, "pool": 200}),
        12,
    ),
    "300 by 300 crossed levels, 1,500 samples": (
        partial(random_study, 1_500, {"donor": 300, "pool": 300}),
        12,
    ),
    "100 fixed columns, 400 samples": (partial(random_study, 400, {"donor": 200}, 98), 20),
    "40 fixed columns, 200 samples": (partial(random_study, 200, {"donor": 100}, 38), 60),
    "slopes crossed with 100 pools, 600 samples": (
        partial(random_study, 600, {"donor": 150, "pool": 100}, 1, "(1 + x0|donor) + (1|pool)"),
        20,
    ),
    "three slopes, 400 samples": (
        partial(random_study, 400, {"donor": 40}, 3, "(1 + x0 + x1 + x2|donor)"),
        20,
    ),
    "an interaction of 50 by 8 levels, 1,200 samples": (
        partial(
            random_study, 1_200, {"donor": 50, "region": 8}, 2, "(1|donor) + (1|region) + (1|donor:region)"
        ),
        30,
    ),
}
"""Each shape's study, and how many of its genes R analyses."""


def partitions() -> Iterator[Row]:
    """variance_partitioning beside fitExtractVarPartModel: 20,000 genes of a study, 2,000 of a shape."""
    _warm_up()
    named = {
        "small": "~ (1|group) + (1|donor)",
        "crossed": "~ age + rin + (1|donor) + (1|batch) + (1|region) + (1|sex)",
    }
    for name in filter(SETTINGS.wants, [*named, *list(_SHAPES)[:6]]):
        make, in_r = _SHAPES.get(name, (partial(simulate_study, name, seed=SEED), 60))
        study = logged(make())
        study = replace(study, formula=named.get(name, study.formula.replace("~ group + ", "~ ")))
        ours = partial(
            cytepool.variance_partitioning, study.counts, study.formula, samples=study.samples, n_threads=1
        )
        yield versus(name, seconds(ours, enough=3), r_seconds("variance_partitioning", study, genes=2 * in_r))


def shapes() -> Iterator[Row]:
    """Shapes where a fast path might end: 2,000 genes unless stated."""
    _warm_up()
    for name in filter(SETTINGS.wants, _SHAPES):
        make, in_r = _SHAPES[name]
        study = make()
        yield versus(
            name, seconds(partial(table, study), enough=3), r_seconds("dream_voom", study, genes=in_r)
        )
    if SETTINGS.wants("cohort"):
        yield from _cohort_variants()


def _cohort_variants() -> Iterator[Row]:
    cohort = simulate_study("cohort", n_features=2_000, seed=SEED)
    names = cohort.effects.columns[1:]
    rows = np.random.default_rng(SEED).normal(size=(30, len(names)))
    contrasts = pd.DataFrame(rows, [f"c{index}" for index in range(30)], names)
    contrasts.insert(0, cohort.effects.columns[0], 0.0)

    def every_contrast() -> list[pd.DataFrame]:
        result = cytepool.dream_voom(
            cohort.counts, cohort.formula, samples=cohort.samples, contrasts=contrasts, n_threads=1
        )
        return [result.top_table(name) for name in contrasts.index]

    in_r = partial(r_seconds, "dream_voom", cohort, genes=30)
    yield versus("cohort, 30 contrasts", seconds(every_contrast), in_r(contrasts=contrasts))
    yield versus(
        "cohort, Kenward-Roger in R too", seconds(partial(table, cohort)), in_r(ddf="Kenward-Roger", genes=12)
    )
    gapped = logged(cohort)
    gapped = replace(
        gapped, counts=gapped.counts.mask(np.random.default_rng(SEED).random(gapped.counts.shape) < 0.05)
    )
    ours = seconds(partial(table, gapped, analysis=cytepool.dream))
    yield versus("cohort, dream with 5% missing", ours, r_seconds("dream", gapped, genes=60))
    few = simulate_study("cohort", n_features=50, seed=SEED)
    yield versus("cohort, only 50 genes", seconds(partial(table, few)), r_seconds("dream_voom", few))
