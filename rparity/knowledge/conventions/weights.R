# Probes of the precision weights. Each rebuilds voom from Law et al. (2014) in several ways.

textbook_voom <- function(s, reml = FALSE, random = TRUE, prior = rep(1, ncol(s$counts)), span = 0.5) {
  shift <- log2(colSums(s$counts) + 1) - log2(1e6)
  y <- sweep(log2(s$counts + 0.5), 2, shift)
  fits <- lapply(seq_len(nrow(y)), function(g) toy_lmer(y[g, ], s$samples, prior, reml))
  fitted <- t(sapply(fits, predict, re.form = if (random) NULL else NA))
  lapply(span, function(f) {
    trend <- lowess(rowMeans(y) + mean(shift), sqrt(sapply(fits, sigma)), f = f)
    approx(trend, xout = sweep(fitted, 2, shift, "+"), rule = 2, ties = mean)$y^-4
  })
}

probe_weights_criterion <- function() {
  s <- toy_study(12, 20)
  which_candidate(toy_voom(s$counts, s$samples, span = 0.5)$weights, c(
    "maximum likelihood" = textbook_voom(s), "REML" = textbook_voom(s, reml = TRUE)
  ))
}

probe_weights_fitted_values <- function() {
  s <- toy_study(12, 20)
  which_candidate(toy_voom(s$counts, s$samples, span = 0.5)$weights, c(
    "with random effects" = textbook_voom(s), "fixed effects only" = textbook_voom(s, random = FALSE)
  ))
}

probe_voom_span <- function() {
  s <- toy_study(12, 200)
  spans <- c("0.5" = 0.5, adaptive = 0.3 + 0.7 * (50 / 200)^(1 / 3))
  # Older versions have no such argument, and one span whatever the number of genes.
  fixed <- list(adaptive.span = FALSE)["adaptive.span" %in% argument_names("limma::voom")]
  weights <- function(span) do.call(limma::voom, c(list(s$counts, span = span), fixed))$weights
  which_candidate(limma::voom(s$counts)$weights, lapply(spans, weights))
}

probe_weights_span <- function() {
  s <- toy_study(12, 20)
  spans <- seq(0.2, 1, by = 0.05)
  which_candidate(toy_voom(s$counts, s$samples)$weights, setNames(textbook_voom(s, span = spans), spans))
}

probe_prior_weights_scale <- function() {
  s <- toy_study(12, 20)
  prior <- unname(s$weights[1, ])
  observed <- toy_voom(s$counts, s$samples, span = 0.5, weights = prior, rescaleWeightsAfter = FALSE)
  which_candidate(observed$weights, c(
    "divided by their mean" = textbook_voom(s, prior = prior / mean(prior)),
    "as given" = textbook_voom(s, prior = prior),
    "ignored" = textbook_voom(s)
  ))
}

probe_prior_weights_returned <- function() {
  s <- toy_study(12, 20)
  prior <- unname(s$weights[1, ] / mean(s$weights[1, ]))
  trend <- textbook_voom(s, prior = prior)[[1]]
  which_candidate(toy_voom(s$counts, s$samples, span = 0.5, weights = prior)$weights, list(
    "the trend's alone" = trend, "the trend's times the prior's" = trend * rep(prior, each = nrow(s$counts))
  ))
}

probe_prior_count <- function() {
  s <- toy_study(12, 20)
  s$counts[1, 1] <- 0
  2^limma::voom(s$counts)$E[1, 1] * (sum(s$counts[, 1]) + 1) / 1e6
}

probe_filter_group_size <- function() {
  # Gene k is expressed in exactly k of 30 samples, so the first gene kept gives the number required.
  counts <- rbind(100 * lower.tri(diag(30), diag = TRUE), 1e6)
  min(which(edgeR::filterByExpr(counts, group = rep(1, 30))))
}

probe_consensus_trim <- function() {
  s <- toy_study(12, 100)
  found <- limma::duplicateCorrelation(s$values, model.matrix(~group, s$samples), block = s$samples$donor)
  trims <- seq(0, 0.5, by = 0.05)
  means <- lapply(trims, function(trim) tanh(mean(found$atanh.correlations, trim = trim)))
  which_candidate(found$consensus.correlation, setNames(means, trims), 1e-10)
}
