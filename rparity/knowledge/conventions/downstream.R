# Probes of gene sets, cell proportions and meta-analysis.

# camera's p-value for the first ten genes, and their moderated fit.
toy_camera <- function() {
  s <- toy_study(6, 40)
  s$values <- s$values * exp(rnorm(40))
  design <- model.matrix(~group, s$samples)
  fit <- limma::eBayes(limma::lmFit(s$values, design))
  list(p = limma::camera(s$values, 1:10, design)$PValue, t = fit$t[, 2], df = fit$df.total)
}

probe_camera_statistic <- function() {
  x <- toy_camera()
  statistics <- list(
    t = x$t,
    `the exact z` = limma::zscoreT(x$t, x$df),
    `Hill's z` = limma::zscoreT(x$t, x$df, approx = TRUE, method = "hill")
  )
  which_candidate(x$p, lapply(statistics, function(z) limma::cameraPR(z, 1:10)$PValue), 1e-10)
}

probe_camera_correlation <- function() {
  x <- toy_camera()
  z <- limma::zscoreT(x$t, x$df, approx = TRUE, method = "hill")
  uniroot(function(rho) limma::cameraPR(z, 1:10, inter.gene.cor = rho)$PValue - x$p, c(0, 0.9), tol = 1e-12)$root
}

toy_zenith <- function(fit, coef = "groupb", genes = 1:10, ...) {
  zenith::zenith(fit, coef, list(first = genes), progressbar = FALSE, ...)
}

probe_zenith_df <- function() {
  s <- toy_study(12, 30)
  fit <- toy_dream(s$values, s$samples)
  moderated <- variancePartition::eBayes(fit)
  found <- toy_zenith(moderated)
  df <- list(
    `the mean df` = mean(fit$df.residual[, "groupb"]),
    `the mean df plus the prior's` = mean(fit$df.residual[, "groupb"]) + moderated$df.prior,
    `the genes less 2` = 28
  )
  which_candidate(found$PValue, lapply(df, function(d) 2 * pt(-abs(found$delta / found$se), d)), 1e-8)
}

probe_zenith_residuals <- function() {
  s <- toy_study(12, 20)
  fit <- variancePartition::eBayes(toy_dream(s$values, s$samples, weights = s$weights))
  conditional <- variancePartition::residuals(fit)
  residuals <- list(
    `less the random effects, unweighted` = conditional,
    `less the random effects, weighted` = conditional * sqrt(s$weights),
    `with the random effects` = s$values - fit$coefficients %*% t(model.matrix(~group, s$samples))
  )
  mean_correlation <- function(r) mean(cor(t(r[1:10, ]))[upper.tri(diag(10))])
  which_candidate(toy_zenith(fit, inter.gene.cor = NA)$Correlation, lapply(residuals, mean_correlation), 1e-8)
}

probe_crumblr_pseudocount <- function() {
  values <- crumblr::crumblr(rbind(a = c(x = 0, y = 10), b = c(5, 5)))$E
  unname(10 / (exp(values[2, 1] - values[1, 1]) - 1))
}

probe_crumblr_weight_cap <- function() {
  max(crumblr::crumblr(outer(setNames(10^(1:6), letters[1:6]), c(x = 0.2, y = 0.3, z = 0.5)))$weights)
}

# dreamlet's meta-analysis of a matrix of estimates and one of standard errors, genes by studies.
toy_meta_analysis <- function(estimates, errors, method = "FE") {
  ids <- sprintf("g%03d", c(row(estimates)))
  table <- data.frame(ID = ids, assay = "all", logFC = c(estimates), t = c(estimates / errors))
  as.data.frame(dreamlet::meta_analysis(table, method))
}

probe_meta_analysis_test <- function() {
  found <- toy_meta_analysis(rbind(c(0.5, 1, 0.2)), 0.4)
  df <- list(normal = Inf, `t on the studies less 1` = 2)
  which_candidate(found$p.value, lapply(df, function(d) 2 * pt(-abs(found$statistic), d)), 1e-8)
}
