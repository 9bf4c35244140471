# A case in which dreamlet's way of calling dream changes what a coefficient means.

difference_missing_reference_level <- function() {
  s <- toy_study(24)
  rows <- s$samples$batch != "x"
  estimate <- function(rows) {
    toy_dream(s$values[, rows], droplevels(s$samples[rows, ]), ~ batch + (1 | donor))$coefficients[, "batchz"]
  }
  s$values <- s$values + rep(s$samples$batch != "x", each = 6)
  toy_case(s, whole = estimate(TRUE), without_reference = estimate(rows))
}
