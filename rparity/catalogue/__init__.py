"""The one catalogue of simulated cases, which the tests, the recordings and the validation scripts share.

>>> CASES["dream_19_samples"]().design.n_samples
19
"""

from collections.abc import Callable

from rparity.cases import Case
from rparity.catalogue import designs, linear, mixed, partitions

CASES: dict[str, Callable[[], Case]] = {
    **designs.CASES,
    **linear.CASES,
    **mixed.CASES,
    **partitions.CASES,
}
"""For each name, the function that builds the case."""
