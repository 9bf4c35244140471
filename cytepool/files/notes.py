"""Say what was left out of a table, in words for a summary."""

from collections.abc import Collection

import pandas as pd

from cytepool.errors import listing

NOTES = "cytepool_notes"
"""The key of the notes in a sample table's `attrs`, or in an AnnData's `uns`."""


def note_on(names: Collection[object], fate: str) -> list[str]:
    """A note of what became of `names`, or none if there are none."""
    return [f"{fate}: {listing(names)}"] if len(names) else []


def noted(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The table, with more notes in its `attrs`."""
    if notes:
        table.attrs[NOTES] = (*table.attrs.get(NOTES, ()), *notes)
    return table
