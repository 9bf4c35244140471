# dream's stages. It drops genes, so every result is spread back over all of them.

run_dream <- function(...) {
  study <- new_study(...)
  study_stages(study, if (study$mixed) mixed_stages else limma_stages)
}

mixed_stages <- function(study, values, weights, by_dream = dream_stages) {
  ddf <- study$options$ddf
  study$kenward_roger <- ddf == "Kenward-Roger" || (ddf == "adaptive" && nrow(study$samples) < 20)
  need("lmerTest", if (study$kenward_roger) "pbkrtest")
  fits <- lme4_fits(study, values, weights, reml = TRUE, function(fit) lme4_tests(study, fit))
  out <- list(lme4 = fits, robust_prior = robust_prior(fits, values))
  # The genes at hand may have no outlier, so every twentieth is made one.
  out$outlying_sigma <- fits$sigma * ifelse(seq_along(fits$sigma) %% 20 == 1, 10, 1)
  out$outlying_prior <- robust_prior(modifyList(fits, list(sigma = out$outlying_sigma)), values)
  c(out, if (study$variance_partition) by_dream(study, values, weights) else list(prior = lme4_prior(study, fits, values)))
}

# What a REML fit says of the contrasts, under Satterthwaite's method and, if wanted, Kenward and Roger's.
lme4_tests <- function(study, fit) {
  contrasts <- study$contrasts
  by_contrast <- function(f) as.array(apply(contrasts, 2, f))
  covariance <- as.matrix(vcov(fit))
  tested <- logged(lmerTest::as_lmerModLmerTest(fit))
  out <- list(
    estimate = as.array(drop(lme4::fixef(fit) %*% contrasts)),
    standard_error = by_contrast(function(l) sqrt(drop(l %*% covariance %*% l))),
    df = by_contrast(function(l) logged(lmerTest::contest1D(tested, l, ddf = "Satterthwaite"))$df),
    effective_df = sum(hatvalues(fit))
  )
  if (study$variance_partition) out$residual_df <- logged(variancePartition::rdf.merMod(fit))
  if (!study$kenward_roger) return(out)
  adjusted <- logged(pbkrtest::vcovAdj(fit))
  plain <- as.matrix(adjusted)
  c(out, list(
    adjusted_standard_error = by_contrast(function(l) sqrt(drop(l %*% plain %*% l))),
    adjusted_df = by_contrast(function(l) logged(pbkrtest::Lb_ddf(l, covariance, adjusted))),
    condition = kappa(plain),
    exact_condition = kappa(plain, exact = TRUE),
    smallest_eigenvalue = min(eigen(plain, symmetric = TRUE, only.values = TRUE)$values)
  ))
}

# Without variancePartition, limma's prior for lme4's variances stands in for dream's.
lme4_prior <- function(study, fits, values) {
  present <- fits$error == ""
  if (!any(present)) return(NULL)
  df <- (rowSums(!is.na(values)) - fits$effective_df)[present]
  means <- rowMeans(values, na.rm = TRUE)[present]
  covariate <- if (study$options$trend) means
  squeezed <- logged(with_prior(study, limma::squeezeVar)(fits$sigma[present]^2, df, covariate))
  prior <- list(s2.prior = squeezed$var.prior, df.prior = squeezed$df.prior, s2.post = squeezed$var.post)
  spread(c(prior_summary(prior), list(residual_df = df, mean = means)), present)
}

# The prior that cytepool's own test rests on: robust, and with a trend. R cannot always fit it to a few genes.
robust_prior <- function(fits, values) {
  tryCatch(lme4_prior(list(options = list(trend = TRUE, robust = TRUE)), fits, values), error = function(e) NULL)
}

dream_stages <- function(study, values, weights) {
  weighted <- !is.na(rowSums(mean_one(weights, values)))
  expression <- as_elist(values[weighted, , drop = FALSE], weights[weighted, , drop = FALSE])
  run <- function(...) {
    logged(variancePartition::dream(
      expression, study$formula, study$samples, ..., ddf = study$options$ddf, useWeights = TRUE, REML = TRUE
    ))
  }
  own <- dream_contrasts(study)
  fit <- if (ncol(own) == 0) run() else run(L = own)
  found <- dream_results(study, values, logged(with_prior(study, variancePartition::eBayes)(fit)), fit)
  found$dream$error[!weighted] <- "R gave this gene no weights"
  found
}

# `failures` has the attribute "errors".
dream_results <- function(study, values, moderated, failures) {
  columns <- colnames(study$contrasts)
  kept <- rownames(values) %in% rownames(moderated)
  found <- spread(list(
    dream = c(fit_summary(moderated, columns), list(
      criterion = -2 * moderated$logLik,
      fitted = values[kept, , drop = FALSE] - moderated$residuals,
      df = moderated$df.residual[, columns, drop = FALSE],
      first_column_df = moderated$df.residual[, 1]
    )),
    prior = prior_summary(moderated),
    table = c(tables(study, moderated, variancePartition::topTable), dream_treat(study, moderated))
  ), kept)
  found$dream$error <- drop_reasons(values, kept, failures)
  found
}

# The contrasts that are not coefficients. An F-test of every column has a rule of its own for
# the df, so such a test gets one more column, which it does not list.
dream_contrasts <- function(study) {
  own <- study$contrasts[, setdiff(colnames(study$contrasts), colnames(study$design)), drop = FALSE]
  if (length(study$options$f_test) == ncol(own) + ncol(study$design)) own <- cbind(own, .unlisted = 1)
  own
}

dream_treat <- function(study, moderated) {
  if (is.null(study$options$treat_lfc)) return(NULL)
  list(treat = by_column(study$options$coef, function(coef) {
    logged(variancePartition::getTreat(moderated, study$options$treat_lfc, coef, number = Inf, sort.by = "none"))
  }))
}
