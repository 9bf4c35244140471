"""Linear models with moderated tests. dream shares their prior, tables and last stage."""

from functools import partial

from rparity.analyses.limma.cases import Limma, LimmaVoom
from rparity.analyses.limma.catalogue import CASES
from rparity.analyses.limma.faults import FAULTS
from rparity.analyses.study.generation import random_tests
from rparity.engine import Folder, Series

FOLDER = Folder(
    (Limma, LimmaVoom),
    CASES,
    FAULTS,
    {"limma": Series(partial(random_tests, analysis=LimmaVoom, mixed=False), 40, 1000)},
)
