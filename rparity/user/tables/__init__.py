"""Compare a table saved from R with one of cytepool's, without R."""

from rparity.user.tables.causes import Cause
from rparity.user.tables.diffs import TableDiff, diff_tables

__all__ = ["Cause", "TableDiff", "diff_tables"]
