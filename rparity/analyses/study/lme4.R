# Mixed models fitted by lme4 alone, more tightly than usual, and by variancePartition as it comes.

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
    fitted = per_sample(fitted(fit), observed),
    theta = theta_by_name(fit)
  )
}

# lme4's variance parameters, with the terms in the order of their names, as in "(time | donor)".
theta_by_name <- function(fit) {
  columns <- lme4::getME(fit, "cnms")
  names <- sprintf("(%s | %s)", vapply(columns, paste, "", collapse = " + "), names(columns))
  term <- rep(seq_along(columns), choose(lengths(columns) + 1, 2))
  as.array(unname(lme4::getME(fit, "theta"))[order(names[term], method = "radix")])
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

# Why each gene is absent from `result`, or "" for those that are `kept`.
drop_reasons <- function(values, kept, result) {
  errors <- attr(result, "errors")
  reasons <- setNames(rep(NA_character_, nrow(values)), rownames(values))
  reasons[rowSums(is.na(values)) > 0] <- "it has missing values"
  reasons[which(apply(values, 1, var, na.rm = TRUE) < 1e-5)] <- "its variance is below 1e-5"
  reasons[names(errors)] <- vapply(errors, function(error) trimws(paste(error, collapse = " ")), "")
  replace(reasons, kept, "")
}

# variancePartition's own fits, which are those behind its weights and fractions.
default_fits <- function(study, values, weights, reml) {
  describe <- function(fit) estimates(fit, rownames(study$samples) %in% names(fitted(fit)))
  fits <- logged(variancePartition::fitVarPartModel(
    as_elist(values, weights), study$formula, study$samples,
    REML = reml, useWeights = TRUE, fxn = describe, useInitialFit = FALSE, showWarnings = FALSE
  ))
  kept <- rownames(values) %in% names(fits)
  c(spread(stack_genes(fits), kept), list(error = drop_reasons(values, kept, fits)))
}
