# camera, cameraPR, fry and zenith. Each table has a row for each set that is large enough, in the order given.

# The sets' rows among `genes`, for those with at least `min_size`.
set_rows <- function(sets, genes, min_size) {
  index <- logged(limma::ids2indices(sets, genes, remove.empty = FALSE))
  index[lengths(index) >= min_size]
}

set_outputs <- function(table, index, ...) {
  list(genes = names(index), table = as.list(table[match(names(index), rownames(table)), ]), ...)
}

# A coefficient goes by its number, as users give it: limma's basis differs for the same test as a vector.
set_contrast <- function(contrast, design) {
  weights <- unlist(contrast)[colnames(design)]
  if (anyNA(weights) || length(weights) != length(contrast)) stop("R names the coefficients otherwise")
  if (sum(weights != 0) == 1 && sum(weights) == 1) which(weights == 1) else weights
}

set_correlation <- function(options) if (is.character(options$correlation)) NA else options$correlation

run_camera <- function(values, weights, samples, model, contrast, sets, options) {
  design <- new_study(values, weights, samples, model, options, FALSE)$design
  index <- set_rows(sets, rownames(values), options$min_size)
  set_outputs(logged(limma::camera(
    values, index, design, set_contrast(contrast, design), weights = weights, use.ranks = options$ranks,
    allow.neg.cor = FALSE, inter.gene.cor = set_correlation(options), trend.var = options$trend, sort = FALSE
  )), index)
}

run_camera_pr <- function(statistics, genes, sets, options) {
  index <- set_rows(sets, genes, options$min_size)
  set_outputs(logged(limma::cameraPR(
    statistics, index, use.ranks = options$ranks, inter.gene.cor = options$correlation, sort = FALSE
  )), index)
}

run_fry <- function(values, weights, samples, model, contrast, sets, options) {
  design <- new_study(values, weights, samples, model, options, FALSE)$design
  index <- set_rows(sets, rownames(values), options$min_size)
  contrast <- set_contrast(contrast, design)
  block <- if (!is.null(options$block)) samples[[options$block]]
  table <- logged(limma::fry(
    values, index, design, contrast, weights = weights, block = block, correlation = options$block_correlation,
    trend = options$trend, standardize = "posterior.sd", sort = FALSE
  ))
  effects <- dense_effects(values, weights, design, contrast, block, options)
  mixed <- function(padded) vapply(index, function(rows) dense_mixed_p(effects[rows, , drop = FALSE], padded), 1)
  set_outputs(table, index, dense = list(as_limma = mixed(FALSE), padded = mixed(TRUE)))
}

# fry's standardised effects, gene by gene from their definition.
dense_effects <- function(values, weights, design, contrast, block, options) {
  p <- ncol(design)
  design <- if (length(contrast) == 1) {
    design[, c(seq_len(p)[-contrast], contrast), drop = FALSE]
  } else {
    design %*% cbind(qr.Q(qr(contrast), complete = TRUE)[, -1], contrast)
  }
  whiten <- identity
  if (!is.null(block)) {
    root <- chol(options$block_correlation * outer(block, block, "==") + diag(1 - options$block_correlation, length(block)))
    whiten <- function(x) backsolve(root, x, transpose = TRUE)
  }
  effects <- t(vapply(seq_len(nrow(values)), function(g) {
    roots <- if (is.null(weights)) 1 else sqrt(weights[g, ])
    factored <- qr(whiten(roots * design))
    rotated <- qr.qty(factored, whiten(roots * values[g, ]))
    c(rotated[p] * sign(factored$qr[p, p]), rotated[-seq_len(p)])
  }, numeric(nrow(design) - p + 1)))
  d <- ncol(effects) - 1
  prior <- limma::squeezeVar(rowMeans(effects[, -1, drop = FALSE]^2), d, if (options$trend) rowMeans(values))
  rule <- statmod::gauss.quad.prob(128, "uniform")
  largest <- sum(rule$weights * (d + 1) * rule$nodes^d * qchisq(rule$nodes, 1))
  robust <- (rowSums(effects^2) - apply(effects^2, 1, max)) / (d + 1 - largest)
  own <- 0.92 * d / (0.92 * d + prior$df.prior)
  effects / sqrt(own * robust + (1 - own) * prior$var.prior)
}

# The mixed p-value of a set's effects, with or without its zero eigenvalues.
dense_mixed_p <- function(effects, padded) {
  if (nrow(effects) == 1) return(NA_real_)
  roots <- svd(effects, 0, 0)$d^2
  if (padded) roots <- c(roots, numeric(ncol(effects) - length(roots)))
  shares <- (roots - min(roots)) / diff(range(roots))
  variance <- 2 * sum((shares - mean(shares))^2) / (length(shares) * (length(shares) + 2))
  total <- mean(shares) * (1 - mean(shares)) / variance - 1
  statistic <- (sum(effects[, 1]^2) - min(roots)) / diff(range(roots))
  pbeta(statistic, mean(shares) * total, (1 - mean(shares)) * total, lower.tail = FALSE)
}

as_gene_set_collection <- function(sets) {
  GSEABase::GeneSetCollection(lapply(names(sets), function(name) GSEABase::GeneSet(unique(sets[[name]]), setName = name)))
}

run_zenith <- function(values, weights, samples, model, contrast, sets, options) {
  study <- new_study(values, weights, samples, model, options, TRUE)
  weighted <- if (is.null(weights)) values else limma_object("EList", E = values, weights = weights)
  contrast <- cbind(tested = unlist(contrast)[colnames(study$design)])
  fit <- logged(variancePartition::dream(weighted, study$formula, study$samples, L = contrast, ddf = "adaptive"))
  fit <- logged(variancePartition::eBayes(fit, trend = options$trend, robust = FALSE))
  table <- logged(zenith::zenith_gsa(
    fit, as_gene_set_collection(sets), "tested", use.ranks = options$ranks, n_genes_min = options$min_size,
    inter.gene.cor = set_correlation(options), progressbar = FALSE
  ))
  z <- if (study$mixed) variancePartition::topTable(fit, "tested", number = Inf, sort.by = "none")$z.std
  fitted <- list(genes = rownames(fit), z = z, df = if (study$mixed) fit$df.residual[, "tested"])
  set_outputs(`rownames<-`(table, table$Geneset), set_rows(sets, rownames(fit), options$min_size), fit = fitted)
}

run_dreamlet_zenith <- function(counts, profiles, labels, model, coef, sets, options) {
  formula <- users_formula(model)
  cube <- as_pseudobulk(counts, as_factors(profiles), labels, 5)
  fits <- logged(dreamlet::dreamlet(dreamlet::processAssays(cube, formula, quiet = TRUE), formula, quiet = TRUE))
  table <- logged(zenith::zenith_gsa(
    fits, as_gene_set_collection(sets), coef, use.ranks = options$ranks, n_genes_min = options$min_size,
    inter.gene.cor = set_correlation(options), progressbar = FALSE
  ))
  list(genes = paste0(table$assay, ": ", table$Geneset), table = as.list(table))
}
