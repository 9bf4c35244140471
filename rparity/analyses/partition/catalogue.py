"""Variance partitions."""

from rparity.analyses.partition.cases import Partition, PartitionVoom
from rparity.analyses.study import simulation
from rparity.engine import Case, Shelf

CASES = Shelf()


def _partition(name: str, formula: str, weighted: bool) -> Case:
    samples = simulation.repeated_measures(9, 4, seed=30).iloc[:-2]
    effects, slopes = ["donor", "batch", "group"], [("time", "donor")]
    values = simulation.log_expression(samples, 24, effects=effects, slopes=slopes, seed=30)
    weights = simulation.uneven_weights(values.shape, seed=30) if weighted else None
    return Partition.of(name, values, samples, formula, weights)


for _name, _formula, _weighted in (
    ("mixed", "~ age + rin + (1|donor) + (1|batch) + (1|group)", False),
    ("mixed_weighted", "~ rin + (1|site/donor) + (1|batch)", True),
    ("slopes", "~ time + (1 + time|donor) + (1|batch)", False),
    ("fixed", "~ group + batch + age + rin", False),
    ("fixed_weighted", "~ group * time + batch", True),
):
    CASES.add(f"partition_{_name}", _partition, _formula, _weighted)


@CASES
def partition_from_counts(name: str) -> Case:
    samples = simulation.repeated_measures(8, 3, seed=31)
    counts = simulation.counts(samples, 24, effects=["donor", "visit"], seed=31)
    return PartitionVoom.of(name, counts, samples, "~ rin + (1|donor) + (1|visit)")


@CASES
def partition_within_levels(name: str) -> Case:
    samples = simulation.repeated_measures(14, 6, seed=32)
    samples["tissue"] = (["blood", "liver", "skin"] * len(samples))[: len(samples)]
    samples["pair"] = samples["donor"].astype(str) + samples["tissue"]
    values = simulation.log_expression(samples, 12, effects=["donor", "pair", "tissue", "batch"], seed=32)
    formula = "~ (tissue + 0|donor) + age + (1|tissue) + (1|batch)"
    return Partition.of(name, values, samples.drop(columns="pair"), formula, None)
