"""Empirical Bayes: what the features say about each one's variance."""
