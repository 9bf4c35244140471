# Probes of dream's fits and degrees of freedom, against lme4 and dense textbook formulas.

probe_fit_criterion <- function() {
  s <- toy_study()
  sigmas <- function(reml) apply(s$values, 1, function(y) sigma(toy_lmer(y, s$samples, reml = reml)))
  which_candidate(toy_dream(s$values, s$samples)$sigma, list(
    "REML" = sigmas(TRUE), "maximum likelihood" = sigmas(FALSE)
  ))
}

toy_weights_behind_sigma <- function(formula, sigma_of) {
  s <- toy_study()
  sigmas <- function(w) sapply(seq_len(nrow(w)), function(g) sigma_of(s$values[g, ], s$samples, w[g, ]))
  which_candidate(toy_dream(s$values, s$samples, formula, s$weights)$sigma, list(
    "divided by their mean" = sigmas(s$weights / rowMeans(s$weights)),
    "as given" = sigmas(s$weights),
    "ignored" = sigmas(s$weights^0)
  ))
}

probe_fit_weights_scale <- function() {
  toy_weights_behind_sigma(toy_formula, function(y, samples, w) sigma(toy_lmer(y, samples, w)))
}

probe_fixed_only_weights_scale <- function() {
  toy_weights_behind_sigma(~group, function(y, samples, w) sigma(lm(y ~ samples$group, weights = w)))
}

probe_satterthwaite_from_samples <- function() {
  gets_kenward_roger <- function(n) {
    s <- toy_study(n, 2)
    any(toy_uses_kenward_roger(s$values, s$samples, ~ group + age + (1 | donor)))
  }
  bisect(gets_kenward_roger, 8, 40, 5, function(a, b) (a + b) %/% 2)[2]
}

# One gene's adjusted covariance at the point where growing `age`, or shrinking the values, ends Kenward-Roger.
toy_covariance_at_fallback <- function(age_scale, value_scale, low, high) {
  s <- toy_study(12, 2)
  formula <- ~ group + age + (1 | donor)
  holds <- function(x) {
    s$samples$age <- s$samples$age * age_scale(x)
    toy_uses_kenward_roger(s$values * value_scale(x), s$samples, formula)[1]
  }
  x <- sqrt(prod(bisect(holds, low, high, 14)))
  units <- c(1, 1, 1 / age_scale(x)) * value_scale(x)
  toy_dream(s$values, s$samples, formula)$cov.coefficients.list[[1]] * outer(units, units)
}

probe_kenward_roger_condition <- function() {
  kappa(toy_covariance_at_fallback(identity, function(x) 100, 30, 900))
}

probe_kenward_roger_eigenvalue <- function() {
  min(eigen(toy_covariance_at_fallback(function(x) 50, function(x) 1 / x, 1, 100))$values)
}

# The first gene of a weighted study: dream's fit, and the matrices of its model at lme4's estimates.
toy_dense_model <- function(n) {
  s <- toy_study(n, 2)
  w <- s$weights[1, ] / mean(s$weights[1, ])
  variances <- as.data.frame(lme4::VarCorr(toy_lmer(s$values[1, ], s$samples, w)))$vcov
  donors <- tcrossprod(model.matrix(~ 0 + donor, s$samples))
  list(
    fit = toy_dream(s$values, s$samples, weights = s$weights), w = w, variances = variances, donors = donors,
    x = model.matrix(~group, s$samples), v = variances[1] * donors + variances[2] * diag(1 / w)
  )
}

