# The stages before any fit: design, filter and normalisation. `study` is described in reference.R.

design_stage <- function(study) {
  out <- list(
    samples = rownames(study$samples),
    matrix = study$design,
    coefficients = colnames(study$design)
  )
  if (study$mixed) out$random <- random_terms(study$formula, study$samples)
  out
}

# The study under a formula, with its fixed-effects matrix.
with_model <- function(study, formula) {
  study$formula <- formula
  study$mixed <- any(c("|", "||") %in% all.names(formula))
  if (study$mixed) {
    need("lme4")
    formula <- logged(lme4::nobars(formula))
  }
  study$design <- logged(model.matrix(formula, study$samples))
  if (nrow(study$design) < nrow(study$samples)) stop("the formula gives NaN for some samples")
  study
}

# Each random term's columns of Z, with the names of its grouping factor, levels and effects.
random_terms <- function(formula, samples) {
  samples$.response <- seq_len(nrow(samples))
  parsed <- logged(lme4::lFormula(with_response(formula), samples, control = lenient_control()))$reTrms
  groups <- attr(parsed$flist, "assign")
  terms <- lapply(seq_along(parsed$cnms), function(k) {
    list(
      group = names(parsed$cnms)[k],
      columns = parsed$cnms[[k]],
      levels = levels(parsed$flist[[groups[k]]]),
      matrix = t(as.matrix(parsed$Zt[(parsed$Gp[k] + 1):parsed$Gp[k + 1], , drop = FALSE]))
    )
  })
  setNames(terms, seq_along(terms))
}

with_response <- function(formula) {
  as.formula(call("~", quote(.response), formula[[2]]), env = environment(formula))
}

# The counts that go on to voom, as a DGEList, and R's answers on the way there.
count_stages <- function(study) {
  need("edgeR")
  options <- study$options
  design <- study$design
  dge <- logged(edgeR::DGEList(study$values, lib.size = options$library_sizes, norm.factors = options$norm_factors))
  keep <- rep(TRUE, nrow(dge))
  if (options$filter_features) {
    keep <- logged(edgeR::filterByExpr(dge, design = design))
    dge <- logged(dge[keep, , keep.lib.sizes = !is.null(options$norm_factors)])
  }
  if (is.null(options$norm_factors)) dge <- logged(edgeR::calcNormFactors(dge, method = options$normalization))
  list(
    dge = dge,
    filter = list(keep = keep),
    normalisation = list(library_sizes = dge$samples$lib.size, factors = dge$samples$norm.factors)
  )
}

canonical_correlations <- function(formula, samples) {
  correlations <- logged(variancePartition::canCorPairs(formula, samples, showWarnings = FALSE))
  list(variables = rownames(correlations), matrix = correlations)
}
