# R's side of a case, from the sample table to the results tables.
#
# The stages share a `study`: a list of values and weights (genes by samples), samples, formula, design,
# contrasts (coefficients by tested columns), options, and the flags mixed, kenward_roger and
# variance_partition (whether that package is to be used).

call_log <- new.env()

# Evaluate a call to the reference packages, and keep its text for the recording.
logged <- function(call) {
  text <- paste(trimws(deparse(substitute(call), width.cutoff = 500)), collapse = " ")
  call_log$calls <- union(call_log$calls, text)
  call
}

run_case <- function(analysis, values, weights, samples, formula, contrasts, options, variance_partition) {
  call_log$calls <- NULL
  if (variance_partition) need("variancePartition")
  samples[] <- lapply(samples, function(column) if (is.character(column)) factor(column) else column)
  if (analysis == "canonical_correlations") {
    return(list(outputs = list(correlations = canonical_correlations(formula, samples)), calls = call_log$calls))
  }
  complete <- !Reduce(`|`, lapply(samples, is.na), logical(nrow(samples)))
  for (name in c("library_sizes", "norm_factors")) options[[name]] <- options[[name]][complete]
  study <- list(
    values = values[, complete, drop = FALSE], weights = weights[, complete, drop = FALSE],
    samples = droplevels(samples[complete, , drop = FALSE]), options = options, variance_partition = variance_partition,
    kenward_roger = options$ddf == "Kenward-Roger" || (options$ddf == "adaptive" && sum(complete) < 20)
  )
  study <- with_model(study, formula)
  out <- list(design = design_stage(study))
  # With other coefficients than R's, the design is all that can be compared.
  if (analysis != "model_matrix" && identical(rownames(contrasts), colnames(study$design))) {
    study$contrasts <- contrasts
    out <- c(out, gene_stages(study, analysis))
  }
  list(outputs = out, calls = call_log$calls)
}

gene_stages <- function(study, analysis) {
  need("limma")
  from_counts <- endsWith(analysis, "_voom")
  counted <- if (from_counts) count_stages(with_model(study, study$options$voom_formula))
  genes <- rownames(if (from_counts) counted$dge else study$values)
  if (!is.null(study$options$features)) genes <- intersect(genes, study$options$features)
  study$values <- study$values[genes, , drop = FALSE]
  study$weights <- study$weights[genes, , drop = FALSE]
  weighted <- if (from_counts) voom_stages(study, counted$normalisation) else list(weights = log_expression_stage(study))
  analyse <- if (startsWith(analysis, "variance")) partition_stages else if (study$mixed) mixed_stages else limma_stages
  c(
    list(genes = genes), counted[c("filter", "normalisation")], weighted,
    analyse(study, weighted$weights$values, weighted$weights$weights)
  )
}

voom_stages <- function(study, normalisation) {
  study <- with_model(study, study$options$voom_formula)
  sizes <- normalisation$library_sizes * normalisation$factors
  span <- resolved_span(study$options$span, nrow(study$values))
  resolved <- if (is.numeric(span)) list(span = span)
  if (!study$mixed && is.numeric(span)) return(list(weights = c(limma_voom_stage(study, sizes, span), resolved)))
  values <- log_cpm(study, sizes)
  out <- if (study$mixed) list(voom_lme4 = lme4_fits(study, values, study$weights, reml = FALSE))
  if (!study$variance_partition) {
    # limma's weights for the fixed effects stand in, so that the later stages have realistic inputs.
    return(c(out, list(weights = limma_voom_stage(study, sizes, span))))
  }
  if (study$mixed) out$voom_default <- default_ml_fits(study, values, study$weights)
  kept <- if (study$mixed) out$voom_default$error == "" else TRUE
  c(out, list(weights = c(dream_voom_stage(study, sizes, span, kept), list(values = values), resolved)))
}

mixed_stages <- function(study, values, weights) {
  need("lmerTest", if (study$kenward_roger) "pbkrtest")
  fits <- lme4_fits(study, values, weights, reml = TRUE, function(fit) lme4_tests(study, fit))
  rest <- if (study$variance_partition) dream_stages(study, values, weights) else list(prior = lme4_prior(study, fits, values))
  c(list(lme4 = fits), rest)
}

partition_stages <- function(study, values, weights) {
  if (!study$variance_partition) return(list(lme4 = lme4_fits(study, values, weights, reml = FALSE)))
  out <- list(partition = partition_stage(study, values, weights))
  if (!study$mixed) return(out)
  fractions <- function(fit) list(fractions = as.array(logged(variancePartition::calcVarPart(fit))))
  weighted <- !is.na(rowSums(mean_one(weights, values)))
  default <- default_ml_fits(study, values[weighted, , drop = FALSE], weights[weighted, , drop = FALSE])
  c(out, list(lme4 = lme4_fits(study, values, weights, reml = FALSE, fractions), default = spread(default, weighted)))
}
