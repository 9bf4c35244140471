"""Precision weights of values, and quality weights of samples."""
