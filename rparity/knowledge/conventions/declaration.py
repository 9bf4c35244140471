"""What is written down about a convention."""

from dataclasses import dataclass

LIMMA = ("limma",)


@dataclass(frozen=True)
class Convention:
    """One thing that R does. The R function `probe_some_name` finds `some-name` by experiment.

    Attributes:
        name: Its key in `CONVENTIONS`.
        question: What the probe's value answers.
        statement: What R does.
        method: How the probe finds the value.
        cytepool: What cytepool does.
        needs: The R packages that the probe runs.
        resolution: The relative change in a numeric value that the probe can tell from none.

    >>> from rparity.knowledge.conventions import CONVENTIONS
    >>> CONVENTIONS["satterthwaite-from-samples"].needs
    ('variancePartition',)
    """

    name: str
    question: str
    statement: str
    method: str
    cytepool: str = "The same."
    needs: tuple[str, ...] = ("variancePartition",)
    resolution: float = 1e-6
