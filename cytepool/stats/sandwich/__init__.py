"""The check of the variances that a model gives its contrasts against cluster-robust (sandwich) ones."""
