"""Random choices that shrink towards the plain option."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

Item = TypeVar("Item")


def chance(rng: Random, percent: int) -> bool:
    """True about `percent` times in a hundred."""
    return rng.randint(0, 99) >= 100 - percent


def some(rng: Random, items: Sequence[Item], least: int, most: int) -> list[Item]:
    """Between `least` and `most` different items, or as many as there are."""
    left = list(items)
    return [left.pop(rng.randint(0, len(left) - 1)) for _ in range(min(rng.randint(least, most), len(left)))]
