"""Plots of the labelled results. Each takes `ax` and returns the matplotlib axes that it drew on."""

from cytepool.plots.features import feature_by_group, forest
from cytepool.plots.fractions import variance_bars, variance_violins, violins_by_cell_type
from cytepool.plots.matrices import contrast_weights, covariate_correlation
from cytepool.plots.significance import mean_difference, p_value_histogram, volcano, volcano_by_cell_type
from cytepool.plots.standard import write_standard_plots
from cytepool.plots.variances import variance_shrinkage, voom_trend

__all__ = [
    "contrast_weights",
    "covariate_correlation",
    "feature_by_group",
    "forest",
    "mean_difference",
    "p_value_histogram",
    "variance_bars",
    "variance_shrinkage",
    "variance_violins",
    "violins_by_cell_type",
    "volcano",
    "volcano_by_cell_type",
    "voom_trend",
    "write_standard_plots",
]
