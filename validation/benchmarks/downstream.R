# Times the gene-set tests and the meta-analysis in R, and prints a line for each: its name, a tab, CPU seconds.
# Rscript downstream.R FOLDER FORMULA COEF

arguments <- commandArgs(trailingOnly = TRUE)
table <- function(name, ...) read.csv(file.path(arguments[1], name), check.names = FALSE, ...)
report <- function(name, job) {
  seconds <- min(replicate(2, sum(system.time(suppressMessages(job()))[1:2])))
  cat(name, "\t", seconds, "\n", sep = "")
}

library(limma)
samples <- table("samples.csv", row.names = 1)
formula <- as.formula(arguments[2])
coef <- arguments[3]
design <- model.matrix(formula, samples)
weighted <- voom(as.matrix(table("counts.csv", row.names = 1)), design)
sets <- with(table("sets.csv"), split(gene, set))
index <- function() ids2indices(sets, rownames(weighted))
statistics <- eBayes(lmFit(weighted, design))$t[, coef]

report("camera", function() camera(weighted, index(), design, coef))
report("camera, estimated", function() camera(weighted, index(), design, coef, inter.gene.cor = NA))
report("camera, ranks", function() camera(weighted, index(), design, coef, use.ranks = TRUE))
report("cameraPR", function() cameraPR(statistics, index()))
report("fry", function() fry(weighted, index(), design, coef))

if (requireNamespace("zenith", quietly = TRUE)) {
  fit <- variancePartition::eBayes(suppressMessages(variancePartition::dream(weighted, formula, samples)))
  test <- function(...) zenith::zenith(fit, coef, index(), progressbar = FALSE, ...)
  report("zenith", test)
  report("zenith, estimated", function() test(inter.gene.cor = NA))
  report("zenith, ranks", function() test(use.ranks = TRUE))
}

if (requireNamespace("dreamlet", quietly = TRUE)) {
  stacked <- table("studies.csv")
  report("fixed", function() dreamlet::meta_analysis(stacked, "FE"))
  report("random", function() dreamlet::meta_analysis(stacked, "REML"))
}
