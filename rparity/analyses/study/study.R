# What every analysis of one study shares: its samples, design and contrasts.
#
# The stages pass on a `study`: a list of values and weights (genes by samples), samples, formula, design,
# contrasts (coefficients by tested columns), options, and the flags mixed and variance_partition (whether
# that package is to be used).

# `model` is the user's text, with cytepool's reading of it. The rows of `samples` are matched by name.
new_study <- function(values, weights, samples, model, options, variance_partition) {
  if (variance_partition) need("variancePartition")
  if (!is.null(values)) samples <- samples[match(colnames(values), rownames(samples)), , drop = FALSE]
  samples <- as_factors(samples)
  complete <- !Reduce(`|`, lapply(samples, is.na), logical(nrow(samples)))
  for (name in c("library_sizes", "norm_factors")) options[[name]] <- options[[name]][complete]
  study <- list(
    values = values[, complete, drop = FALSE], weights = weights[, complete, drop = FALSE],
    samples = droplevels(samples[complete, , drop = FALSE]), options = options, variance_partition = variance_partition
  )
  with_model(study, users_formula(model))
}

as_factors <- function(samples) {
  samples[] <- lapply(samples, function(column) if (is.character(column)) factor(column) else column)
  samples
}

# R parses the text itself, and evaluates it only if it calls no function that cytepool's parser did not allow.
users_formula <- function(model) {
  parsed <- str2lang(paste0("(", model$text, "\n)"))[[2]]
  called <- function(node) if (is.call(node)) c(deparse1(node[[1]]), unlist(lapply(as.list(node)[-1], called)))
  allowed <- c(called(model$checked), "(", "+", "-", "*", "/", ":", "^", "%in%", "|", "||")
  if (!all(called(parsed) %in% allowed)) stop("R reads other functions in the formula than cytepool does")
  log_line(paste("# formula:", deparse1(parsed)))
  eval(parsed, environment(model$checked))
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

design_stage <- function(study) {
  out <- list(samples = rownames(study$samples), matrix = study$design, coefficients = colnames(study$design))
  if (study$mixed) out$random <- random_terms(study$formula, study$samples)
  if (!is.null(study$contrasts)) out$contrasts <- t(study$contrasts)
  out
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

# A column for each contrast, which is a vector or the user's text.
contrast_columns <- function(contrasts, coefficients) {
  columns <- lapply(contrasts, function(each) if (is.character(each)) text_contrast(each, coefficients) else each)
  matrix(as.double(unlist(columns)), length(coefficients), dimnames = list(coefficients, names(contrasts)))
}

# R parses the text, and does its arithmetic on unit vectors. Nothing else in it is evaluated.
text_contrast <- function(text, coefficients) {
  weights_of <- function(node) {
    if (is.numeric(node)) return(node)
    if (is.call(node) && deparse1(node[[1]]) %in% c("(", "+", "-", "*", "/")) {
      return(do.call(deparse1(node[[1]]), lapply(as.list(node)[-1], weights_of)))
    }
    name <- deparse1(node, backtick = FALSE)
    place <- match(name, c(coefficients, gsub("`", "", coefficients, fixed = TRUE)))
    if (is.na(place)) stop("the model has no coefficient ", name)
    as.double(seq_along(coefficients) == (place - 1) %% length(coefficients) + 1)
  }
  weights_of(str2lang(paste0("(", with_backticks(text, coefficients), "\n)")))
}

# Users may write a coefficient's name without the backticks that R needs. The longest that fits is meant.
with_backticks <- function(text, names) {
  if (!nzchar(text)) return("")
  fits <- startsWith(text, names) & grepl("^\\s*([-+*/)]|$)", substring(text, nchar(names) + 1))
  token <- regmatches(text, regexpr("(?s)^(`(\\\\.|[^`\\\\])*`|[\\w.:]+|.)", text, perl = TRUE))
  if (any(fits)) token <- names[fits][which.max(nchar(names[fits]))]
  paste0(if (any(fits)) backticked(token) else token, with_backticks(substring(text, nchar(token) + 1), names))
}

backticked <- function(name) deparse1(as.name(name), backtick = TRUE)

# `weights` divided by each gene's mean, as a matrix like `values`.
mean_one <- function(weights, values) {
  if (is.null(weights)) return(array(1, dim(values), dimnames(values)))
  weights / rowMeans(weights)
}

limma_object <- function(class, ...) new(getClass(class, where = asNamespace("limma")), list(...))

as_elist <- function(values, weights) limma_object("EList", E = values, weights = mean_one(weights, values))
