# limma's stages: the linear fit, the prior and the tables. `study` is described in study.R.

run_limma <- function(...) study_stages(new_study(...), limma_stages)

limma_stages <- function(study, values, weights, moderated = NULL) {
  block <- if (!is.null(study$options$block)) study$samples[[study$options$block]]
  correlation <- if (!is.null(block)) consensus(study, values, weights)
  fit_with <- function(design) {
    logged(limma::lmFit(values, design, weights = weights, block = block, correlation = correlation$consensus, method = "ls"))
  }
  coefficients <- fit_with(study$design)
  fit <- logged(limma::contrasts.fit(coefficients, study$contrasts))
  if (is.null(moderated)) moderated <- logged(with_prior(study, limma::eBayes)(fit))
  list(
    correlation = correlation,
    limma = c(fit_summary(moderated, colnames(study$contrasts)), list(
      coefficients = coefficients$coefficients,
      joint_mean_square = joint_mean_square(study, coefficients, fit_with),
      exact_stdev_unscaled = columnwise(study$contrasts, exact_stdev_unscaled, study$design, fit_with)
    )),
    prior = prior_summary(moderated),
    table = c(tables(study, moderated, limma::topTable), limma_treat(study, fit), joint_decisions(study, moderated))
  )
}

# `moderate`, with the options of the prior. An older limma has no choice of estimator.
with_prior <- function(study, moderate) {
  options <- study$options
  with_known(
    moderate,
    trend = options$trend, robust = options$robust, winsor.tail.p = c(0.05, 0.1), proportion = 0.01,
    stdev.coef.lim = c(0.1, 4), legacy = if (!is.null(options$prior_estimator)) options$prior_estimator == "moments"
  )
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
  treated <- logged(with_prior(study, limma::treat)(fit, lfc = options$treat_lfc))
  list(treat = by_column(options$coef, function(coef) {
    logged(limma::topTreat(treated, coef, number = Inf, adjust.method = "BH", sort.by = "none"))
  }))
}

fit_summary <- function(fit, columns) {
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

decisions <- function(study, tested, methods) {
  lapply(setNames(nm = methods), function(method) {
    logged(limma::decideTests(tested, method, adjust.method = "BH", p.value = 0.05, lfc = study$options$decision_lfc))@.Data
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
    logged(top_table(moderated, coef, number = Inf, adjust.method = "BH", sort.by = "none", confint = options$confint))
  }))
  p <- moderated$p.value[, options$coef, drop = FALSE]
  out$p <- p
  out$adjusted <- lapply(setNames(nm = options$adjustments), function(method) {
    logged(columnwise(p, p.adjust, method = method))
  })
  tested <- limma_object("MArrayLM", coefficients = moderated$coefficients[, options$coef, drop = FALSE], p.value = p)
  out$decisions <- decisions(study, tested, c("separate", "global"))
  if (length(options$f_test) > 1) {
    joint <- logged(top_table(moderated, options$f_test, number = Inf, adjust.method = "BH", sort.by = "none"))
    out$f <- lapply(joint[intersect(c("AveExpr", "F", "P.Value", "adj.P.Val", "F.std"), names(joint))], as.matrix)
  }
  out
}
