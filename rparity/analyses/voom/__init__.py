"""The filter, the normalisation and the precision weights, with which every analysis of counts starts."""

from functools import partial

import numpy as np

from rparity.analyses.study import simulation
from rparity.analyses.study.checking import RESULT, check_call
from rparity.analyses.voom import centering
from rparity.analyses.voom.cases import Voom
from rparity.engine import Case, Fault, Folder, Shelf
from rparity.engine.faults import forcing

CASES = Shelf()


def _weights(name: str, formula: str, n_genes: int, quality_weights: bool) -> Case:
    samples = simulation.repeated_measures(5, 2, seed=40)
    counts = simulation.counts(samples, n_genes, seed=40, depth=30)
    return Voom.of(name, counts, samples, formula, quality_weights=quality_weights)


def _shallow(name: str) -> Case:
    """One group has a tenth of the reads, and at the second visit a third of the genes are higher."""
    samples, rng = simulation.repeated_measures(4, 2, seed=41), np.random.RandomState(41)
    counts = simulation.counts(samples, 800, effects=(), seed=41, depth=60)
    is_lower = np.outer(np.arange(800) % 3 == 0, samples["visit"] == "v1")
    kept = np.where(is_lower, 0.5, 1) * np.where(samples["group"] == "control", 0.5, 0.05)
    return Voom.of(name, counts * 0 + rng.binomial(counts, kept), samples, "~ group + visit")


CASES.add("weights_shallow", _shallow)
CASES.add("weights_linear", _weights, "~ group + visit", 80, True)
CASES.add("weights_mixed", _weights, "~ visit + (1|donor)", 20, False)

FAULTS = [
    Fault(
        "the filter has another threshold",
        "weights_linear",
        "filter",
        "cytepool.stats.filter_by_expression",
        forcing(min_count=9),
    ),
    Fault(
        "libraries are normalised by another method",
        "weights_linear",
        "normalisation",
        "cytepool.stats.normalization_factors",
        lambda true, counts, _, **options: true(counts, "RLE", **options),
    ),
    Fault(
        "a mixed model's weights come from REML fits",
        "weights_mixed",
        "weights",
        "cytepool.stats.voom_with_dream_weights",
        forcing(method="reml"),
    ),
    Fault(
        "voom ignores quality_weights",
        "weights_linear",
        "end to end",
        "cytepool.voom",
        forcing(quality_weights=False),
    ),
    *(
        Fault(name, "weights_shallow", stage, f"cytepool.{target}", wrapper, {"like_r": False})
        for name, stage, target, wrapper in (
            (
                "the filter drops low counts",
                RESULT,
                "stats.filter_by_pooled_count",
                forcing(min_total_count=40),
            ),
            (
                "factors come from genes with zeros",
                centering.STAGE,
                "stats.counts.centering._well_counted",
                lambda true, data, size: true(data, 1e300),
            ),
            ("no term is centred", centering.STAGE, "stats.counts.centering._agreed_mode", lambda *_: None),
            (
                "every term is centred",
                centering.STAGE,
                "stats.counts.centering._agreed_mode",
                lambda true, effects, variances: np.median(effects, axis=0),
            ),
            (
                "prior counts ignore the dispersion",
                centering.STAGE,
                "stats.counts.low_counts._dispersions",
                lambda true, *arguments: 0 * true(*arguments),
            ),
            ("voom does not centre", RESULT, "voom", forcing(centering=False)),
        )
    ),
]

FOLDER = Folder([Voom], CASES, FAULTS, checks={"voom": partial(check_call, Voom, Voom)})
