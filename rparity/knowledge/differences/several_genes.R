# Cases in which variancePartition's tests of several genes, or its bootstrap, differ from cytepool's.

toy_multivariate <- function(s, features, ...) {
  fit <- variancePartition::eBayes(toy_dream(s$values, s$samples, ~group))
  variancePartition::mvTest(fit, s$values, features, coef = "groupb", ...)
}

difference_single_gene_error <- function() {
  s <- toy_study(12, 6)
  toy_case(s, se = toy_multivariate(s, 1, method = "FE")$se)
}

difference_large_set_test <- function() {
  s <- toy_study(8, 12)
  toy_case(s, p = toy_multivariate(s, 1:12)$pvalue)
}

difference_random_draws <- function() {
  s <- toy_study(24, 6)
  test <- toy_multivariate(s, 1:3)
  with_seed <- function(seed) remaCor::LS.empirical(rep(test$stat / sqrt(3), 3), rep(1, 3), nu = 22, seed = seed)$p
  toy_case(s, p = c(test$pvalue, vapply(2:12, with_seed, 0)))
}

difference_bootstrap_weights <- function() {
  s <- toy_study(60, 2)
  s$samples$donor <- gl(6, 10, labels = letters[1:6])
  s$weights[] <- exp(rnorm(120, sd = 1.5))
  s$values[] <- rep(rnorm(6), each = 20) + rnorm(120) / sqrt(s$weights)
  data <- methods::new("EList", list(E = s$values, weights = s$weights))
  limits <- variancePartition::varPartConfInf(data, ~ (1 | donor), s$samples, nsim = 100, useInitialFit = FALSE)
  toy_case(s, limits = unname(limits[[1]][, "Residuals"]))
}

difference_symmetric_covariance <- function() {
  s <- toy_study(12, 3)
  data <- methods::new("EList", list(E = s$values, weights = s$weights))
  fit <- variancePartition::dream(data, ~ group + age, s$samples, c(`(Intercept)` = 0, groupb = 1, age = -1))
  toy_case(s, covariance = unname(variancePartition::vcov(fit, data)))
}

difference_small_sidak <- function() {
  s <- toy_study(24, 6)
  s$values[1, ] <- s$values[1, ] + 20 * (s$samples$group == "b")
  toy_case(s, p = toy_multivariate(s, 1:3, method = "sidak")$pvalue)
}
