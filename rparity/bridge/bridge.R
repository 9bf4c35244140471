# R's half of the bridge: setting up the session, and calling with conditions caught.

start_session <- function() {
  # Text sorts as in the usual interactive session, whatever locale this process was started in.
  if (capabilities("ICU")) icuSetCollate(locale = "en_US") else Sys.setlocale("LC_COLLATE", "en_US.UTF-8")
  library(splines)
}

package_versions <- function(packages) {
  version <- function(name) tryCatch(as.character(packageVersion(name)), error = function(e) NA_character_)
  vapply(packages, version, "")
}

need <- function(...) {
  for (package in c(...)) {
    if (!nzchar(system.file(package = package))) {
      stop(errorCondition(package, class = "missing_package"))
    }
    suppressWarnings(suppressMessages(loadNamespace(package)))
  }
  if (any(c(...) %in% c("lme4", "lmerTest", "variancePartition", "dreamlet", "zenith", "crumblr"))) {
    # These warn once a session that they have moved, and variancePartition takes any warning for a failure.
    suppressWarnings(list(lme4::findbars(~ (1 | g)), lme4::nobars(~ (1 | g)), lme4::subbars(~ (1 | g))))
  }
}

formula_from_text <- function(text) as.formula(unclass(text), env = new.env(parent = globalenv()))

# A result as nested lists of bare vectors and arrays.
plain <- function(x) {
  if (is.null(x)) return(NULL)
  if (is.list(x)) {
    items <- lapply(seq_along(unclass(x)), function(i) plain(.subset2(x, i)))
    return(setNames(items, attr(x, "names")))
  }
  if (is.factor(x)) return(as.character(x))
  if (inherits(x, "Matrix")) x <- as.matrix(x)
  if (!is.atomic(x) || is.complex(x) || is.raw(x)) return(class(x)[1])
  values <- as.vector(unclass(x))
  if (is.character(values)) values <- enc2utf8(values) else if (anyNA(values)) values <- as.double(values)
  `dim<-`(values, dim(x))
}

find_function <- function(name) {
  parts <- strsplit(name, "::", fixed = TRUE)[[1]]
  if (length(parts) == 1) return(get(name, mode = "function", envir = parent.env(environment())))
  need(parts[1])
  getExportedValue(parts[1], parts[2])
}

argument_names <- function(name) names(formals(find_function(name)))

# The value and warnings of the named function, or its error.
guarded <- function(name, arguments) {
  warnings <- character()
  keep_warning <- function(condition) {
    # variancePartition turns warnings into errors while it fits, and drops genes for them.
    if (getOption("warn") >= 2) return()
    warnings <<- c(warnings, conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
  run <- function(...) withCallingHandlers(suppressMessages(find_function(name)(...)), warning = keep_warning)
  plain(tryCatch(
    {
      value <- plain(do.call(run, rapply(arguments, formula_from_text, "formula_text", how = "replace")))
      list(value = value, warnings = warnings)
    },
    missing_package = function(condition) list(missing_package = conditionMessage(condition)),
    error = function(condition) list(error = conditionMessage(condition))
  ))
}
