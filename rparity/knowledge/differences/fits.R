# Cases in which R's fits and cytepool's differ.

difference_true_optimum <- function() {
  s <- toy_genes(toy_study(12, 60, donor_sd = 0.3), 8:12)
  fit <- toy_dream(s$values, s$samples, ~ group + age + (1 | donor) + (1 | batch), s$weights, ddf = "Satterthwaite")
  toy_case(s, log_likelihood = fit$logLik, t = fit$t[, "groupb"])
}

difference_warning_drops_gene <- function() {
  s <- toy_genes(toy_study(24, 80, seed = 3), 21:32)
  s$samples$donor <- factor(rep(letters[1:6], each = 4))
  s$samples$age <- rep(c(0, 6, 12, 24), 6)
  toy_case(s, genes = rownames(toy_dream(s$values, s$samples, ~ group + age + (age | donor), s$weights)))
}

difference_exact_fit <- function() {
  s <- toy_study(24, 18)
  for (g in 1:6) s$values[g, ] <- s$values[g, 1] + g / 3 * (s$samples$group == "b")
  t_values <- function(values) {
    found <- variancePartition::eBayes(toy_dream(values, s$samples))$t[, "groupb"]
    found[rownames(values)]
  }
  toy_case(s, t = t_values(s$values), t_without = t_values(s$values[-(1:6), ]))
}

difference_exact_condition_number <- function() {
  s <- toy_study(12, 2, seed = 5)
  s$values <- s$values * 100
  s$samples$age <- (s$samples$age + 2) * 181
  formula <- ~ group + age + (1 | donor)
  fit <- toy_dream(s$values, s$samples, formula)
  toy_case(s,
    kenward_roger = toy_uses_kenward_roger(s$values, s$samples, formula), df = fit$df.residual[, "groupb"],
    estimated = kappa(fit$cov.coefficients.list[[1]]), exact = kappa(fit$cov.coefficients.list[[1]], exact = TRUE)
  )
}

difference_eigenvalue_bound <- function() {
  s <- toy_study(12)
  s$samples$age <- s$samples$age * 50
  df <- function(values) toy_dream(values, s$samples, ~ group + age + (1 | donor))$df.residual[, "age"]
  toy_case(s, df = df(s$values), df_shrunk = df(s$values / 80))
}

difference_kenward_roger_needs_reml <- function() {
  s <- toy_study(12)
  toy_case(s,
    refusal = toy_refusal(toy_dream(s$values, s$samples, REML = FALSE)),
    df = toy_dream(s$values, s$samples, REML = FALSE, ddf = "Satterthwaite")$df.residual[, "groupb"]
  )
}

difference_slope_variance_fraction <- function() {
  s <- toy_study(48, 4)
  s$samples$donor <- factor(rep(letters[1:8], each = 6))
  s$values <- s$values + matrix(rnorm(32), 4)[, s$samples$donor] * rep(s$samples$age, each = 4)
  slope_share <- function(samples) {
    variancePartition::fitExtractVarPartModel(s$values, ~ (age | donor), samples, useInitialFit = FALSE)$donor.age
  }
  toy_case(s, share = slope_share(s$samples), share_rescaled = slope_share(transform(s$samples, age = age * 12)))
}

difference_unidentified_variances <- function() {
  s <- toy_study(4, 12)
  fitted <- function(y) {
    fit <- lme4::lmer(y ~ group + age + (1 | donor), cbind(s$samples, y = y))
    c(logLik(fit), sqrt(diag(as.matrix(vcov(fit))))[[1]])
  }
  fits <- apply(s$values, 1, fitted)
  toy_case(s, log_likelihood = fits[1, ], standard_error = fits[2, ])
}

difference_estimable_contrasts <- function() {
  s <- toy_study(12)
  s$values[1, s$samples$batch == "x"] <- NA
  toy_case(s, estimate = limma::lmFit(s$values, model.matrix(~batch, s$samples))$coefficients[, "batchy"])
}

difference_no_residual_df <- function() {
  s <- toy_study(12)
  s$values[1, -(1:2)] <- NA
  toy_case(s, p = limma::eBayes(limma::lmFit(s$values, model.matrix(~group, s$samples)))$p.value[, "groupb"])
}

difference_exact_derivatives <- function() {
  s <- toy_study(24, 3)
  means <- t(apply(s$values, 1, ave, s$samples$donor))
  s$values <- means + 3e-4 * (s$values - means)
  # The design is balanced, so the mean squares give the optimum, and lme4's optimiser plays no part.
  df <- apply(s$values, 1, function(y) {
    squares <- anova(lm(y ~ group + donor, s$samples))[["Mean Sq"]]
    fit <- lmerTest::lmer(y ~ group + (1 | donor), cbind(s$samples, y = y),
      start = sqrt((squares[2] / squares[3] - 1) / 2), control = lme4::lmerControl(optimizer = NULL)
    )
    coef(summary(fit))["groupb", "df"]
  })
  toy_case(s, df = df)
}

difference_leverage_missing_values <- function() {
  s <- toy_study(8, 3)
  s$values[1, 2] <- NA
  fit <- toy_dream(s$values, s$samples, ~group)
  toy_case(s, leverage = fit$hatvalues[1, 4], has_likelihood = !is.na(fit$logLik[1]))
}
