# R's values and code as JSON, in base R alone. A long vector goes into a binary file, and is not
# stored again for each call that uses it.

json_texts <- function(x) {
  texts <- gsub("\\", "\\\\", enc2utf8(as.character(x)), fixed = TRUE, useBytes = TRUE)
  texts <- gsub("\n", "\\n", texts, fixed = TRUE, useBytes = TRUE)
  texts <- sprintf('"%s"', gsub('"', '\\"', texts, fixed = TRUE, useBytes = TRUE))
  texts[is.na(x)] <- "null"
  texts
}

json_array <- function(items) paste0("[", paste(items, collapse = ","), "]")

# The names are the recorder's own, and need no escapes.
json_object <- function(fields) paste0("{", paste0('"', names(fields), '":', fields, collapse = ",", recycle0 = TRUE), "}")

json_numbers <- function(x) {
  texts <- sprintf("%.17g", as.double(x))
  if (all(is.finite(x))) return(texts)
  replace(sub("Inf", "Infinity", texts, fixed = TRUE), is.na(x), "NaN")
}

# Adds a vector to this process's file, which write_record() closes. Gives the process, the first byte and the end.
stored_vector <- function(x) {
  if (is.null(session$stream)) {
    path <- sprintf("%s/vectors/%d", session$folder, Sys.getpid())
    session$stream <- file(path, "ab")
    if (!identical(session$path, path)) list2env(list(path = path, size = file.size(path)), session)
  }
  start <- session$size
  attributes(x) <- NULL
  if (isS4(x)) x <- asS4(x, FALSE, FALSE)
  writeBin(x, session$stream, useBytes = TRUE)
  session$size <- start + if (is.character(x)) sum(nchar(x, "bytes") + 1) else length(x) * if (is.double(x)) 8 else 4
  sprintf("[%d,%.0f,%.0f]", Sys.getpid(), start, session$size)
}

# What many records will repeat is stored as a text, which is then also read only once.
stored_json <- function(json) {
  if (nchar(json, "bytes") > 2 * MOST_IN_LINE) paste0('{"json":', stored_vector(json), "}") else json
}

MOST_IN_LINE <- 32
SAMPLED <- seq(0, 1, length.out = 16)
DATA_TYPES <- c("logical", "integer", "double", "character")
KEPT_ATTRIBUTES <- c("names", "dim", "dimnames", "levels", "class", "errors")

# {"type", "values" or "stored", "attributes"}. What is no data, such as a function, keeps only its class.
json_value <- function(x, depth = 0) {
  if (is.null(x)) return("null")
  if (!isS4(x)) return(json_of_data(if (is.object(x)) described(x) else x, depth))
  is_constant <- if (is.list(x)) !isNamespaceLoaded("data.table") else has_class(x, c("lmerMod", "emmGrid"))
  if (is_constant) by_address(x, stored_json(json_of_object(x, 0))) else json_of_object(x, depth)
}

# Fits and models are slow to describe. The next few calls will be given them, and hand most of their fields on.
json_of_object <- function(x, depth) json_of_data(described(x), depth, if (is.list(x)) json_field else json_value)

json_field <- function(x, depth) if (is.atomic(x)) by_address(x, json_value(x, depth)) else json_value(x, depth)

json_of_data <- function(x, depth, json_item = json_value) {
  type <- typeof(x)
  if (type == "list" && depth < 6) {
    items <- vapply(unclass(x), json_item, "", depth + 1, USE.NAMES = FALSE)
  } else if (!any(type == DATA_TYPES)) {
    return(json_object(c(type = '"other"', values = json_array(json_texts(class(x))))))
  } else if (length(x) > MOST_IN_LINE && !(type == "character" && anyNA(x))) {
    return(paste0('{"type":"', type, '","stored":', stored_once(x), json_attributes(x), "}"))
  } else {
    items <- if (type == "character") json_texts(unclass(x)) else json_numbers(unclass(x))
  }
  paste0('{"type":"', type, '","values":[', paste(items, collapse = ","), "]", json_attributes(x), "}")
}

stored_once <- function(x) remembered(stored_data, x, length(x), .subset(x, SAMPLED * (length(x) - 1) + 1))

stored_data <- function(x) stored_vector(if (is.character(x)) enc2utf8(x) else x)

json_attributes <- function(x) {
  kept <- attributes(x)
  if (is.null(kept)) return("")
  kept <- kept[match(KEPT_ATTRIBUTES, names(kept), 0L)]
  if (is.data.frame(x)) {
    kept$names <- copy_of(kept$names)
    if (.row_names_info(x) > 0 || length(x) == 0) kept$row.names <- attr(x, "row.names")
  }
  remembered(json_of_attributes, kept, "attributes")
}

json_of_attributes <- function(kept) {
  paste0(',"attributes":', stored_json(json_object(vapply(lapply(kept, as.vector), json_value, ""))))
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

stored_code <- function(code) stored_json(json_code(code))

json_lines <- function(place) json_array(as.integer(place)[c(1, 3)])

# A record is one line. Each parallel worker has a file of its own, so that they do not overwrite each other.
write_record <- function(kind, ...) {
  record <- json_object(c(kind = sprintf('"%s"', kind), time = sprintf("%.6f", Sys.time()), ...))
  if (!is.null(session$stream)) close(session$stream)
  session$stream <- NULL
  name <- if (session$is_first && Sys.getpid() == session$pid) "records" else file.path("workers", Sys.getpid())
  log <- file(file.path(session$folder, name), "ab")
  on.exit(close(log))
  writeLines(record, log, useBytes = TRUE)
  forget_older()
}
