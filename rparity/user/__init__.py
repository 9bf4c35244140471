"""What users run: `check_study`, `diff_tables`, the report, the pytest plugin and the command line."""

DEFAULT_GENES = 200
"""The genes that R fits in a check. It takes a few tenths of a second for each, in a mixed model."""
