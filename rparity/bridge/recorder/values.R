# R's values and code as JSON, in base R alone. A long vector goes into a file that is named by its
# checksum, so it is stored once however many calls use it.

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

# What `work` gives for `x`, which a loop may ask for at each turn. `x` is code, a vector or a list of vectors, with no
# attributes but names. The key is a copy, since data.table changes its vectors in place.
remembered <- function(work, x, kind) {
  if (is.null(session$memory) || session$remembered_bytes > MOST_REMEMBERED_BYTES) {
    session$memory <- utils::hashtab()
    session$remembered_bytes <- 0
  }
  found <- utils::gethash(session$memory, list(kind, x))
  if (!is.null(found)) return(found)
  found <- work(x)
  utils::sethash(session$memory, rapply(list(kind, x), c, DATA_TYPES, how = "replace"), found)
  session$remembered_bytes <- session$remembered_bytes + unclass(utils::object.size(x))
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
  stored <- file.path(session$folder, checksum)
  if (file.exists(stored)) unlink(draft) else file.rename(draft, stored) # To replace a file waits for the disk.
  checksum
}

MOST_IN_LINE <- 200
MOST_REMEMBERED_BYTES <- 2^25
MOST_REMEMBERED_MODELS <- 8
DATA_TYPES <- c("logical", "integer", "double", "character")
KEPT_ATTRIBUTES <- c("names", "dim", "dimnames", "levels", "class", "errors")

# {"type", "values" or "file", "attributes"}. What is no data, such as a function, keeps only its class.
json_value <- function(x, depth = 0) {
  if (is.null(x)) return("null")
  if (!is.object(x)) return(json_of_data(x, depth))
  if (!isS4(x) || !has_class(x, c("lmerMod", "emmGrid"))) return(json_of_data(described(x), depth))
  # These are slow to describe, and the next few calls will be given them.
  if (is.null(session$models) || utils::numhash(session$models) > MOST_REMEMBERED_MODELS) session$models <- utils::hashtab("address")
  found <- utils::gethash(session$models, x)
  if (is.null(found)) utils::sethash(session$models, x, found <- json_of_data(described(x), 0))
  found
}

json_of_data <- function(x, depth) {
  kept <- attributes(x)
  if (!is.null(kept)) {
    kept <- kept[KEPT_ATTRIBUTES[KEPT_ATTRIBUTES %in% names(kept)]]
    if (is.data.frame(x) && (.row_names_info(x) > 0 || length(x) == 0)) kept$row.names <- attr(x, "row.names")
  }
  type <- typeof(x)
  if (type == "list" && depth < 6) {
    content <- sprintf('"values":[%s]', paste(vapply(unclass(x), json_value, "", depth + 1), collapse = ","))
  } else if (any(type == DATA_TYPES)) {
    attributes(x) <- NULL
    if (isS4(x)) x <- asS4(x, FALSE, FALSE)
    may_repeat <- if (type == "double") length(x) > MOST_IN_LINE else TRUE
    content <- if (may_repeat && length(x) < MOST_REMEMBERED_BYTES / 64) remembered(json_vector, x, "vector") else json_vector(x)
  } else {
    return(json_object(c(type = '"other"', values = json_array(json_texts(class(x))))))
  }
  attributes <- if (length(kept)) remembered(json_attributes, lapply(kept, as.vector), "attributes") else "{}"
  sprintf('{"type":"%s",%s,"attributes":%s}', type, content, attributes)
}

json_vector <- function(x) {
  if (length(x) > MOST_IN_LINE) return(sprintf('"file":"%s"', stored_vector(x)))
  sprintf('"values":[%s]', paste(if (is.character(x)) json_texts(x) else json_numbers(x), collapse = ","))
}

json_attributes <- function(kept) json_object(vapply(kept, json_value, ""))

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
}
