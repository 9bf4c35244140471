# Runs the R side of a case, and keeps the text of its calls to the reference packages.

call_log <- new.env()

with_call_log <- function(name, arguments) {
  call_log$calls <- character()
  outputs <- do.call(get(name, mode = "function"), arguments)
  list(outputs = outputs, calls = call_log$calls)
}

log_line <- function(text) call_log$calls <- union(call_log$calls, text)

# Evaluate a call to the reference packages, and keep its text for the recording.
logged <- function(call) {
  log_line(paste(trimws(deparse(substitute(call), width.cutoff = 500)), collapse = " "))
  call
}

# `f`, with those of the options that this version of it has.
with_known <- function(f, ...) {
  known <- Filter(Negate(is.null), list(...)[intersect(...names(), names(formals(f)))])
  function(...) eval(as.call(c(quote(f), quote(...), known)))
}
