"""Variance partitions."""

from rparity import studies
from rparity.catalogue.building import Ingredients, Shelf, analysis

CASES = Shelf()


def _partition(formula: str, weighted: bool) -> Ingredients:
    samples = studies.repeated_measures(9, 4, seed=30).iloc[:-2]
    effects, slopes = ["donor", "batch", "group"], [("time", "donor")]
    values = studies.log_expression(samples, 24, effects=effects, slopes=slopes, seed=30)
    weights = studies.uneven_weights(values.shape, seed=30) if weighted else None
    return analysis("variance_partitioning", values, samples, formula, weights)


for _name, _formula, _weighted in (
    ("mixed", "~ age + rin + (1|donor) + (1|batch) + (1|group)", False),
    ("mixed_weighted", "~ rin + (1|site/donor) + (1|batch)", True),
    ("slopes", "~ time + (1 + time|donor) + (1|batch)", False),
    ("fixed", "~ group + batch + age + rin", False),
    ("fixed_weighted", "~ group * time + batch", True),
):
    CASES.add(f"partition_{_name}", _partition, _formula, _weighted)


@CASES
def partition_from_counts() -> Ingredients:
    samples = studies.repeated_measures(8, 3, seed=31)
    counts = studies.counts(samples, 24, effects=["donor", "visit"], seed=31)
    return analysis("variance_partitioning_voom", counts, samples, "~ rin + (1|donor) + (1|visit)")
