# Cases in which dreamlet and cytepool differ.

# dreamlet's pseudobulk of a list with each cell type's counts.
toy_cube <- function(s, profiles) {
  # Each profile has ten cells, of which the first has all its counts.
  names <- rep(unlist(lapply(profiles, colnames), use.names = FALSE), each = 10)
  cells <- s$samples[match(names, rownames(s$samples)), ]
  cells$sample <- names
  cells$cell_type <- rep(names(profiles), 10 * vapply(profiles, ncol, 1))
  counts <- kronecker(do.call(cbind, profiles), t(c(1, rep(0, 9))))
  dimnames(counts) <- list(rownames(s$counts), rownames(cells))
  cells <- SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = cells)
  dreamlet::aggregateToPseudoBulk(cells, "counts", "sample", "cell_type", verbose = FALSE)
}

# dreamlet on the cell types "whole", which has every sample, and "partial", which has those `present`.
toy_dreamlet <- function(s, formula, present = TRUE, ...) {
  cube <- toy_cube(s, list(whole = s$counts, partial = s$counts[, present]))
  dreamlet::dreamlet(dreamlet::processAssays(cube, formula, quiet = TRUE), formula, quiet = TRUE, ...)
}

# One cell type's rows of dreamlet's table, in the order of the genes.
toy_cell_type <- function(fit, coef, cell_type = "whole", ...) {
  table <- as.data.frame(dreamlet::topTable(fit, coef, number = Inf, ...))
  table <- table[table$assay == cell_type, ]
  table[order(table$ID), ]
}

difference_missing_reference_level <- function() {
  s <- toy_study(24, 30)
  present <- s$samples$batch != "x"
  s$counts[1:10, present] <- s$counts[1:10, present] * 2
  fit <- toy_dreamlet(s, ~ batch + group, present)
  toy_case(s, whole = toy_cell_type(fit, "batchz")$logFC, partial = toy_cell_type(fit, "batchz", "partial")$logFC)
}

difference_formula_simplification <- function() {
  s <- toy_study(24, 30)
  s$samples$PC1 <- s$samples$age
  names_of <- function(formula) dreamlet::coefNames(toy_dreamlet(s, formula))
  toy_case(s, first = names_of(~ PC1 * group), second = names_of(~ group * PC1))
}

difference_adjusted_p_filter <- function() {
  s <- toy_study(12, 60)
  table <- as.data.frame(dreamlet::topTable(toy_dreamlet(s, ~group), "groupb", number = Inf, p.value = 0.05))
  toy_case(s, adjusted = sort(table$adj.P.Val))
}

difference_standardized_linear_t <- function() {
  s <- toy_study(8, 30)
  s$counts[1, s$samples$group == "b"] <- s$counts[1, s$samples$group == "b"] * 20
  table <- toy_cell_type(toy_dreamlet(s, ~group), "groupb")
  toy_case(s, z = table$z.std)
}

difference_partial_f_tests <- function() {
  s <- toy_study(24, 30)
  fit <- toy_dreamlet(s, ~batch, s$samples$batch != "z")
  table <- as.data.frame(dreamlet::topTable(fit, c("batchy", "batchz"), number = Inf))
  table <- table[order(table$ID), ]
  toy_case(s, whole = table$P.Value[table$assay == "whole"], partial = table$P.Value[table$assay == "partial"])
}
