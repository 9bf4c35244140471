"""Defaults that the command line shows in its help, which must not wait for pandas."""

DEFAULT_GENES = 200
"""The genes that a check fits. R takes a few tenths of a second for each, in a mixed model."""
