"""Sequences of calls of R's packages against `cytepool.compat`, with subsets and edits between them."""

from functools import partial

from rparity.analyses.sequences.cases import CallSequence, DreamSequence
from rparity.analyses.sequences.catalogue import CASES
from rparity.analyses.sequences.generation import random_sequence
from rparity.analyses.sequences.mixed_models import random_dream_sequence
from rparity.engine import Fault, Folder, Series
from rparity.engine.faults import forcing

_TUTORIAL = "sequence_of_a_tutorial"

FAULTS = [
    Fault(
        "a subset loses its library sizes",
        _TUTORIAL,
        "subset",
        "cytepool.compat.DGEList._take",
        lambda true, y, *chosen: (kept := true(y, *chosen)).copy(
            samples=kept.samples.assign(**{"lib.size": kept.counts.sum()})
        ),
    ),
    Fault("voom chooses its own span", _TUTORIAL, "voom", "cytepool.stats.voom", forcing(span=None)),
    Fault(
        "the prior resists outliers",
        _TUTORIAL,
        "eBayes",
        "cytepool.stats.moderated_statistics",
        forcing(robust=True),
    ),
    Fault(
        "the terms are counted from 0",
        "sequence_of_odd_designs",
        "lmFit",
        "cytepool.compat.limma.fitting.assigned_terms",
        lambda true, design: true(design) - 1,
    ),
    Fault(
        "dream fits by maximum likelihood",
        "sequence_of_dream",
        "dream",
        "cytepool.stats.fit_mixed_model",
        lambda true, values, design, weights, method, **rest: true(
            values, design, weights, "ml" if rest else method, **rest
        ),
    ),
    Fault(
        "a mixed model's voom ignores its prior count",
        "sequence_of_dream",
        "voomWithDreamWeights",
        "cytepool.stats.voom_with_dream_weights",
        forcing(prior_counts=0.5),
    ),
    Fault(
        "the intervals of the fractions are 50% ones",
        "sequence_of_dream",
        "varPartConfInf",
        "cytepool.stats.variance_fraction_intervals",
        forcing(level=0.5),
    ),
    Fault(
        "the null distribution of a shared effect is normal",
        "sequence_of_dream",
        "mvTest",
        "cytepool.stats.inference.multivariate._null_gamma",
        lambda true, size, df: (0.5, 2.0),
    ),
]

SERIES = {
    "sequence": Series(random_sequence, 40, 2_000),
    "sequence_for_any_r": Series(partial(random_sequence, is_new=False), 40, 0),
    "dream_sequence": Series(random_dream_sequence, 24, 150),
}

FOLDER = Folder((CallSequence, DreamSequence), CASES, FAULTS, SERIES)
