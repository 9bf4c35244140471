import numpy as np
import pytest

from cytepool.errors import InputError
from cytepool.stats import filter_by_expression, filter_by_pooled_count


def samples_needed(n, *args, **options):
    """Feature k is expressed in k + 1 samples."""
    counts = 100 * np.triu(np.ones((n, n)))
    return filter_by_expression(counts, *args, library_sizes=np.full(n, 1e6), **options).argmax() + 1


@pytest.mark.parametrize(("size", "needed"), [(3, 3), (10, 10), (11, 11), (20, 17), (110, 80)])
def test_the_smallest_group_sets_the_samples_needed(size, needed):
    group = np.repeat([0, 1], [size, size + 5])
    assert samples_needed(len(group), group=group) == needed
    assert samples_needed(len(group), np.column_stack([group * 0 + 1, group])) == needed
    assert samples_needed(len(group), np.column_stack([1 - group, group, 1e-9 * group])) == needed


def test_a_group_outranks_a_design_and_neither_means_one_group():
    assert samples_needed(8, np.ones((8, 1)), group=list("aabbbbbb")) == 2
    assert samples_needed(8) == 8
    assert samples_needed(30, min_prop=0.4) == 18


def test_counts_are_judged_per_million_and_in_total():
    counts = np.array([[10, 9, 10], [0, 0, 4], [0, 20, 0]], dtype=np.uint8)
    options = {"group": list("abc"), "library_sizes": [2e6, 1e6, 5e6]}
    assert filter_by_expression(counts, **options).tolist() == [False, False, False]
    assert filter_by_expression(counts, min_total_count=10, **options).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": ["a"]}, "each of 2 samples"),
        ({"group": ["a", None]}, "missing for sample 1"),
        ({"design": np.ones((3, 1))}, "3 samples"),
        ({"min_prop": 2}, "min_prop"),
        ({"min_count": -1}, "min_count"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        filter_by_expression([[1, 2], [3, 4]], **options)


def test_the_pooled_filter_follows_the_depth_of_the_libraries():
    counts = np.array([[1, 2, 9, 11]] * 10)

    def kept(size, **options):
        return filter_by_pooled_count(counts, library_sizes=np.full(10, size), **options).tolist()

    assert kept(1e5) == [False, True, True, True]
    assert kept(1e7) == [False, False, False, True]
    assert kept(1e5, min_total_count=21) == [False, False, True, True]
