# Each cell type against the rest, and each gene's shares of expression.

run_markers <- function(counts, profiles, labels, options) {
  need("dreamlet", "variancePartition", "edgeR")
  cube <- as_pseudobulk(counts, as_factors(profiles), labels, options$min_cells)
  types <- lapply(options$cell_types, function(type) {
    sides <- marker_sides(counts, labels, type, options$min_cells)
    fit <- if (sum(duplicated(sides$samples$sample)) >= 4) logged(dreamlet::dreamletCompareClusters(
      cube, c(type, "rest"), method = "fixed", min.cells = options$min_cells, min.count = 0, quiet = TRUE
    ))
    list(dreamlet = if (!is.null(fit)) marker_table(fit), by_side = markers_by_side(sides, options))
  })
  rows <- Map(function(type, each) paste0(type, ": ", union(each$dreamlet$ID, each$by_side$ID)), options$cell_types, types)
  list(genes = unlist(rows, use.names = FALSE), types = numbered(types))
}

marker_table <- function(fit) {
  table <- logged(variancePartition::topTable(fit, "compare", number = Inf, sort.by = "none"))
  c(as.list(table), list(ID = rownames(table)))
}

# The usable profiles of a cell type, and of the sum of the others.
marker_sides <- function(counts, labels, type, min_cells) {
  side <- ifelse(labels$cell_type == type, "own", "rest")
  key <- paste(side, labels$sample)
  sums <- t(rowsum(t(counts), key))
  samples <- data.frame(side = side, sample = labels$sample)[match(colnames(sums), key), ]
  samples$sample <- factor(samples$sample, unique(labels$sample[order(labels$place)]))
  usable <- rowsum(labels$n_cells, key)[, 1] >= min_cells & colSums(sums) > 0
  list(counts = sums[, usable], samples = `rownames<-`(samples, colnames(sums))[usable, ])
}

# dreamlet's steps by edgeR and variancePartition, with cytepool's filter in place of its own.
markers_by_side <- function(sides, options) {
  counts <- sides$counts
  samples <- droplevels(sides$samples)
  paired <- samples$sample %in% samples$sample[duplicated(samples$sample)]
  data <- edgeR::DGEList(counts)
  if (options$like_r) {
    data <- logged(edgeR::calcNormFactors(data))
    data <- data[logged(edgeR::filterByExpr(data, group = samples$side, min.count = options$min_count, min.prop = 0.4)), ]
  } else {
    enough <- sapply(split(which(paired), samples$sample[paired], drop = TRUE), function(pair) {
      sizes <- colSums(counts[, pair])
      rowSums(sweep(counts[, pair], 2, min(sizes) / sizes, "*") >= max(options$min_count, 1e-9)) > 0
    })
    data <- logged(edgeR::calcNormFactors(data[rowMeans(enough) >= 0.5, ]))
  }
  weighted <- logged(variancePartition::voomWithDreamWeights(data, ~ 0 + side + sample, samples, span = "auto"))
  samples <- droplevels(samples[paired, ])
  # With the sides as two coefficients, contrasts.fit approximates the error. With their difference, it is exact.
  design <- model.matrix(if (options$like_r) ~ 0 + side + sample else ~ side + sample, samples)
  contrast <- cbind(compare = (colnames(design) == "sideown") - (colnames(design) == "siderest"))
  marker_table(logged(limma::eBayes(limma::contrasts.fit(limma::lmFit(weighted[, paired], design), contrast))))
}

run_specificity <- function(counts, profiles, labels) {
  table <- as.data.frame(logged(dreamlet::cellTypeSpecificity(as_pseudobulk(counts, as_factors(profiles), labels, 1))), optional = TRUE)
  list(genes = rownames(table), columns = colnames(table), table = as.matrix(table))
}
