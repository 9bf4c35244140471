# Prints the arguments of the functions that are named as package::name, and of their methods, as JSON.
# A default is its value if that is a constant, "required" if there is none, and else "computed".

value_of <- function(code) {
  value <- tryCatch(eval(code, list(c = c, log2 = log2, `-` = `-`), emptyenv()), error = function(e) quote(computed))
  if (is.null(value)) return("null")
  if (is.symbol(value)) return('"computed"')
  texts <- if (is.character(value)) sprintf('"%s"', value) else if (is.logical(value)) tolower(value) else sub("Inf", "Infinity", sprintf("%.16g", value))
  sprintf("[%s]", paste(texts, collapse = ", "))
}

described <- function(f) {
  defaults <- formals(f)
  values <- ifelse(as.character(defaults) == "" & sapply(defaults, is.symbol), '"required"', sapply(defaults, value_of))
  sprintf("{%s}", paste(sprintf('"%s": %s', names(defaults), values), collapse = ", "))
}

lines <- character()
for (name in commandArgs(trailingOnly = TRUE)) {
  parts <- strsplit(name, "::")[[1]]
  home <- suppressMessages(asNamespace(parts[1]))
  methods <- paste0(parts[2], c(".default", ".MArrayLM2", ".MArrayLM", ".DGEList", ".data.frame", ".EList"))
  found <- mget(intersect(methods, ls(home)), home)
  f <- get0(parts[2], home)
  if (methods::is(f, "genericFunction") && parts[2] == "topTable") {
    f <- methods::getMethod(f, "MArrayLM2")
  }
  if (!length(found) || !identical(names(formals(f))[length(formals(f))], "...")) found <- list(f)
  lines <- c(lines, sprintf('"%s": [%s]', name, paste(sapply(found, described), collapse = ", ")))
}
cat("{\n", paste(lines, collapse = ",\n"), "\n}\n", sep = "")
