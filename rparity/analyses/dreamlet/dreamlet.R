# dreamlet itself, from its own sums to its table. Each cell type is also recorded as a study, by its number.

run_dreamlet <- function(counts, profiles, labels, features, model, options) {
  need("dreamlet", "SingleCellExperiment", "variancePartition")
  formula <- users_formula(model)
  profiles <- as_factors(profiles)
  cube <- as_pseudobulk(counts, profiles, labels, options$min_cells)
  process <- function(cube, formula, span, ...) {
    logged(dreamlet::processAssays(
      cube, formula, min.cells = options$min_cells, min.samples = options$min_samples, min.count = options$min_count,
      min.prop = options$min_prop, normalize.method = options$normalization, span = span, quiet = TRUE, ...
    ))
  }
  # The filter ignores the design, so a model with nothing to fit shows it for every gene.
  filtered <- whole <- process(cube, ~1, 0.5)
  if (!is.null(features)) {
    cube <- cube[features, ]
    filtered <- process(cube, ~1, 0.5)
  }
  processed <- process(cube, formula, options$span, useInitialFit = FALSE)
  coefficients <- colnames(with_model(list(samples = profiles), formula)$design)
  contrasts <- contrast_columns(options$tested, coefficients)
  named <- contrasts[, setdiff(colnames(contrasts), coefficients), drop = FALSE]
  fits <- logged(dreamlet::dreamlet(
    processed, formula, contrasts = if (ncol(named) > 0) apply(named, 2, contrast_text), robust = options$robust,
    ddf = options$ddf, quiet = TRUE
  ))
  studies <- lapply(names(fits), function(type) {
    rows <- labels$cell_type == type
    samples <- `rownames<-`(profiles[rows, , drop = FALSE], labels$sample[rows])
    values <- SummarizedExperiment::assay(cube, type)[rownames(filtered[[type]]), colnames(processed[[type]]), drop = FALSE]
    study <- list(values = as.matrix(values), samples = droplevels(samples[colnames(values), , drop = FALSE]))
    study <- with_model(c(study, list(options = options, variance_partition = TRUE)), fits[[type]]$formula)
    cell_type_stages(study, processed[[type]], fits[[type]], contrasts, fits@errors[[type]])
  })
  tables <- lapply(intersect(options$coef, dreamlet::coefNames(fits)), function(coef) {
    table <- logged(dreamlet::topTable(fits, coef, number = Inf, adjust.method = "BH", sort.by = "P"))
    c(as.list(as.data.frame(table)), list(coef = coef))
  })
  list(
    filtered = c(numbered(lapply(names(whole), function(type) what_is_kept(whole[[type]]))), list(names = names(whole))),
    fitted = c(numbered(studies), list(names = names(fits))), tables = numbered(tables)
  )
}

numbered <- function(items) setNames(items, seq_along(items))

contrast_text <- function(weights) {
  used <- weights[weights != 0]
  paste(sprintf("%.17g * %s", used, vapply(names(used), backticked, "")), collapse = " + ")
}

# dreamlet sums cells itself. A profile's first cell has all its counts, and only enough follow to pass.
as_pseudobulk <- function(counts, profiles, labels, min_cells) {
  owner <- rep(seq_len(nrow(profiles)), pmin(labels$n_cells, max(ceiling(min_cells), 1)))
  first <- Matrix::sparseMatrix(seq_len(nrow(profiles)), which(!duplicated(owner)), x = 1, dims = c(nrow(profiles), length(owner)))
  cells <- cbind(profiles[owner, , drop = FALSE], .sample = labels$sample[owner], .cell_type = labels$cell_type[owner])
  rownames(cells) <- NULL
  counts <- `dimnames<-`(Matrix::Matrix(counts, sparse = TRUE) %*% first, list(rownames(counts), seq_along(owner)))
  cells <- SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = cells)
  logged(dreamlet::aggregateToPseudoBulk(cells, "counts", ".sample", ".cell_type", fun = "sum", verbose = FALSE))
}

what_is_kept <- function(processed) {
  factors <- processed$targets$norm.factors
  list(
    samples = colnames(processed), genes = rownames(processed),
    library_sizes = processed$targets$lib.size / factors, factors = factors
  )
}

# dreamlet's weights, fit, prior and tables, with the fits by lme4 that can explain them.
cell_type_stages <- function(study, processed, fit, contrasts, errors) {
  columns <- intersect(colnames(contrasts), colnames(fit$coefficients))
  kept <- what_is_kept(processed)
  if (length(columns) == 0 || !all(colnames(study$design) %in% rownames(contrasts))) return(list(design = design_stage(study)))
  study$contrasts <- contrasts[colnames(study$design), columns, drop = FALSE]
  study$options$coef <- intersect(study$options$coef, columns)
  if (!all(study$options$f_test %in% columns)) study$options$f_test <- character()
  values <- log_cpm(study, kept$library_sizes * kept$factors)
  weights <- spread(list(processed$weights), rownames(values) %in% kept$genes)[[1]]
  by_dream <- function(study, values, weights) dream_results(study, values, fit, structure(list(), errors = errors))
  c(
    list(
      design = design_stage(study), columns = columns, genes = rownames(values), normalisation = kept,
      filter = list(keep = rep(TRUE, nrow(values))), weights = list(values = values, weights = weights)
    ),
    voom_fits(study, values),
    if (study$mixed) mixed_stages(study, values, weights, by_dream) else limma_stages(study, values, weights, fit)
  )
}
