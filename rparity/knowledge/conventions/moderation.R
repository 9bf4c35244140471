# Probes of empirical Bayes and of the table.

toy_variances <- function(prior_df) {
  list(variance = qf(ppoints(500), 8, prior_df), equal = rep(8, 500), unequal = 8 + c(1e-14, rep(0, 499)))
}

probe_prior_estimator <- function() {
  v <- toy_variances(5)
  estimator <- function(df) {
    candidates <- list(moments = limma::fitFDist(v$variance, df)$df2)
    if ("fitFDistUnequalDF1" %in% getNamespaceExports("limma")) {
      candidates$likelihood <- limma::fitFDistUnequalDF1(v$variance, df)$df2
    }
    which_candidate(limma::squeezeVar(v$variance, df)$df.prior, candidates, 1e-10)
  }
  sprintf("equal df: %s; one df off by 1e-14: %s", estimator(v$equal), estimator(v$unequal))
}

probe_smallest_prior_df <- function() {
  v <- toy_variances(0.5)
  limma::squeezeVar(v$variance, v$unequal)$df.prior
}

probe_largest_prior_df <- function() {
  v <- toy_variances(5)
  limma::squeezeVar(v$variance^0.01, v$unequal)$df.prior
}

probe_moderation_df <- function() {
  s <- toy_study(24, 12)
  fit <- toy_dream(s$values, s$samples, weights = s$weights)
  posterior <- function(df) limma::squeezeVar(fit$sigma^2, df)$var.post
  which_candidate(variancePartition::eBayes(fit)$s2.post, list(
    "the residual df of the mixed model" = posterior(fit$rdf),
    "the df of the test" = posterior(fit$df.residual[, "groupb"]),
    "n - p" = posterior(22)
  ), 1e-10)
}

# Genes that are shifted copies of one another have nearly equal variances, and so a huge prior df.
toy_alike_genes <- function() {
  s <- toy_study(24, 4)
  s$values <- 0.01 * s$values + rep(s$values[1, ], each = 4)
  s
}

toy_total_df_rule <- function(moderated, test_df, residual_df) {
  total <- test_df + moderated$df.prior
  cap <- sum(residual_df)
  if (all(total <= cap)) stop("the prior df are too small to show a cap")
  if (all(moderated$df.total == pmin(total, cap))) return("capped at the sum of the residual df")
  which_candidate(moderated$df.total, list("not capped" = total), 1e-10)
}

probe_total_df <- function() {
  s <- toy_alike_genes()
  fit <- toy_dream(s$values, s$samples)
  toy_total_df_rule(variancePartition::eBayes(fit), fit$df.residual, fit$rdf)
}

probe_linear_total_df <- function() {
  s <- toy_alike_genes()
  fit <- limma::lmFit(s$values, model.matrix(~group, s$samples))
  toy_total_df_rule(limma::eBayes(fit), fit$df.residual, fit$df.residual)
}

probe_p_value_floor <- function() {
  s <- toy_alike_genes()
  s$values[1, ] <- s$values[1, ] + 100 * (s$samples$group == "b")
  fit <- variancePartition::eBayes(toy_dream(s$values, s$samples))
  2 * pnorm(-max(variancePartition::topTable(fit, "groupb")$z.std))
}
