# Mixed models fitted by lme4 alone, more tightly than usual, and tested by lmerTest and pbkrtest.

# BOBYQA run to the limit of the criterion's precision. It nears a bound without landing on it, so
# parameters that end close to zero are tried at zero.
tight_optimiser <- function(par, fn, lower, upper, control) {
  search <- function(start, radius) {
    found <- minqa::bobyqa(start, fn, lower, upper, control = list(rhobeg = radius, rhoend = 1e-9, maxfun = 5e4))
    list(par = found$par, fval = found$fval, conv = 0)
  }
  best <- search(search(par, 0.2)$par, 1e-3)
  for (small in which(lower == 0 & best$par > 0 & best$par < 1e-3)) {
    start <- replace(best$par, small, 0)
    if (fn(start) <= best$fval + 1e-11) best$par <- start
  }
  best$fval <- fn(best$par)
  best
}

lenient_control <- function() {
  lme4::lmerControl(
    optimizer = tight_optimiser, calc.derivs = FALSE, restart_edge = FALSE, boundary.tol = 0,
    check.scaleX = "ignore", check.conv.singular = "ignore", check.rankX = "stop.deficient"
  )
}

tight_fit <- function(study, response, weights, reml) {
  samples <- study$samples
  samples$.response <- response
  samples$.weights <- weights
  arguments <- list(with_response(study$formula), samples, REML = reml, weights = quote(.weights))
  logged(do.call(lme4::lmer, c(arguments, list(control = lenient_control()))))
}

# `describe(gene)` for every gene, as arrays with genes first. A gene that fails is NA, with R's message.
each_gene <- function(n_genes, describe) {
  found <- lapply(seq_len(n_genes), function(gene) {
    tryCatch(suppressWarnings(describe(gene)), error = conditionMessage)
  })
  failed <- vapply(found, is.character, NA)
  errors <- replace(character(n_genes), failed, unlist(found[failed]))
  c(spread(stack_genes(found[!failed]), !failed), list(error = errors))
}

stack_genes <- function(found) {
  if (length(found) == 0) return(list())
  lapply(setNames(nm = names(found[[1]])), function(name) {
    rows <- do.call(rbind, lapply(found, function(gene) as.vector(gene[[name]])))
    if (is.null(dim(found[[1]][[name]]))) drop_column(rows) else rows
  })
}

drop_column <- function(rows) if (ncol(rows) == 1) rows[, 1] else rows

# Results for the genes that are `present`, with NA rows for the others.
spread <- function(results, present) {
  rows <- ifelse(present, cumsum(present), NA_integer_)
  fill <- function(x) {
    if (is.list(x)) lapply(x, fill) else if (is.matrix(x)) unname(x)[rows, , drop = FALSE] else unname(x)[rows]
  }
  fill(results)
}

# A value for each sample, NA where the gene was not observed. Arrays stay 2-D when stacked.
per_sample <- function(values, observed) as.array(replace(rep(NA_real_, length(observed)), observed, values))

estimates <- function(fit, observed) {
  list(
    criterion = -2 * as.numeric(logLik(fit)),
    sigma = sigma(fit),
    fitted = per_sample(fitted(fit), observed)
  )
}

# lme4's fit of every gene. `extra(fit)` adds to what is kept of each.
lme4_fits <- function(study, values, weights, reml, extra = function(fit) NULL) {
  need("lme4", "minqa")
  weights <- mean_one(weights, values)
  each_gene(nrow(values), function(gene) {
    if (anyNA(weights[gene, ])) stop("R gave this gene no weights")
    fit <- tight_fit(study, values[gene, ], weights[gene, ], reml)
    c(estimates(fit, !is.na(values[gene, ])), extra(fit))
  })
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
  squeezed <- with_prior(study, function(trend, ...) {
    covariate <- if (trend) rowMeans(values, na.rm = TRUE)[present]
    logged(limma::squeezeVar(fits$sigma[present]^2, df, covariate, ...))
  })
  prior <- list(s2.prior = squeezed$var.prior, df.prior = squeezed$df.prior, s2.post = squeezed$var.post)
  spread(c(prior_summary(prior), list(residual_df = df)), present)
}
