"""Mixed models with moderated tests."""

from functools import partial

from rparity.analyses.dream.cases import Dream, DreamVoom
from rparity.analyses.dream.catalogue import CASES
from rparity.analyses.dream.faults import FAULTS
from rparity.analyses.limma.cases import Limma, LimmaVoom
from rparity.analyses.study.checking import check_call
from rparity.analyses.study.generation import random_tests
from rparity.engine import Folder, Series

_draw = partial(random_tests, analysis=DreamVoom, mixed=True)

_CHECKS = {
    each.analysis: partial(check_call, each, on_counts, mixed=DreamVoom)
    for each, on_counts in {
        Limma: LimmaVoom,
        LimmaVoom: LimmaVoom,
        Dream: DreamVoom,
        DreamVoom: DreamVoom,
    }.items()
}
"""limma's are here too, because a block is fitted as a random intercept by default."""

FOLDER = Folder(
    (Dream, DreamVoom),
    CASES,
    FAULTS,
    {"lme4": Series(_draw, 3, 1000, without=("variancePartition",)), "dream": Series(_draw, 6, 300)},
    _CHECKS,
)
