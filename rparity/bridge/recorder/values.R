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
json_object <- function(fields) sprintf("{%s}", paste(sprintf('"%s":%s', names(fields), fields), collapse = ","))

# What `work` gives for `x`, which a loop may ask for at each turn. `key` is quick to hash, and may be that of other
# values too. `x` itself tells them apart: a copy, if it could be a column, which data.table changes in place.
remembered <- function(work, x, kind, key = x) {
  key <- list(kind, key)
  if (is.null(session$recent)) forget_older()
  alike <- utils::gethash(session$recent, key)
  for (each in alike) if (identical(each$x, x)) return(each$found)
  kept <- NULL
  for (each in utils::gethash(session$older, key)) if (identical(each$x, x)) kept <- each
  if (is.null(kept)) {
    may_be_column <- is.atomic(x) && length(x) > 0 && !is.matrix(x)
    kept <- list(x = if (may_be_column) `oldClass<-`(unclass(x)[], oldClass(x)) else x, found = work(x))
    session$recent_size <- session$recent_size + length(x) + SIZE_OF_AN_ENTRY
  }
  utils::sethash(session$recent, key, c(list(kept), alike[seq_len(min(length(alike), MOST_ALIKE))]))
  kept$found
}

# Lets go of the values that no call has used since the last time.
forget_older <- function() {
  session$older <- if (is.null(session$recent)) utils::hashtab() else session$recent
  session$recent <- utils::hashtab()
  session$recent_size <- 0
  session$objects <- NULL
}

json_numbers <- function(x) {
  texts <- sprintf("%.17g", as.double(x))
  if (all(is.finite(x))) return(texts)
  replace(sub("Inf", "Infinity", texts, fixed = TRUE), is.na(x), "NaN")
}

# Adds a vector to this process's file, and gives the file's name, the first byte and the end.
stored_vector <- function(x) {
  path <- sprintf("%s/vectors/%d", session$folder, Sys.getpid())
  stream <- file(path, "ab")
  start <- file.size(path)
  tryCatch(writeBin(if (is.character(x)) enc2utf8(x) else x, stream, useBytes = TRUE), finally = close(stream))
  sprintf('["vectors/%d",%.0f,%.0f]', Sys.getpid(), start, file.size(path))
}

MOST_IN_LINE <- 32
MOST_RECENT_VALUES <- 2^20
SIZE_OF_AN_ENTRY <- 100
MOST_ALIKE <- 3
MOST_REMEMBERED_OBJECTS <- 8
SAMPLED <- seq(0, 1, length.out = 16)
DATA_TYPES <- c("logical", "integer", "double", "character")
KEPT_ATTRIBUTES <- c("names", "dim", "dimnames", "levels", "class", "errors")

# {"type", "values" or "stored", "attributes"}. What is no data, such as a function, keeps only its class.
json_value <- function(x, depth = 0) {
  if (is.null(x)) return("null")
  if (!isS4(x)) return(json_of_data(if (is.object(x)) described(x) else x, depth))
  is_constant <- if (is.list(x)) !isNamespaceLoaded("data.table") else has_class(x, c("lmerMod", "emmGrid"))
  if (!is_constant) return(json_of_data(described(x), depth))
  # Fits and models are slow to describe, and the next few calls will be given them.
  if (is.null(session$objects) || utils::numhash(session$objects) > MOST_REMEMBERED_OBJECTS) {
    session$objects <- utils::hashtab("address")
  }
  objects <- session$objects
  found <- utils::gethash(objects, x)
  if (is.null(found)) utils::sethash(objects, x, found <- json_of_data(described(x), 0))
  found
}

json_of_data <- function(x, depth) {
  type <- typeof(x)
  if (any(type == DATA_TYPES)) {
    size <- length(x)
    places <- if (size > MOST_IN_LINE) SAMPLED * (size - 1) + 1 else seq_len(size)
    return(remembered(json_vector, x, size, .subset(x, places)))
  }
  if (type != "list" || depth >= 6) return(json_object(c(type = '"other"', values = json_array(json_texts(class(x))))))
  items <- paste(vapply(unclass(x), json_value, "", depth + 1, USE.NAMES = FALSE), collapse = ",")
  sprintf('{"type":"list","values":[%s]%s}', items, json_attributes(x))
}

json_vector <- function(x) {
  attributes <- json_attributes(x)
  attributes(x) <- NULL
  if (isS4(x)) x <- asS4(x, FALSE, FALSE)
  if (length(x) > MOST_IN_LINE && !(is.character(x) && anyNA(x))) {
    return(sprintf('{"type":"%s","stored":%s%s}', typeof(x), stored_vector(x), attributes))
  }
  items <- paste(if (is.character(x)) json_texts(x) else json_numbers(x), collapse = ",")
  sprintf('{"type":"%s","values":[%s]%s}', typeof(x), items, attributes)
}

json_attributes <- function(x) {
  kept <- attributes(x)
  if (is.null(kept)) return("")
  kept <- kept[KEPT_ATTRIBUTES[match(KEPT_ATTRIBUTES, names(kept), 0L) > 0L]]
  if (is.data.frame(x) && (.row_names_info(x) > 0 || length(x) == 0)) kept$row.names <- attr(x, "row.names")
  paste0(',"attributes":', json_object(vapply(lapply(kept, as.vector), json_value, "")))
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

# A record is one line. Each parallel worker has a file of its own, so that they do not overwrite each other.
write_record <- function(kind, ...) {
  name <- if (session$is_first && Sys.getpid() == session$pid) "records" else file.path("workers", Sys.getpid())
  log <- file(file.path(session$folder, name), "ab")
  on.exit(close(log))
  record <- json_object(c(kind = sprintf('"%s"', kind), time = json_numbers(Sys.time()), ...))
  writeLines(record, log, useBytes = TRUE)
  if (isTRUE(session$recent_size > MOST_RECENT_VALUES)) forget_older()
}
