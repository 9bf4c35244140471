# variancePartition's stages. It drops genes, so every result is spread back over all of them.

as_elist <- function(values, weights) limma_object("EList", E = values, weights = mean_one(weights, values))

# Why each gene is absent from `result`, or "" for those that are `kept`.
drop_reasons <- function(values, kept, result) {
  errors <- attr(result, "errors")
  reasons <- setNames(rep(NA_character_, nrow(values)), rownames(values))
  reasons[rowSums(is.na(values)) > 0] <- "it has missing values"
  reasons[which(apply(values, 1, var, na.rm = TRUE) < 1e-5)] <- "its variance is below 1e-5"
  reasons[names(errors)] <- vapply(errors, function(error) trimws(paste(error, collapse = " ")), "")
  replace(reasons, kept, "")
}

# variancePartition's own ML fits, which are those behind its weights and fractions.
default_ml_fits <- function(study, values, weights, extra = function(fit) NULL) {
  describe <- function(fit) c(estimates(fit, rownames(study$samples) %in% names(fitted(fit))), extra(fit))
  fits <- logged(variancePartition::fitVarPartModel(
    as_elist(values, weights), study$formula, study$samples,
    fxn = describe, useInitialFit = FALSE, showWarnings = FALSE
  ))
  kept <- rownames(values) %in% names(fits)
  c(spread(stack_genes(fits), kept), list(error = drop_reasons(values, kept, fits)))
}

log_cpm <- function(study, sizes) {
  method <- if (study$options$quantile_normalize) "quantile" else "none"
  logged(limma::voom(study$values, lib.size = sizes, normalize.method = method))$E
}

# The genes whose fit fails are left out beforehand, because losing one can misplace the trend's points.
dream_voom_stage <- function(study, sizes, span, kept) {
  weights <- study$weights[kept, , drop = FALSE]
  voomed <- logged(variancePartition::voomWithDreamWeights(
    study$values[kept, , drop = FALSE], study$formula, study$samples,
    lib.size = sizes, span = span, weights = weights, rescaleWeightsAfter = !is.null(weights),
    useInitialFit = FALSE
  ))
  spread(list(weights = voomed$weights), rownames(study$values) %in% rownames(voomed$E))
}

dream_stages <- function(study, values, weights) {
  options <- study$options
  columns <- colnames(study$contrasts)
  weighted <- !is.na(rowSums(mean_one(weights, values)))
  expression <- as_elist(values[weighted, , drop = FALSE], weights[weighted, , drop = FALSE])
  run <- function(...) logged(variancePartition::dream(expression, study$formula, study$samples, ..., ddf = options$ddf))
  own <- dream_contrasts(study)
  fit <- if (ncol(own) == 0) run() else run(L = own)
  moderated <- with_prior(study, function(...) logged(variancePartition::eBayes(fit, ...)))
  kept <- rownames(values) %in% rownames(fit)
  found <- list(
    dream = c(fit_summary(fit, columns), list(
      criterion = -2 * fit$logLik,
      df = fit$df.residual[, columns, drop = FALSE],
      first_column_df = fit$df.residual[, 1]
    )),
    prior = prior_summary(moderated),
    table = c(tables(study, moderated, variancePartition::topTable), dream_treat(study, moderated))
  )
  found <- spread(found, kept)
  found$dream$error <- replace(drop_reasons(values, kept, fit), !weighted, "R gave this gene no weights")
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

partition_stage <- function(study, values, weights) {
  weighted <- !is.na(rowSums(mean_one(weights, values)))
  expression <- as_elist(values[weighted, , drop = FALSE], weights[weighted, , drop = FALSE])
  formula <- study$formula
  fractions <- if (study$mixed) {
    logged(variancePartition::fitExtractVarPartModel(expression, formula, study$samples, useInitialFit = FALSE))
  } else {
    logged(variancePartition::fitExtractVarPartModel(expression, formula, study$samples))
  }
  kept <- rownames(values) %in% rownames(fractions)
  c(
    spread(list(fractions = as.matrix(data.frame(fractions))), kept),
    list(terms = colnames(fractions), error = replace(drop_reasons(values, kept, fractions), !weighted, "R gave this gene no weights"))
  )
}
