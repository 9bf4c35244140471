"""Shorthand for writing the catalogue."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from cytepool.arrays import Floats
from rparity.cases import Case, Options

Ingredients = tuple[str, pd.DataFrame | None, pd.DataFrame, str, Options, Floats | None]


def analysis(
    name: str,
    data: pd.DataFrame | None,
    samples: pd.DataFrame,
    formula: str,
    weights: Floats | None = None,
    **options: Any,
) -> Ingredients:
    """All of a case but its name."""
    return name, data, samples, formula, Options(**options), weights


class Shelf(dict[str, Callable[[], Case]]):
    """Cases by name. As a decorator, adds a function's case under the function's name."""

    def __call__(self, recipe: Callable[[], Ingredients]) -> Callable[[], Ingredients]:
        self.add(recipe.__name__, recipe)
        return recipe

    def add(self, name: str, recipe: Callable[..., Ingredients], *arguments: Any) -> None:
        """Add the case that `recipe` makes of `arguments`."""
        self[name] = lambda: Case(name, *recipe(*arguments))
