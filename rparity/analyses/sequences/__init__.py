"""Sequences of calls of edgeR and limma against `cytepool.compat`, with subsets and edits between them."""

from functools import partial

from rparity.analyses.sequences.cases import CallSequence
from rparity.analyses.sequences.catalogue import CASES
from rparity.analyses.sequences.generation import random_sequence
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
]

SERIES = {
    "sequence": Series(random_sequence, 40, 2_000),
    "sequence_for_any_r": Series(partial(random_sequence, is_new=False), 40, 0),
}

FOLDER = Folder((CallSequence,), CASES, FAULTS, SERIES)
