# The script's statements, and which of them is running.

# Keeps the statements of a file, and sends them to Python. `blocks` has the numbers of each chunk's lines.
read_script <- function(path, lines, blocks = list(seq_along(lines))) {
  for (block in blocks) {
    text <- c(character(block[1] - 1), lines[block])
    code <- tryCatch(parse(text = text, keep.source = TRUE), error = function(error) expression())
    session$names <- union(session$names, all.names(code))
    statements <- vapply(seq_along(code), function(i) {
      json_object(c(lines = json_lines(attr(code, "srcref")[[i]]), code = json_code(code[[i]])))
    }, "")
    session$statements <- c(session$statements, vapply(code, one_line, ""))
    if (session$is_first) write_record("code", file = json_texts(path), statements = json_array(statements))
  }
}

# The lines of each R chunk of an R Markdown or Quarto document.
chunks <- function(lines) {
  fences <- grep("^[ \t>]*```+\\s*$", lines, useBytes = TRUE)
  starts <- grep("^[ \t>]*```+\\s*\\{[rR][ ,}]", lines, useBytes = TRUE)
  ends <- vapply(starts, function(start) min(fences[fences > start], length(lines) + 1), 0)
  Map(seq, starts + 1, ends - 1)[ends > starts + 1]
}

# The number of the statement that is running. knitr and source() hand each one to eval(), and a statement
# that stands in the script twice is taken to be the next of its kind.
running_statement <- function() {
  for (frame in rev(seq_len(sys.nframe()))) {
    if (!session$evaluates || !identical(sys.function(frame), eval)) next
    code <- get0("expr", sys.frame(frame), inherits = FALSE)
    if (is.expression(code) && length(code) == 1) code <- code[[1]]
    found <- if (is.call(code)) which(session$statements == one_line(code))
    if (length(found) == 0) next
    if (!identical(sys.frame(frame), session$evaluation)) {
      session$evaluation <- sys.frame(frame)
      session$evaluated <- c(found[found > session$evaluated], found)[1]
    }
    return(session$evaluated)
  }
  session$statement
}

follow_script <- function(path) {
  read_script(path, readLines(path, warn = FALSE))
  session$statement <- 1
  addTaskCallback(function(...) {
    session$statement <- session$statement + 1
    TRUE
  })
}

# Tells Python which statements stand in a chunk that may not run.
note_skipped <- function(options) {
  code <- if (!isTRUE(options$eval)) quietly(parse(text = options$code, keep.source = TRUE))
  if (length(code)) write_record("skipped", statements = json_array(which(session$statements %in% vapply(code, one_line, ""))))
  options
}

# Runs a document's chunks in its own folder, as knitting does. The text and the figures are not kept.
run_document <- function() {
  path <- session$script
  lines <- readLines(path, warn = FALSE, encoding = "UTF-8")
  if (any(startsWith(lines, "params:"))) {
    assign("params", lapply(knitr::knit_params(lines), `[[`, "value"), globalenv())
  }
  knitr::opts_chunk$set(error = FALSE, fig.path = file.path(tempdir(), "figure-"))
  knitr::opts_hooks$set(cache = function(options) replace(options, "cache", 0)) # A cached chunk makes no calls.
  knitr::opts_hooks$set(eval = note_skipped)
  withCallingHandlers(
    knitr::knit(path, tempfile(fileext = ".md"), quiet = TRUE, envir = globalenv()),
    error = function(error) {
      if (is.na(session$statement)) session$statement <- running_statement()
      session$error <- conditionMessage(error) # R's own text of it is cut short after knitr has passed it on.
    }
  )
  invisible()
}