# Kenward and Roger's (1997) standard errors and df, with Phi from `v` and the rest from `residual`.
textbook_kenward_roger <- function(m, v, residual) {
  phi <- solve(t(m$x) %*% solve(v, m$x))
  inverse <- solve(m$variances[1] * m$donors + m$variances[2] * residual)
  scaled <- lapply(list(m$donors, residual), function(g) inverse %*% g)
  p <- lapply(scaled, function(a) -t(m$x) %*% a %*% inverse %*% m$x)
  q <- function(i, j) t(m$x) %*% scaled[[i]] %*% scaled[[j]] %*% inverse %*% m$x
  pairs <- expand.grid(i = 1:2, j = 1:2)
  information <- matrix(mapply(function(i, j) {
    sum(diag(scaled[[i]] %*% scaled[[j]])) + sum(diag(phi %*% (p[[i]] %*% phi %*% p[[j]] - 2 * q(i, j))))
  }, pairs$i, pairs$j), 2)
  spread <- 2 * solve(information)
  bias <- Reduce("+", Map(function(i, j) spread[i, j] * (q(i, j) - p[[i]] %*% phi %*% p[[j]]), pairs$i, pairs$j))
  gradient <- sapply(p, function(a) diag(phi %*% a %*% phi))
  c(sqrt(diag(phi + 2 * phi %*% bias %*% phi)), 2 * diag(phi)^2 / rowSums(gradient %*% spread * gradient))
}

probe_kenward_roger_weights <- function() {
  m <- toy_dense_model(12)
  unweighted <- m$variances[1] * m$donors + m$variances[2] * diag(12)
  which_candidate(c(m$fit$stdev.unscaled[1, ] * m$fit$sigma[1], m$fit$df.residual[1, ]), list(
    "weighted covariance, unweighted adjustment" = textbook_kenward_roger(m, m$v, diag(12)),
    "weighted throughout" = textbook_kenward_roger(m, m$v, diag(1 / m$w)),
    "unweighted throughout" = textbook_kenward_roger(m, unweighted, diag(12))
  ))
}

probe_residual_df <- function() {
  m <- toy_dense_model(24)
  inverse <- solve(m$v)
  projection <- inverse - inverse %*% m$x %*% solve(t(m$x) %*% inverse %*% m$x, t(m$x) %*% inverse)
  residual_maker <- m$variances[2] * projection / m$w
  which_candidate(m$fit$rdf[1], list(
    "tr((I-H)'(I-H)), H symmetrised" = sum((residual_maker * sqrt(outer(m$w, m$w, "/")))^2),
    "tr((I-H)'(I-H)), H as it is" = sum(residual_maker^2),
    "n - tr(H)" = sum(diag(residual_maker)),
    "n - p" = 22
  ))
}

probe_boundary_df <- function() {
  # Every donor has the same mean, so the donor variance is estimated at zero. Sex differs between donors.
  samples <- toy_study(24)$samples
  samples$sex <- as.integer(samples$donor) %% 2
  samples$y <- samples$age - ave(samples$age, samples$donor) + samples$sex
  fit <- suppressMessages(lmerTest::lmer(y ~ sex + (1 | donor), samples))
  which_candidate(coef(summary(fit))["sex", "df"], list("samples - p" = 22, "donors - p" = 10))
}

probe_smallest_variance <- function() {
  s <- toy_study(24, 2)
  is_dropped <- function(variance) {
    s$values[2, ] <- s$values[2, ] * sqrt(variance / var(s$values[2, ]))
    nrow(toy_dream(s$values, s$samples)) == 1
  }
  sqrt(prod(bisect(is_dropped, 1e-8, 1e-2, 14)))
}

probe_partition_criterion <- function() {
  s <- toy_study(24, 3)
  shares <- function(reml) apply(s$values, 1, function(y) {
    fit <- lme4::lmer(y ~ (1 | donor), cbind(s$samples, y = y), REML = reml)
    prop.table(as.data.frame(lme4::VarCorr(fit))$vcov)[1]
  })
  found <- variancePartition::fitExtractVarPartModel(s$values, ~ (1 | donor), s$samples, useInitialFit = FALSE)
  which_candidate(found$donor, list("maximum likelihood" = shares(FALSE), "REML" = shares(TRUE)))
}
