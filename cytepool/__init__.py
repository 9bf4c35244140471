"""Differential expression with repeated measures."""

__version__ = "0.1.0"
