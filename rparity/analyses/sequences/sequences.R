# Runs a sequence of calls, subsets and edits, and describes each result as the recorder of scripts does.

SEQUENCE_EDITS <- list(
  matrix = function(x) as.matrix(x),
  vector = function(x, column) structure(x[[column]], names = rownames(x)),
  like = function(x, other) {
    if (is.null(dim(x))) return(x[rownames(other)])
    if (is.matrix(x)) x[rownames(other), colnames(other)] else `rownames<-`(x[rownames(other), ], NULL)
  },
  of_samples = function(x, other) x[colnames(other), , drop = FALSE],
  of_genes = function(x, other) x[rownames(other), ],
  subset = function(x, rows = TRUE, columns = TRUE, first = NULL, ...) {
    if (!is.null(first)) rows <- seq_len(min(first, nrow(x)))
    if (is.matrix(x)) return(x[rows, columns, drop = FALSE])
    if (methods::is(x, "MArrayLM") && length(x$s2.prior) > 1) { # R forgets to subset a prior with a trend.
      x$s2.prior <- unname(structure(x$s2.prior, names = rownames(x))[rows])
    }
    if (identical(c(class(x)), "MArrayLM") && !is.null(x$hatvalues)) { # And these, of dream's linear models.
      for (name in c("residuals", "hatvalues")) x[[name]] <- x[[name]][rows, , drop = FALSE]
      for (name in c("logLik", "BIC")) x[[name]] <- x[[name]][rows]
    }
    if (is.character(columns)) columns <- match(columns, colnames(x)) # By name, a fit loses its var.prior.
    if (isTRUE(rows)) x[, columns, ...] else if (isTRUE(columns)) x[rows, , ...] else x[rows, columns, ...]
  },
  assign = function(x, field, value = NULL, column = NULL) {
    if (is.null(column)) x[[field]] <- value else x[[field]][[column]] <- unname(value)
    x
  },
  rename = function(x, rows = NULL, columns = NULL) {
    if (is.null(rows)) colnames(x) <- columns else rownames(x) <- unname(rows)
    x
  },
  times = function(x, factor) x * factor
)

run_sequence <- function(variables, steps, recorder_files) {
  recorder <- new.env(parent = baseenv())
  for (file in recorder_files) sys.source(file, recorder, keep.source = FALSE)
  recorder$MOST_IN_LINE <- Inf
  loadNamespace("edgeR")
  resolved <- function(value) {
    if (is.list(value) && !is.null(value$path)) Reduce(`[[`, value$path, variables) else value
  }
  results <- character()
  for (step in steps) {
    arguments <- lapply(step$arguments, resolved)
    if (step$name == "model.matrix") arguments$object <- stats::as.formula(arguments$object)
    if (step$package == "variancePartition") need("variancePartition")
    if (!is.null(arguments[["formula"]])) arguments$formula <- formula_from_text(arguments$formula)
    f <- if (step$package == "") SEQUENCE_EDITS[[step$name]] else get(step$name, asNamespace(step$package))
    result <- tryCatch(suppressMessages({ utils::capture.output(value <- do.call(f, arguments)); value }), error = identity)
    if (inherits(result, "error")) return(list(results = results, error = conditionMessage(result)))
    variables[[step$variable]] <- result
    defaults <- lapply(formals(f)[setdiff(names(formals(f)), names(arguments))], function(code) if (is.atomic(code)) code)
    results <- c(results, recorder$json_object(c(result = recorder$json_value(result), defaults = recorder$json_value(defaults))))
  }
  list(results = results)
}
