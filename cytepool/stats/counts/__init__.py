"""Counts: their libraries, the filter and the normalisation."""
