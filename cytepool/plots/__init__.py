"""Plots of the labelled results. Each takes `ax` and returns the matplotlib axes that it drew on."""

from cytepool.plots.cell_types import (
    proportion_bars,
    proportions_by_group,
    specificity_bars,
    specificity_violins,
)
from cytepool.plots.features import feature_by_group, forest, marginal_means
from cytepool.plots.fractions import variance_bars, variance_violins, violins_by_cell_type
from cytepool.plots.gene_sets import gene_set_heat_map, gene_set_ranking
from cytepool.plots.heat_maps import heat_map, heat_map_by_cell_type
from cytepool.plots.matrices import contrast_weights, covariate_correlation
from cytepool.plots.one_response import random_effects, residual_quantiles, residuals
from cytepool.plots.samples import component_associations, expression_densities, library_sizes, sample_map
from cytepool.plots.significance import (
    mean_difference,
    overlaps,
    p_value_histogram,
    volcano,
    volcano_by_cell_type,
)
from cytepool.plots.standard import write_standard_plots
from cytepool.plots.studies import forest_of_studies
from cytepool.plots.variances import variance_shrinkage, voom_trend, voom_trend_by_cell_type

__all__ = [
    "component_associations",
    "contrast_weights",
    "covariate_correlation",
    "expression_densities",
    "feature_by_group",
    "forest",
    "forest_of_studies",
    "gene_set_heat_map",
    "gene_set_ranking",
    "heat_map",
    "heat_map_by_cell_type",
    "library_sizes",
    "marginal_means",
    "mean_difference",
    "overlaps",
    "p_value_histogram",
    "proportion_bars",
    "proportions_by_group",
    "random_effects",
    "residual_quantiles",
    "residuals",
    "sample_map",
    "specificity_bars",
    "specificity_violins",
    "variance_bars",
    "variance_shrinkage",
    "variance_violins",
    "violins_by_cell_type",
    "volcano",
    "volcano_by_cell_type",
    "voom_trend",
    "voom_trend_by_cell_type",
    "write_standard_plots",
]
