# Cases in which voomWithDreamWeights and cytepool differ.

difference_prior_weights_kept <- function() {
  s <- toy_study(12, 20)
  weights <- function(...) toy_voom(s$counts, s$samples, weights = unname(s$weights[1, ]), ...)$weights
  toy_case(s, r_weights = weights(), rescaled = weights(rescaleWeightsAfter = TRUE))
}

difference_warm_start <- function() {
  s <- toy_study(24, 20, seed = 6)
  fractions <- function(...) {
    formula <- ~ (1 | batch) + (1 | donor) + (1 | group)
    as.matrix(variancePartition::fitExtractVarPartModel(s$values, formula, s$samples, ...))
  }
  toy_case(s, fractions = fractions(), cold = fractions(useInitialFit = FALSE))
}

difference_all_zero_mask <- function() {
  s <- toy_study(12, 10)
  sizes <- colSums(s$counts)
  s$counts[c(5, 10), ] <- 0
  s$counts[2, ] <- (sizes + 1) / 100 - 0.5 # Constant in counts per million, so R drops it.
  found <- toy_voom(s$counts, s$samples, lib.size = sizes, save.plot = TRUE)
  toy_case(s, sizes = sizes, in_trend = names(found$voom.xy$x), genes = rownames(found), r_weights = found$weights)
}

difference_annotation_shift <- function() {
  s <- toy_study(12, 8)
  s$counts[2, ] <- 50
  counts <- edgeR::DGEList(s$counts, lib.size = rep(1e6, 12), genes = data.frame(symbol = rownames(s$counts)))
  table <- toy_table(variancePartition::eBayes(toy_dream(toy_voom(counts, s$samples), s$samples)))
  toy_case(s, genes = rownames(table), symbols = table$symbol)
}

difference_library_sizes_in_step <- function() {
  s <- toy_study(12, 8)
  s$samples$age[1] <- NA
  found <- toy_voom(s$counts, s$samples, ~ group + age + (1 | donor), lib.size = colSums(s$counts))
  toy_case(s, log_cpm = found$E)
}

difference_quantile_tie_order <- function() {
  s <- toy_study(4, 60)
  s$values <- round(s$values)
  toy_case(s, untied = limma::normalizeQuantiles(s$values, ties = FALSE), tied = limma::normalizeQuantiles(s$values))
}

difference_first_gene_average <- function() {
  s <- toy_study(8)
  average <- function(rows) edgeR::aveLogCPM(s$counts[rows, ], offset = log(1e4 * s$weights[rows, ]))
  toy_case(s, first = average(1:6), repeated = average(c(1, 1:6))[-1])
}
