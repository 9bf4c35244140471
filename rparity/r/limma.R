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
  if (!is.null(study$options$correlation)) return(list(consensus = study$options$correlation))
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
  prior <- study$weights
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
  moderated <- with_prior(study, function(...) logged(limma::eBayes(fit, ...)))
  list(
    correlation = correlation,
    limma = c(fit_summary(fit), list(
      coefficients = coefficients$coefficients,
      joint_mean_square = joint_mean_square(study, coefficients, fit_with),
      exact_stdev_unscaled = columnwise(study$contrasts, exact_stdev_unscaled, study$design, fit_with)
    )),
    prior = prior_summary(moderated),
    table = c(tables(study, moderated, limma::topTable), limma_treat(study, fit), joint_decisions(study, moderated))
  )
}

# Call `moderate` with the options of the prior. An older limma has no choice of estimator.
with_prior <- function(study, moderate) {
  options <- study$options
  if (is.null(options$prior_estimator) || !"legacy" %in% names(formals(limma::squeezeVar))) {
    return(moderate(trend = options$trend, robust = options$robust))
  }
  moderate(trend = options$trend, robust = options$robust, legacy = options$prior_estimator == "moments")
}

# contrasts.fit approximates. A design in which the contrast is a coefficient gives the exact value.
exact_stdev_unscaled <- function(contrast, design, fit_with) {
  rotated <- design %*% qr.Q(qr(contrast), complete = TRUE)
  fit_with(rotated)$stdev.unscaled[, 1] * sqrt(sum(contrast^2))
}

# limma's F approximates too. The exact numerator comes from the fit under the null hypothesis.
joint_mean_square <- function(study, full, fit_with) {
  if (length(study$options$f_test) < 2) return(NULL)
  tested <- qr(study$contrasts[, study$options$f_test])
  untested <- qr.Q(tested, complete = TRUE)[, -seq_len(tested$rank), drop = FALSE]
  sum_of_squares <- function(fit) fit$sigma^2 * fit$df.residual
  if (ncol(untested) > 0) {
    null <- sum_of_squares(fit_with(study$design %*% untested))
  } else {
    # lmFit needs a column. What a lone intercept explains is added back.
    mean_only <- fit_with(matrix(1, nrow(study$design)))
    null <- sum_of_squares(mean_only) + drop(mean_only$coefficients / mean_only$stdev.unscaled)^2
  }
  (null - sum_of_squares(full)) / tested$rank
}

limma_treat <- function(study, fit) {
  options <- study$options
  if (is.null(options$treat_lfc)) return(NULL)
  treated <- with_prior(study, function(...) logged(limma::treat(fit, lfc = options$treat_lfc, ...)))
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

# `apply(x, 2, f)`, but a matrix even if there is only one gene.
columnwise <- function(x, f, ...) matrix(apply(x, 2, f, ...), ncol = ncol(x))

# One table for each of `columns`, regrouped as a genes-by-columns matrix for each statistic.
by_column <- function(columns, table_of) {
  found <- lapply(columns, table_of)
  lapply(setNames(nm = names(found[[1]])), function(name) do.call(cbind, lapply(found, `[[`, name)))
}

limma_object <- function(class, ...) new(getClass(class, where = asNamespace("limma")), list(...))

decisions <- function(study, tested, methods) {
  lapply(setNames(nm = methods), function(method) {
    logged(limma::decideTests(tested, method = method, lfc = study$options$decision_lfc))@.Data
  })
}

# The methods that select genes by an F-test, which cannot cope with a missing p-value.
joint_decisions <- function(study, moderated) {
  if (length(study$options$f_test) < 2 || anyNA(moderated$p.value)) return(NULL)
  list(joint_decisions = decisions(study, moderated[, study$options$f_test], c("hierarchical", "nestedF")))
}

tables <- function(study, moderated, top_table) {
  options <- study$options
  out <- list(t = by_column(options$coef, function(coef) {
    logged(top_table(moderated, coef, number = Inf, sort.by = "none", confint = options$confint))
  }))
  p <- moderated$p.value[, options$coef, drop = FALSE]
  out$p <- p
  out$adjusted <- lapply(setNames(nm = options$adjustments), function(method) {
    logged(columnwise(p, p.adjust, method = method))
  })
  tested <- limma_object("MArrayLM", coefficients = moderated$coefficients[, options$coef, drop = FALSE], p.value = p)
  out$decisions <- decisions(study, tested, c("separate", "global"))
  if (length(options$f_test) > 1) {
    joint <- logged(top_table(moderated, options$f_test, number = Inf, sort.by = "none"))
    out$f <- lapply(joint[intersect(c("F", "P.Value", "F.std"), names(joint))], as.matrix)
  }
  out
}
