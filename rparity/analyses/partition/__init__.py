"""The share of each gene's variance that each term explains."""

from functools import partial
from random import Random

import pandas as pd

from rparity.analyses.partition.cases import Partition, PartitionVoom
from rparity.analyses.partition.catalogue import CASES
from rparity.analyses.study.checking import check_call
from rparity.analyses.study.generation import COVARIATES, FIXED, random_formula, random_study
from rparity.engine import Case, Fault, Folder, Series
from rparity.engine.choices import chance
from rparity.engine.faults import forcing, scaling


def _random_partition(rng: Random, n_features: int) -> Case:
    def draw_formula(samples: pd.DataFrame) -> str:
        mixed = not chance(rng, 25)
        return random_formula(rng, samples, COVARIATES if mixed else FIXED, mixed, intercept=True)

    return random_study(rng, n_features, PartitionVoom, draw_formula)


FAULTS = [
    Fault(
        "a partition is by REML",
        "partition_mixed",
        "fit",
        "cytepool.stats.variance_fractions",
        forcing(method="reml"),
    ),
    Fault(
        "fractions with slopes are too small",
        "partition_slopes",
        "fit",
        "cytepool.stats.variance_fractions",
        scaling("fractions", 0.999),
    ),
    Fault(
        "like_r averages the variances of a factor's levels",
        "partition_within_levels",
        "end to end",
        "cytepool.variance_partitioning",
        forcing(average_levels=True),
    ),
    Fault(
        "a partition ignores its weights",
        "partition_fixed_weighted",
        "end to end",
        "cytepool.variance_partitioning",
        forcing(weights=None),
    ),
]

FOLDER = Folder(
    (Partition, PartitionVoom),
    CASES,
    FAULTS,
    {"partition": Series(_random_partition, 4, 60)},
    {each.analysis: partial(check_call, each, PartitionVoom) for each in (Partition, PartitionVoom)},
)
