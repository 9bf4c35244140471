run_model_matrix <- function(...) list(design = design_stage(new_study(...)))

run_canonical_correlations <- function(samples, model, ...) {
  need("variancePartition")
  formula <- users_formula(model)
  correlations <- logged(variancePartition::canCorPairs(formula, as_factors(samples), showWarnings = FALSE))
  list(correlations = list(variables = rownames(correlations), matrix = correlations))
}
