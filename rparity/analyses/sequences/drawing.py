"""A sequence while it is being drawn: its steps so far, and the arguments that any step may ask for."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any, TypeVar

from rparity.analyses.sequences.cases import Script, Variable
from rparity.engine.choices import chance

Item = TypeVar("Item")

SAMPLES, ANNOTATION = Variable(("samples",)), Variable(("annotation",))


class Drawing:
    """Choices shrink towards R's defaults and towards fewer steps.

    Attributes:
        add: Adds a step.
        is_new: Whether steps may use what limma 3.54 and edgeR 3.40 lack, or compute in another way.
        coefficients: The names of the columns of the design, or of the fit once it has contrasts.
    """

    def __init__(self, rng: Random, is_new: bool) -> None:
        self.rng, self.is_new, self.add = rng, is_new, Script()
        self.coefficients: list[str] = []

    def chance(self, percent: int) -> bool:
        """True about `percent` times in a hundred."""
        return chance(self.rng, percent)

    def one(self, *values: Item) -> Item:
        """One of the values."""
        return values[self.rng.randint(0, len(values) - 1)]

    def maybe(self, *values: Any, percent: int = 30) -> Any:
        """Mostly None, for R's default, or else one of the values. A function among them makes its value."""
        value = self.one(*values) if self.chance(percent) else None
        return value() if callable(value) else value

    def newer(self, *values: Any, percent: int = 30) -> Any:
        """`maybe`, for an argument that older versions lack."""
        return self.maybe(*values, percent=percent) if self.is_new else None

    def through(
        self, x: Variable, moves: Sequence[Callable[["Drawing", Variable], Variable | None]], most: int
    ) -> Variable:
        """Make up to `most` of the moves. One that gives nothing leaves `x` as it is."""
        for _ in range(self.rng.randint(0, most)):
            x = self.one(*moves)(self, x) or x
        return x

    def samples(self, x: Variable) -> Variable:
        """The table of the samples that `x` still has."""
        return self.add("of_samples", x=SAMPLES, other=x)

    def per_sample(self, column: str, x: Variable) -> Callable[[], Variable]:
        """What makes a column of that table."""
        return lambda: self.samples(x) / column

    def per_gene(self, column: str, x: Variable) -> Callable[[], Variable]:
        """What makes a column of the annotation of the genes that `x` still has."""
        return lambda: self.add("like", x=self.add("vector", x=ANNOTATION, column=column), other=x)

    def per_value(self, name: str, x: Variable) -> Callable[[], Variable]:
        """What makes an input's values for the genes and samples that `x` still has."""
        return lambda: self.add("like", x=self.add("matrix", x=Variable((name,))), other=x)

    def any_weights(self, x: Variable, percent: int = 25) -> Variable | None:
        """Perhaps weights: for each value or for each sample."""
        return self.maybe(self.per_value("weights", x), self.per_sample("factor", x), percent=percent)

    def blocks(self, x: Variable, percent: int = 20) -> dict[str, Any]:
        """Perhaps a block and its correlation."""
        if not self.chance(percent):
            return {}
        return {"block": self.samples(x) / "donor", "correlation": self.one(0.3, -0.1, 0.8)}

    def some_genes(self) -> dict[str, Any]:
        """The rows of a subset: by a mask, by names or by a slice. The first 16 genes are never lost."""
        return self.one(
            {"rows": [True] * 16 + [False, True, True]},
            {"first": 24},
            {"rows": [f"g{k}" for k in range(16, 0, -1)]},
        )
