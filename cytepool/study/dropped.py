"""The record of what an analysis left out, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

Kind = Literal["sample", "feature", "cell type", "term", "test", "cell"]


@dataclass(frozen=True, eq=False)
class Dropped:
    """The `names` of one `kind` that one `rule` left out, in one cell type or in all."""

    kind: Kind
    names: Sequence[object] | pd.Index
    rule: str
    cell_type: str | None = None


def dropped_table(records: Sequence[Dropped]) -> pd.DataFrame:
    """One row for each name: its kind, the name, the rule and the cell type."""
    rows = [(each.kind, name, each.rule, each.cell_type) for each in records for name in each.names]
    return pd.DataFrame(rows, columns=["kind", "name", "rule", "cell_type"])
