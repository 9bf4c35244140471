# Cases in which R's empirical Bayes step and tables differ from cytepool's.

toy_moderated <- function(s, formula = toy_formula, ...) {
  variancePartition::eBayes(toy_dream(s$values, s$samples, formula, s$weights, ...))
}

# Genes whose variances are far apart have a small prior df, so that the df of the tests matter.
toy_unlike_genes <- function(n) {
  s <- toy_study(n, 12)
  s$values <- s$values * exp(seq(-1.2, 1.2, length.out = 12))
  s
}

difference_exact_residual_df <- function() {
  s <- toy_genes(toy_study(12, 20), -10) # The tenth gene has a second optimum.
  s$values <- t(apply(s$values, 1, function(y) y - ave(y, s$samples$donor) + 5))
  fit <- toy_moderated(s, ~ group + age + batch + (1 | donor), ddf = "Satterthwaite")
  toy_case(s, rdf = fit$rdf, prior_df = fit$df.prior, p = fit$p.value[, "groupb"])
}

difference_older_limma <- function() {
  s <- toy_study(24, 30)
  fit <- toy_dream(s$values, s$samples, weights = s$weights)
  prior_df <- function(legacy) limma::squeezeVar(fit$sigma^2, fit$rdf, legacy = legacy)$df.prior
  toy_case(s, moments = prior_df(TRUE), likelihood = prior_df(FALSE))
}

difference_z_beyond_floor <- function() {
  s <- toy_alike_genes()
  s$values[1, ] <- s$values[1, ] + 20 * (s$samples$group == "b")
  toy_case(s, z = toy_table(variancePartition::eBayes(toy_dream(s$values, s$samples)))$z.std)
}

difference_f_test_df <- function() {
  s <- toy_unlike_genes(24)
  s$samples$sex <- as.integer(s$samples$donor) %% 2
  fit <- toy_moderated(s, ~ group + sex + (1 | donor))
  table <- toy_table(fit, c("sex", "groupb"))
  toy_case(s, f = table$F, p = table$P.Value, p_swapped = toy_table(fit, c("groupb", "sex"))$P.Value)
}

difference_f_test_intercept <- function() {
  s <- toy_study(24)
  toy_case(s, f = toy_table(toy_moderated(s, ~ batch + (1 | donor)), c("(Intercept)", "batchy", "batchz"))$F)
}

difference_f_std_rank <- function() {
  s <- toy_study(24)
  formula <- ~ batch + (1 | donor)
  contrast <- variancePartition::makeContrastsDream(formula, s$samples, contrasts = c(change = "batchz - batchy"))
  table <- toy_table(toy_moderated(s, formula, L = contrast), c("change", "batchy", "batchz"))
  toy_case(s, p = table$P.Value, standardized = table$F.std)
}

difference_confidence_interval_df <- function() {
  s <- toy_unlike_genes(12)
  width <- function(fit, coef) with(toy_table(fit, coef, confint = TRUE), CI.R - CI.L)
  first <- variancePartition::makeContrastsDream(toy_formula, s$samples, contrasts = c(first = "groupb"))
  toy_case(s,
    width = width(toy_moderated(s), "groupb"),
    width_as_contrast = width(toy_moderated(s, L = first), "first")
  )
}

difference_treat_omits_b <- function() {
  s <- toy_study(24)
  fit <- toy_moderated(s)
  treated <- variancePartition::getTreat(fit, lfc = 0.5, coef = "groupb", number = Inf, sort.by = "none")
  toy_case(s, b = toy_table(fit)$B, b_treated = treated$B, p = treated$P.Value)
}

difference_every_row <- function() {
  s <- toy_study(24, 30)
  fit <- limma::eBayes(limma::lmFit(s$values, model.matrix(~group, s$samples)))
  toy_case(s, genes = rownames(limma::topTable(fit, "groupb")))
}

difference_filtered_confidence_limits <- function() {
  s <- toy_unlike_genes(12)
  fit <- limma::eBayes(limma::lmFit(s$values, model.matrix(~group, s$samples)))
  table <- function(...) limma::topTable(fit, "groupb", Inf, sort.by = "none", confint = TRUE, ...)
  toy_case(s, whole = table()$CI.R, filtered = table(lfc = 0.5)$CI.R)
}
