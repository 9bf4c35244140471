# Arguments: a folder of numbered counts and designs, and for each how many of the last columns to test.
if (!requireNamespace("edgeR", quietly = TRUE)) quit()
arguments <- commandArgs(trailingOnly = TRUE)

for (job in seq_along(arguments[-1])) {
  path <- function(kind) file.path(arguments[1], paste0(job - 1, ".", kind, ".csv"))
  design <- as.matrix(read.csv(path("design"), row.names = 1))
  tested <- tail(seq_len(ncol(design)), as.integer(arguments[job + 1]))
  y <- edgeR::DGEList(as.matrix(read.csv(path("counts"), row.names = 1)))
  y <- edgeR::calcNormFactors(y[edgeR::filterByExpr(y, design), , keep.lib.sizes = FALSE])
  if (packageVersion("edgeR") < "4") y <- edgeR::estimateDisp(y, design)
  quasi <- edgeR::glmQLFTest(edgeR::glmQLFit(y, design, robust = TRUE), coef = tested)
  linear <- limma::eBayes(limma::lmFit(limma::voom(y, design), design))
  voom <- limma::topTable(linear, coef = tested, number = Inf, sort.by = "none")
  p_values <- data.frame(gene = rownames(y), edgeR = quasi$table$PValue, `limma-voom` = voom$P.Value, check.names = FALSE)
  write.csv(p_values, path("p"), row.names = FALSE)
}
