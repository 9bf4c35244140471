# R's values and code as JSON, in base R alone. A long vector goes into a file that is named by its
# checksum, so it is stored once however many calls use it.

json_texts <- function(x) {
  escaped <- gsub('(["\\\\])', "\\\\\\1", enc2utf8(as.character(x)), useBytes = TRUE)
  replace(sprintf('"%s"', escaped), is.na(x), "null")
}

json_array <- function(items) paste0("[", paste(items, collapse = ","), "]")

json_object <- function(fields) {
  paste0("{", paste(sprintf("%s:%s", json_texts(names(fields)), unlist(fields)), collapse = ","), "}")
}

json_numbers <- function(x) {
  texts <- sprintf("%.17g", as.double(x))
  texts[is.infinite(x)] <- sub("Inf", "Infinity", texts[is.infinite(x)], fixed = TRUE)
  replace(texts, is.na(x), "NaN")
}

stored_vector <- function(x) {
  draft <- file.path(session$folder, paste0("draft-", Sys.getpid()))
  if (is.character(x)) writeLines(json_array(json_texts(x)), draft, useBytes = TRUE) else writeBin(x, draft)
  checksum <- unname(tools::md5sum(draft))
  file.rename(draft, file.path(session$folder, checksum))
  json_texts(checksum)
}

MOST_IN_LINE <- 200
KEPT_ATTRIBUTES <- c("names", "dim", "dimnames", "levels", "class", "errors")

# {"type", "values" or "file", "attributes"}. What is no data, such as a function, keeps only its class.
json_value <- function(x, depth = 0) {
  if (is.null(x)) return("null")
  x <- described(x)
  kept <- attributes(x)[intersect(KEPT_ATTRIBUTES, names(attributes(x)))]
  if (is.data.frame(x) && .row_names_info(x) > 0) kept$row.names <- attr(x, "row.names")
  type <- typeof(x)
  if (type == "list" && depth < 6) {
    content <- c(values = json_array(vapply(seq_along(unclass(x)), function(i) json_value(.subset2(x, i), depth + 1), "")))
  } else if (type %in% c("logical", "integer", "double", "character")) {
    attributes(x) <- NULL
    x <- asS4(x, FALSE, FALSE)
    content <- if (length(x) > MOST_IN_LINE) c(file = stored_vector(x)) else {
      c(values = json_array(if (type == "character") json_texts(x) else json_numbers(x)))
    }
  } else {
    return(json_object(c(type = '"other"', values = json_array(json_texts(class(x))))))
  }
  attributes <- json_object(lapply(kept, function(each) json_value(as.vector(each))))
  json_object(c(type = json_texts(type), content, attributes = attributes))
}

one_line <- function(code) paste(trimws(deparse(code, width.cutoff = 500, nlines = 20)), collapse = " ")

# A symbol is its name, a call is {"head", "names", "arguments"}, and a constant is a list of its text.
# The statements in braces have "lines".
json_code <- function(code) {
  if (is.symbol(code)) return(json_texts(as.character(code)))
  if (is.pairlist(code) && length(code)) code <- as.call(c(quote(formals), as.list(code)))
  if (!is.call(code)) return(json_array(if (is.atomic(code) && length(code) == 1) json_texts(code)))
  arguments <- as.list(code)[-1]
  fields <- c(
    head = json_code(code[[1]]),
    names = json_array(json_texts(if (is.null(names(arguments))) character(length(arguments)) else names(arguments))),
    arguments = json_array(vapply(arguments, json_code, ""))
  )
  places <- attr(code, "srcref")[-1]
  json_object(c(fields, lines = if (is.list(places)) json_array(vapply(places, json_lines, ""))))
}

json_lines <- function(place) json_array(as.integer(place)[c(1, 3)])

# Each process has a file of its own, so that forked workers do not overwrite each other.
write_record <- function(kind, ...) {
  log <- file(file.path(session$folder, paste0("records-", Sys.getpid())), "ab")
  on.exit(close(log))
  record <- json_object(c(kind = json_texts(kind), time = json_numbers(as.double(Sys.time())), ...))
  writeLines(record, log, useBytes = TRUE)
}
