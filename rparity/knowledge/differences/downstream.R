# Cases in which cytepool differs from R in gene sets, markers, cell proportions and meta-analysis.

# Consecutive sets of `size` genes.
toy_sets <- function(s, size) unname(split(seq_len(nrow(s$values)), (seq_len(nrow(s$values)) - 1) %/% size))

# A study without effects, in which each set of 20 genes shares noise of its samples or of its donors.
toy_correlated <- function(n, sets, level) {
  s <- toy_study(n, 20 * sets)
  s$samples$arm <- as.integer(s$samples$donor) %% 2
  draw <- function(rows, units) matrix(rnorm(rows * max(units)), rows)[, units]
  donor <- as.integer(s$samples$donor)
  shared <- draw(sets, if (level == "donor") donor else seq_len(n))[rep(seq_len(sets), each = 20), ]
  s$values[] <- round(draw(20 * sets, seq_len(n)) + (level == "donor") * draw(20 * sets, donor) + shared, 2)
  s$counts <- s$weights <- NULL
  s
}

difference_set_correlation <- function() {
  s <- toy_correlated(12, 20, "sample")
  toy_case(s, p = limma::camera(s$values, toy_sets(s, 20), model.matrix(~group, s$samples), sort = FALSE)$PValue)
}

difference_donor_correlation <- function() {
  s <- toy_correlated(24, 6, "donor")
  s$values <- s$values + sin(seq_along(s$values)) / 1000
  fit <- variancePartition::eBayes(toy_dream(s$values, s$samples, ~ arm + (1 | donor)))
  toy_case(s, correlation = toy_zenith(fit, "arm", 1:20, inter.gene.cor = NA)$Correlation)
}

difference_set_sample_order <- function() {
  s <- toy_study(8, 100)
  fry <- function(o) {
    design <- model.matrix(~ group + donor, s$samples)[o, ]
    limma::fry(s$values[, o], toy_sets(s, 10), design, 2, weights = s$weights[, o], sort = FALSE)$PValue
  }
  toy_case(s, forwards = fry(1:8), backwards = fry(8:1))
}

difference_mixed_set_test <- function() {
  s <- toy_study(8, 100)
  design <- model.matrix(~ group + donor, s$samples)
  toy_case(s, p = limma::fry(s$values, toy_sets(s, 10), design, 2, sort = FALSE)$PValue.Mixed)
}

difference_small_set_mixed_test <- function() {
  s <- toy_study(20, 600, donor_sd = 0)
  s$counts <- s$weights <- NULL
  s$values <- round(s$values, 2)
  found <- limma::fry(s$values, toy_sets(s, 4), model.matrix(~ group + age, s$samples), "age", sort = FALSE)
  toy_case(s, p = found$PValue, mixed = found$PValue.Mixed)
}

difference_rank_p_value_cap <- function() {
  toy_case(toy_study(4, 5), p = limma::cameraPR(1:5, 3, use.ranks = TRUE)$PValue)
}

# dreamlet's comparison of a cell type whose counts are `own` with one whose counts are the study's.
toy_markers <- function(s, own, ...) {
  cube <- toy_cube(s, list(own = own, other = s$counts))
  toy_table(dreamlet::dreamletCompareClusters(cube, c("own", "rest"), quiet = TRUE, ...), "compare")
}

difference_marker_filter <- function() {
  s <- toy_study(8, 40)
  own <- s$counts
  own[] <- rpois(length(own), own + 1)
  own[1, ] <- own[1, ] + 500
  s$counts[1, ] <- 0
  toy_case(s, own = own, genes = rownames(toy_markers(s, own)))
}

difference_markers_of_small_libraries <- function() {
  s <- toy_study(16, 100)
  own <- s$counts
  own[] <- rpois(length(own), own / 100)
  s$counts <- s$counts * 10
  toy_case(s, own = own, adjusted = toy_markers(s, own)$adj.P.Val, t = toy_markers(s, own, min.count = 0)$t)
}

difference_cell_counts_only <- function() {
  s <- toy_study(8, 4)
  shares <- t(s$counts) / colSums(s$counts)
  toy_case(s, of_counts = crumblr::crumblr(t(s$counts))$E, of_shares = suppressWarnings(crumblr::crumblr(shares))$E)
}

difference_cell_type_without_cells <- function() {
  s <- toy_study(8, 4)
  s$counts[1, ] <- 0
  toy_case(s, with = crumblr::crumblr(t(s$counts))$E, without = crumblr::crumblr(t(s$counts[-1, ]))$E)
}

difference_pooled_df <- function() {
  toy_case(toy_study(4, 2), p = toy_meta_analysis(rbind(c(2, 2, 2)), 1)$p.value)
}

difference_converged_heterogeneity <- function() {
  s <- toy_study(4, 40)
  s$values <- (s$values - 5) / 20
  errors <- s$weights / 250
  converged <- vapply(seq_len(40), function(g) {
    metafor::rma(s$values[g, ], sei = errors[g, ], control = list(threshold = 1e-14, maxiter = 1e4))$se
  }, numeric(1))
  toy_case(s, errors = errors, se = toy_meta_analysis(s$values, errors, "REML")$std.error, converged = converged)
}

difference_pooled_zero_estimate <- function() {
  found <- suppressWarnings(toy_meta_analysis(rbind(c(0, 1, 2)), 1))
  toy_case(toy_study(4, 2), estimate = found$estimate, studies = found$n.studies)
}
