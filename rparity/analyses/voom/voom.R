# From a study's data to log expression with weights. `study` is described in study.R.

run_voom <- function(...) study_stages(new_study(...), function(study, values, weights) NULL)

# The stages up to the weights, and then those of `analyse(study, values, weights)`.
study_stages <- function(study, analyse) {
  options <- study$options
  # With other coefficients than R's, the design is all that can be compared.
  if (!identical(options$coefficients, colnames(study$design))) return(list(design = design_stage(study)))
  need("limma")
  if (length(options$tested) > 0) study$contrasts <- contrast_columns(options$tested, colnames(study$design))
  voom_study <- with_model(study, users_formula(options$voom_model))
  counted <- if (options$from_counts) count_stages(voom_study)
  genes <- rownames(if (options$from_counts) counted$dge else study$values)
  if (!is.null(options$features)) genes <- intersect(genes, options$features)
  for (name in c("values", "weights")) voom_study[[name]] <- study[[name]] <- study[[name]][genes, , drop = FALSE]
  weighted <- if (options$from_counts) voom_stages(voom_study, counted$normalisation) else log_expression_stage(study)
  c(
    list(design = design_stage(study), genes = genes), counted[c("filter", "normalisation")], weighted,
    analyse(study, weighted$weights$values, weighted$weights$weights)
  )
}

# The counts that go on to voom, as a DGEList, and R's answers on the way there.
count_stages <- function(study) {
  need("edgeR")
  options <- study$options
  dge <- logged(edgeR::DGEList(study$values, lib.size = options$library_sizes, norm.factors = options$norm_factors))
  keep <- rep(TRUE, nrow(dge))
  if (options$filter_features) {
    keep <- logged(edgeR::filterByExpr(
      dge, study$design, min.count = options$min_count, min.total.count = options$min_total_count,
      large.n = options$large_n, min.prop = options$min_prop
    ))
    dge <- logged(dge[keep, , keep.lib.sizes = options$keep_library_sizes || !is.null(options$norm_factors)])
  }
  if (is.null(options$norm_factors)) {
    dge <- logged(edgeR::calcNormFactors(
      dge, method = options$normalization, logratioTrim = 0.3, sumTrim = 0.05, doWeighting = TRUE, p = 0.75
    ))
  }
  list(
    dge = dge,
    filter = list(keep = keep),
    normalisation = list(library_sizes = dge$samples$lib.size, factors = dge$samples$norm.factors)
  )
}

resolved_span <- function(span, n_genes) {
  if (is.null(span)) logged(limma::chooseLowessSpan(n_genes, small.n = 50, min.span = 0.3, power = 1 / 3)) else span
}

voom_stages <- function(study, normalisation) {
  sizes <- normalisation$library_sizes * normalisation$factors
  span <- resolved_span(study$options$span, nrow(study$values))
  resolved <- if (is.numeric(span)) list(span = span)
  if (!study$mixed && is.numeric(span)) return(list(weights = c(limma_voom_stage(study, sizes, span), resolved)))
  values <- log_cpm(study, sizes)
  out <- voom_fits(study, values)
  if (!study$variance_partition) {
    # limma's weights for the fixed effects stand in, so that the later stages have realistic inputs.
    return(c(out, list(weights = limma_voom_stage(study, sizes, span))))
  }
  kept <- if (study$mixed) out$voom_default$error == "" else TRUE
  c(out, list(weights = c(dream_voom_stage(study, sizes, span, kept), list(values = values), resolved)))
}

# The ML fits behind a mixed model's trend.
voom_fits <- function(study, values) {
  if (!study$mixed) return(NULL)
  list(
    voom_lme4 = lme4_fits(study, values, study$weights, reml = FALSE),
    voom_default = if (study$variance_partition) default_fits(study, values, study$weights, reml = FALSE)
  )
}

log_cpm <- function(study, sizes) {
  method <- if (study$options$quantile_normalize) "quantile" else "none"
  logged(limma::voom(study$values, lib.size = sizes, normalize.method = method))$E
}

# The genes whose fit fails are left out beforehand, because losing one can misplace the trend's points.
dream_voom_stage <- function(study, sizes, span, kept) {
  weights <- study$weights[kept, , drop = FALSE]
  voom <- logged(with_known(
    variancePartition::voomWithDreamWeights,
    adaptive.span = FALSE, prior.count = 0.5, scaledByLib = FALSE, priorWeightsAsCounts = FALSE
  ))
  voomed <- logged(voom(
    study$values[kept, , drop = FALSE], study$formula, study$samples,
    lib.size = sizes, normalize.method = "none", span = span, weights = weights,
    rescaleWeightsAfter = !is.null(weights), useInitialFit = FALSE
  ))
  spread(list(weights = voomed$weights), rownames(study$values) %in% rownames(voomed$E))
}

consensus <- function(study, values, weights) {
  if (!is.null(study$options[["correlation"]])) return(list(consensus = study$options[["correlation"]]))
  need("statmod")
  block <- study$samples[[study$options$block]]
  found <- logged(limma::duplicateCorrelation(values, study$design, block = block, trim = 0.15, weights = weights))
  list(consensus = found$consensus.correlation, by_gene = tanh(found$atanh.correlations))
}

voom_pass <- function(study, sizes, span, correlation) {
  block <- if (!is.null(correlation)) study$samples[[study$options$block]]
  method <- if (study$options$quantile_normalize) "quantile" else "none"
  if (study$options$quality_weights) {
    voom <- logged(with_known(limma::voomWithQualityWeights, adaptive.span = FALSE, method = "genebygene"))
    voomed <- logged(voom(
      study$values, study$design, sizes, normalize.method = method, span = span, block = block, correlation = correlation
    ))
    return(list(values = voomed$E, weights = voomed$weights, quality = voomed$targets$sample.weights))
  }
  voom <- logged(with_known(limma::voom, adaptive.span = FALSE))
  voomed <- logged(voom(
    study$values, study$design, sizes,
    normalize.method = method, span = span, block = block, correlation = correlation, weights = study$weights
  ))
  list(values = voomed$E, weights = voomed$weights * if (is.null(study$weights)) 1 else study$weights)
}

# voom; with a block, again with the correlation that its first weights give.
limma_voom_stage <- function(study, sizes, span) {
  out <- voom_pass(study, sizes, span, NULL)
  if (is.null(study$options$block)) return(out)
  first <- consensus(study, out$values, out$weights)$consensus
  c(voom_pass(study, sizes, span, first), list(first_weights = out$weights, first_correlation = first))
}

log_expression_stage <- function(study) {
  out <- list(values = study$values, weights = study$weights)
  if (study$options$quantile_normalize) out$values <- logged(limma::normalizeQuantiles(study$values, ties = TRUE))
  if (study$options$quality_weights) {
    out$quality <- logged(limma::arrayWeights(out$values, study$design, study$weights, prior.n = 10, method = "auto"))
    out$weights <- t(t(if (is.null(study$weights)) mean_one(NULL, out$values) else study$weights) * out$quality)
  }
  list(weights = out)
}
