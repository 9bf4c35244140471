# R's values and code as JSON, in base R alone. A long vector goes into a file that is named by its
# checksum, so it is stored once however many calls use it.

json_texts <- function(x) {
  texts <- gsub("\\", "\\\\", enc2utf8(as.character(x)), fixed = TRUE, useBytes = TRUE)
  texts <- sprintf('"%s"', gsub('"', '\\"', texts, fixed = TRUE, useBytes = TRUE))
  texts[is.na(x)] <- "null"
  texts
}

json_array <- function(items) paste0("[", paste(items, collapse = ","), "]")

# The names are the recorder's own, and need no escapes.
json_object <- function(fields) sprintf("{%s}", paste(sprintf('"%s":%s', names(fields), fields), collapse = ","))

# What `work` gives for `x`, which a loop may ask for at each turn. The key is a copy, since data.table changes its
# vectors in place.
remembered <- function(work, x, kind) {
  key <- serialize(list(kind, x), NULL, xdr = FALSE)
  if (is.null(session$memory) || utils::numhash(session$memory) > MOST_REMEMBERED) session$memory <- utils::hashtab()
  found <- utils::gethash(session$memory, key)
  if (is.null(found)) utils::sethash(session$memory, key, found <- work(x))
  found
}

json_numbers <- function(x) {
  texts <- sprintf("%.17g", as.double(x))
  if (all(is.finite(x))) return(texts)
  replace(sub("Inf", "Infinity", texts, fixed = TRUE), is.na(x), "NaN")
}

stored_vector <- function(x) {
  draft <- file.path(session$folder, paste0("draft-", Sys.getpid()))
  if (is.character(x)) writeLines(json_array(json_texts(x)), draft, useBytes = TRUE) else writeBin(x, draft)
  checksum <- unname(tools::md5sum(draft))
  file.rename(draft, file.path(session$folder, checksum))
  json_texts(checksum)
}

MOST_IN_LINE <- 200
MOST_REMEMBERED <- 2000
KEPT_ATTRIBUTES <- c("names", "dim", "dimnames", "levels", "class", "errors")

# {"type", "values" or "file", "attributes"}. What is no data, such as a function, keeps only its class.
json_value <- function(x, depth = 0) {
  if (is.null(x)) return("null")
  x <- described(x)
  if (is_small_data(x)) remembered(function(x) json_of_data(x, depth), x, depth) else json_of_data(x, depth)
}

# A short vector, a plain list of them, or the description of a model.
is_small_data <- function(x) {
  is_vector <- function(x) (is.null(x) || is.atomic(x)) && length(x) <= MOST_IN_LINE
  if (!is.list(x)) return(is_vector(x))
  inherits(x, "lmerMod") || (!is.object(x) && length(x) <= MOST_IN_LINE && all(vapply(x, is_vector, NA)))
}

json_of_data <- function(x, depth) {
  kept <- attributes(x)
  kept <- kept[KEPT_ATTRIBUTES[KEPT_ATTRIBUTES %in% names(kept)]]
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
  attributes <- json_object(vapply(kept, function(each) json_value(as.vector(each)), ""))
  json_object(c(type = json_texts(type), content, attributes = attributes))
}

one_line <- function(code) {
  lines <- deparse(code, width.cutoff = 500, nlines = 20)
  if (length(lines) == 1) lines else paste(trimws(lines), collapse = " ")
}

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
