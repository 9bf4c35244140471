# limma's stages: voom and its relatives, the linear fit, the prior and the tables.

resolved_span <- function(span, n_genes) {
  if (is.null(span)) logged(limma::chooseLowessSpan(n_genes, small.n = 50, min.span = 0.3)) else span
}

# `weights` divided by each gene's mean, as a matrix like `values`.
mean_one <- function(weights, values) {
  if (is.null(weights)) return(array(1, dim(values), dimnames(values)))
  weights / rowMeans(weights)
}

consensus <- function(study, values, weights) {
  need("statmod")
  block <- study$samples[[study$options$block]]
  found <- logged(limma::duplicateCorrelation(values, study$design, block = block, weights = weights))
  list(consensus = found$consensus.correlation, by_gene = tanh(found$atanh.correlations))
}

voom_pass <- function(study, counts, sizes, span, correlation) {
  design <- study$design
  block <- if (!is.null(correlation)) study$samples[[study$options$block]]
  method <- if (study$options$quantile_normalize) "quantile" else "none"
  if (study$options$quality_weights) {
    voomed <- logged(limma::voomWithQualityWeights(
      counts, design, sizes, normalize.method = method, span = span, block = block, correlation = correlation
    ))
    return(list(values = voomed$E, weights = voomed$weights, quality = voomed$targets$sample.weights))
  }
  prior <- if (!is.null(study$weights)) mean_one(study$weights, counts)
  voomed <- logged(limma::voom(
    counts, design, sizes,
    normalize.method = method, span = span, block = block, correlation = correlation, weights = prior
  ))
  list(values = voomed$E, weights = voomed$weights * if (is.null(prior)) 1 else prior)
}

# voom; with a block, again with the correlation that its first weights give.
limma_voom_stage <- function(study, sizes, span) {
  out <- voom_pass(study, study$values, sizes, span, NULL)
  if (is.null(study$options$block)) return(out)
  first <- consensus(study, out$values, out$weights)$consensus
  c(voom_pass(study, study$values, sizes, span, first), list(first_weights = out$weights, first_correlation = first))
}

log_expression_stage <- function(study) {
  out <- list(values = study$values, weights = study$weights)
  if (study$options$quantile_normalize) out$values <- logged(limma::normalizeQuantiles(study$values))
  if (study$options$quality_weights) {
    out$quality <- logged(limma::arrayWeights(out$values, study$design, weights = study$weights))
    out$weights <- t(t(if (is.null(study$weights)) mean_one(NULL, out$values) else study$weights) * out$quality)
  }
  out
}

limma_stages <- function(study, values, weights) {
  options <- study$options
  block <- if (!is.null(options$block)) study$samples[[options$block]]
  correlation <- if (!is.null(block)) consensus(study, values, weights)
  fit_with <- function(design) {
    logged(limma::lmFit(values, design, weights = weights, block = block, correlation = correlation$consensus))
  }
  coefficients <- fit_with(study$design)
  fit <- logged(limma::contrasts.fit(coefficients, study$contrasts))
  moderated <- logged(limma::eBayes(fit, trend = options$trend, robust = options$robust))
  list(
    correlation = correlation,
    limma = c(fit_summary(fit), list(
      coefficients = coefficients$coefficients,
      exact_stdev_unscaled = apply(study$contrasts, 2, exact_stdev_unscaled, study$design, fit_with),
      covariance = fit$cov.coefficients
    )),
    prior = prior_summary(moderated),
    table = c(tables(study, moderated, limma::topTable), limma_treat(study, fit))
  )
}

# contrasts.fit approximates. A design in which the contrast is a coefficient gives the exact value.
exact_stdev_unscaled <- function(contrast, design, fit_with) {
  rotated <- design %*% qr.Q(qr(contrast), complete = TRUE)
  fit_with(rotated)$stdev.unscaled[, 1] * sqrt(sum(contrast^2))
}

limma_treat <- function(study, fit) {
  options <- study$options
  if (is.null(options$treat_lfc)) return(NULL)
  treated <- logged(limma::treat(fit, lfc = options$treat_lfc, trend = options$trend, robust = options$robust))
  list(treat = by_column(options$coef, function(coef) {
    logged(limma::topTreat(treated, coef, number = Inf, sort.by = "none"))
  }))
}

fit_summary <- function(fit, columns = colnames(fit$coefficients)) {
  list(
    estimate = fit$coefficients[, columns, drop = FALSE],
    stdev_unscaled = fit$stdev.unscaled[, columns, drop = FALSE],
    sigma = fit$sigma,
    residual_df = if (is.null(fit$rdf)) fit$df.residual else fit$rdf,
    mean = fit$Amean
  )
}

prior_summary <- function(moderated) {
  n_genes <- length(moderated$s2.post)
  list(
    variance = rep_len(moderated$s2.prior, n_genes),
    df = rep_len(moderated$df.prior, n_genes),
    posterior = moderated$s2.post
  )
}

# One table for each of `columns`, regrouped as a genes-by-columns matrix for each statistic.
by_column <- function(columns, table_of) {
  found <- lapply(columns, table_of)
  lapply(setNames(nm = names(found[[1]])), function(name) do.call(cbind, lapply(found, `[[`, name)))
}

tables <- function(study, moderated, top_table) {
  options <- study$options
  out <- list(t = by_column(options$coef, function(coef) {
    logged(top_table(moderated, coef, number = Inf, sort.by = "none", confint = TRUE))
  }))
  p <- moderated$p.value[, options$coef, drop = FALSE]
  out$p <- p
  out$adjusted <- lapply(setNames(nm = options$adjustments), function(method) {
    logged(apply(p, 2, p.adjust, method = method))
  })
  out$decisions <- lapply(c(separate = "separate", global = "global"), function(method) {
    estimates <- moderated$coefficients[, options$coef, drop = FALSE]
    unclass(logged(limma::decideTests(p, coefficients = estimates, method = method, lfc = options$decision_lfc)))
  })
  if (length(options$f_test) > 0) {
    joint <- logged(top_table(moderated, options$f_test, number = Inf, sort.by = "none"))
    out$f <- as.list(joint[intersect(c("F", "P.Value", "adj.P.Val", "F.std"), names(joint))])
  }
  out
}
