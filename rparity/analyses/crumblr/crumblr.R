# crumblr's log-ratios and weights, for counts of samples by cell types.

run_crumblr <- function(counts) {
  found <- logged(crumblr::crumblr(counts, pseudocount = 0.5, method = "clr", max.ratio = 5, quant = 0.05))
  list(genes = rownames(found$E), values = found$E, weights = found$weights)
}
