# dreamlet's meta-analysis, and metafor's behind it: as dreamlet calls it, and converged.

run_meta_analysis <- function(rows, method) {
  tests <- split(rows, factor(rows$test, unique(rows$test)))
  pool <- function(control) {
    found <- lapply(tests, function(x) logged(metafor::rma(x$logFC, sei = x$SE, method = method, control = control)))
    sapply(c("beta", "se", "zval", "pval", "k", "tau2", "QE", "QEp", "I2"), function(name) {
      vapply(found, function(fit) as.numeric(fit[[name]]), 1)
    }, simplify = FALSE)
  }
  stacked <- data.frame(ID = rows$test, assay = "all", logFC = rows$logFC, t = rows$logFC / rows$SE)
  table <- as.data.frame(logged(dreamlet::meta_analysis(stacked, method)))
  list(
    genes = names(tests), dreamlet = as.list(table[match(names(tests), table$ID), ]),
    stopped = pool(list(maxiter = 2000)), converged = pool(list(threshold = 1e-13, maxiter = 1e5, stepadj = 0.5))
  )
}
