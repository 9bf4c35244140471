# What the probes and the cases of the differences share: a small study, and ways to read a result.

toy_formula <- ~ group + (1 | donor)

# Negative binomial counts of donors measured under a and b in turn, with log values and uneven weights.
toy_study <- function(n = 24, genes = 6, seed = 1, donor_sd = 0.6) {
  set.seed(seed, kind = "Mersenne-Twister", normal.kind = "Inversion", sample.kind = "Rejection")
  donor <- (seq_len(n) + 1) %/% 2
  samples <- data.frame(
    group = factor(rep_len(c("a", "b"), n)),
    donor = factor(sprintf("d%02d", donor)),
    batch = factor(sample(rep_len(c("x", "y", "z"), n))),
    age = round(rnorm(n), 2),
    row.names = sprintf("s%02d", seq_len(n))
  )
  labels <- list(sprintf("g%03d", seq_len(genes)), rownames(samples))
  draw <- function(columns, sd) matrix(rnorm(genes * columns, sd = sd), genes)
  signal <- draw(max(donor), donor_sd)[, donor, drop = FALSE] + draw(1, 0.4) %*% (samples$group == "b")
  means <- exp(runif(genes, 2.5, 7) + signal)
  list(
    samples = samples,
    counts = matrix(rnbinom(genes * n, mu = means, size = 12), genes, dimnames = labels),
    values = matrix(5 + signal + draw(n, 0.4) * exp(rnorm(genes, sd = 0.3)), genes, dimnames = labels),
    weights = matrix(5 * exp(draw(n, 0.4)), genes, dimnames = labels)
  )
}

toy_dream <- function(values, samples, formula = toy_formula, weights = NULL, ...) {
  if (!is.null(weights)) values <- methods::new("EList", list(E = values, weights = weights))
  variancePartition::dream(values, formula, samples, ...)
}

toy_voom <- function(counts, samples, formula = toy_formula, ...) {
  variancePartition::voomWithDreamWeights(counts, formula, samples, useInitialFit = FALSE, ...)
}

toy_lmer <- function(y, samples, weights = rep(1, length(y)), reml = TRUE) {
  samples$y <- y
  samples$w <- weights
  suppressMessages(lme4::lmer(y ~ group + (1 | donor), samples, weights = w, REML = reml))
}

# Whether dream's default gave each gene other df than Satterthwaite's.
toy_uses_kenward_roger <- function(values, samples, formula = toy_formula) {
  df <- function(...) toy_dream(values, samples, formula, ...)$df.residual
  apply(abs(df() / df(ddf = "Satterthwaite") - 1) > 1e-9, 1, any)
}

# The name of the one candidate that reproduces what R returned.
which_candidate <- function(observed, candidates, tolerance = 1e-4) {
  gap <- vapply(candidates, function(x) max(abs(as.numeric(x) / as.numeric(observed) - 1)), numeric(1))
  matches <- names(candidates)[which(gap < tolerance)]
  if (length(matches) == 1) return(matches)
  sprintf("%d of these fit: %s", length(matches), paste(names(candidates), collapse = "; "))
}

# The last point at which `holds` is true and the first at which it is false, by bisection.
bisect <- function(holds, low, high, steps, middle = function(a, b) sqrt(a * b)) {
  if (!holds(low) || holds(high)) stop(sprintf("the behaviour does not change between %g and %g", low, high))
  for (step in seq_len(steps)) {
    point <- middle(low, high)
    if (holds(point)) low <- point else high <- point
  }
  c(low, high)
}

# What a case of a difference returns: its study, so that cytepool can be given the same, and R's results.
toy_case <- function(s, ...) {
  c(s, list(sample_names = rownames(s$samples), ...))
}

toy_table <- function(fit, coef = "groupb", ...) {
  variancePartition::topTable(fit, coef, number = Inf, sort.by = "none", ...)
}

# R's error message, or "" if there is none.
toy_refusal <- function(expression) {
  tryCatch({
    force(expression)
    ""
  }, error = conditionMessage)
}

toy_genes <- function(s, rows) {
  for (name in c("counts", "values", "weights")) s[[name]] <- s[[name]][rows, , drop = FALSE]
  s
}
