# dream's p-values under each of its df methods, for validation/calibration.py.

calibration_p_values <- function(counts, samples, formula, coefficients) {
  need("edgeR", "variancePartition")
  weighted <- toy_voom(edgeR::calcNormFactors(edgeR::DGEList(counts)), samples, formula)
  lapply(c(satterthwaite = "Satterthwaite", "kenward-roger" = "Kenward-Roger"), function(ddf) {
    fit <- variancePartition::eBayes(toy_dream(weighted, samples, formula, ddf = ddf))
    fit$p.value[match(rownames(counts), rownames(fit)), coefficients]
  })
}
