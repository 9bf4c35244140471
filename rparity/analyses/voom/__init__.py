"""The filter, the normalisation and the precision weights, with which every analysis of counts starts."""

from functools import partial

from rparity.analyses.study import simulation
from rparity.analyses.study.checking import check_call
from rparity.analyses.voom.cases import Voom
from rparity.engine import Case, Fault, Folder, Shelf
from rparity.engine.faults import forcing

CASES = Shelf()


def _weights(name: str, formula: str, n_genes: int, quality_weights: bool) -> Case:
    samples = simulation.repeated_measures(5, 2, seed=40)
    counts = simulation.counts(samples, n_genes, seed=40, depth=30)
    return Voom.of(name, counts, samples, formula, quality_weights=quality_weights)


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
]

FOLDER = Folder([Voom], CASES, FAULTS, checks={"voom": partial(check_call, Voom, Voom)})
