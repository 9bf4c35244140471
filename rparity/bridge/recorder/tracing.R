# Records the calls that a script makes. Like trace(), it adds a line to the start of each function, so
# match.call(), parent.frame() and lazy arguments work as before. It prints nothing, and draws no random number.

session <- new.env()

PLUMBING <- c(
  "base", "methods", "utils", "purrr", "furrr", "rlang", "vctrs", "magrittr", "dplyr", "plyr", "data.table", "parallel",
  "BiocGenerics", "BiocParallel", "foreach", "doParallel", "future", "future.apply", "pbapply", "generics", "withr"
)

# `traced` has a row for each function: its package, its name, and its role. The name "*" stands for the package's
# other exports, as far as the script names them and they are not `harmless`.
start_recording <- function(folder, script, is_document, traced, harmless) {
  is_first <- !nzchar(Sys.getenv("RPARITY_STARTED")) # Otherwise this is a worker that the script started.
  Sys.setenv(RPARITY_STARTED = "yes")
  list2env(envir = session, list(
    folder = folder, script = script, traced = traced, harmless = harmless, is_first = is_first, is_busy = FALSE,
    pid = Sys.getpid(), statement = NA, evaluated = 0, evaluates = is_document, patched = character()
  ))
  if (is_first && !is_document) follow_script(script) else {
    lines <- readLines(script, warn = FALSE, encoding = "UTF-8")
    read_script(script, lines, if (is_document) chunks(lines) else list(seq_along(lines)))
  }
  for (package in unique(traced$package)) {
    setHook(packageEvent(package, "onLoad"), function(package, ...) patch_package(package))
  }
  patch_loaded()
  if (is_document) options(rparity.run_document = run_document)
  if (is_first) reg.finalizer(session, finish_recording, onexit = TRUE)
  invisible()
}

finish_recording <- function(...) {
  packages <- intersect(c("base", session$traced$package), loadedNamespaces())
  versions <- vapply(packages, version_of, "")
  write_record("end",
    is_busy = json_numbers(session$is_busy), statement = json_numbers(session$statement),
    error = json_texts(c(session$error, geterrmessage())[1]),
    versions = json_object(stats::setNames(json_texts(versions), sub("^base$", "R", packages)))
  )
}

version_of <- function(package) as.character(getNamespaceVersion(package))

patch_loaded <- function() for (package in intersect(session$traced$package, loadedNamespaces())) patch_package(package)

patch_package <- function(package) {
  rows <- session$traced$package == package
  roles <- `names<-`(session$traced$role[rows], session$traced$name[rows])
  if ("*" %in% names(roles)) {
    others <- setdiff(intersect(getNamespaceExports(package), session$names), session$traced$name)
    roles[grep(session$harmless, others, value = TRUE, invert = TRUE)] <- roles[["*"]]
  }
  for (name in names(roles)[!paste(package, names(roles)) %in% session$patched]) {
    original <- get0(name, asNamespace(package), mode = "function", inherits = FALSE)
    if (typeof(original) != "closure") next
    session$patched <- c(session$patched, paste(package, name))
    about <- list(package = package, name = name, role = roles[[name]])
    about$json <- vapply(c(package = package, name = name, version = version_of(package)), json_texts, "")
    replace_everywhere(name, original, with_hook(original, about))
  }
}

# The function's own on.exit() is made to add to ours, not to replace it.
with_hook <- function(original, about) {
  adding <- function(code) {
    if (!is.call(code) || !"on.exit" %in% all.names(code)) return(code)
    if (identical(code[[1]], quote(on.exit)) && length(code) > 1) return(call("on.exit", code[[2]], add = TRUE, after = FALSE))
    as.call(lapply(code, adding))
  }
  hooked <- original
  attributes(hooked) <- NULL
  hook <- function(frame) enter_call(about, frame)
  own <- if (about$role %in% c("reader", "source")) body(original) else adding(body(original))
  body(hooked) <- call("{", as.call(list(hook, quote(base::environment()))), own)
  attributes(hooked) <- attributes(original)[names(attributes(original)) != "srcref"]
  asS4(hooked, isS4(original), FALSE)
}

# In its namespace, in the packages that import it, on the search path and among the registered S3 methods.
replace_everywhere <- function(name, original, hooked) {
  namespaces <- lapply(loadedNamespaces(), asNamespace)
  tables <- lapply(namespaces, `[[`, ".__S3MethodsTable__.")
  for (place in c(namespaces, lapply(namespaces, parent.env), tables, lapply(search(), as.environment))) {
    if (is.null(place) || !identical(get0(name, place, inherits = FALSE), original)) next
    was_locked <- bindingIsLocked(name, place)
    unlockBinding(name, place)
    assign(name, hooked, place)
    if (was_locked) lockBinding(name, place)
  }
}

# NULL if the script made the call in frame `number`, by itself or through lapply() and its like. Otherwise the
# package that did, and the function of it that the script called.
calling_package <- function(number) {
  parents <- sys.parents()
  found <- NULL
  while (parents[number] > 0 && parents[number] < number) {
    number <- parents[number]
    package <- environmentName(topenv(sys.frame(number)))
    if (package == "R_GlobalEnv") break
    if (package %in% PLUMBING) next
    found <- list(packages = c(found$packages, package), call = sys.call(number))
  }
  found
}

# Our own work is not recorded, shows no message, and leaves the random numbers as they were.
quietly <- function(work, otherwise = NULL) {
  before <- list(seed = globalenv()$.Random.seed, is_busy = session$is_busy)
  on.exit({
    if (!is.null(before$seed)) assign(".Random.seed", before$seed, globalenv())
    session$is_busy <- before$is_busy
  })
  session$is_busy <- TRUE
  tryCatch(suppressWarnings(suppressMessages(work)), error = function(error) {
    if (is.function(otherwise)) otherwise(conditionMessage(error))
  })
}

enter_call <- function(about, frame) {
  if (session$is_busy) return()
  number <- match(TRUE, vapply(sys.frames(), identical, NA, frame))
  if (about$role %in% c("reader", "source")) return(note_file(about$role, frame, number))
  within <- calling_package(number)
  written <- sys.call(number)
  if (about$name == "summary.emmGrid" && asks_for_another_table(within$call)) {
    written <- within$call
    within <- NULL
  }
  if (!is.null(within) && !is_wanted_within(about, within)) return()
  definition <- sys.function(number)
  call <- match.call(definition, sys.call(number), envir = sys.frame(sys.parents()[number]))
  # Arguments are evaluated first, so that the calls inside them are recorded before this one.
  arguments <- given_arguments(about, definition, frame)
  if (about$role == "lmer method" && !has_class(arguments[[1]], "lmerMod")) return()
  if (about$name == "plotMDS" && has_class(arguments[[1]], "MDS")) return() # It only draws again.
  step <- list(about = about, definition = definition, call = call, written = written, arguments = arguments, within = within)
  session$is_busy <- TRUE
  leave <- function(result) leave_call(step, result, frame)
  do.call(on.exit, list(as.call(list(leave, quote(base::returnValue(base::quote(.failed))))), TRUE), envir = frame)
}

# Functions such as as.data.frame() and tidy() hand their options on to summary(). The table is then not the one that
# was checked when the means were made.
asks_for_another_table <- function(call) {
  options <- c("adjust", "cross.adjust", "by", "infer", "level", "type", "side", "null", "delta", "df", "conf.int", "conf.level")
  any(names(call) %in% options) && !grepl("[Pp]lot|emmip|pwpp", one_line(call[[1]]))
}

# Another package's fits are recorded, as the script's results depend on them. Its plots and summaries are not.
is_wanted_within <- function(about, within) {
  is_reference <- any(within$packages %in% session$traced$package[session$traced$role != "reader"])
  !is_reference && about$role %in% c("function", "model") && !grepl("[Pp]lot", one_line(within$call[[1]]))
}

note_file <- function(role, frame, number) {
  argument <- as.name(names(formals(sys.function(number)))[1])
  if (eval(call("missing", argument), frame)) return()
  path <- eval(argument, frame)
  if (!is.character(path) || length(path) != 1 || !isTRUE(quietly(utils::file_test("-f", path)))) return()
  path <- normalizePath(path)
  if (role == "reader") return(write_record("file", file = json_texts(path)))
  session$evaluates <- TRUE
  quietly(read_script(path, readLines(path, warn = FALSE)))
  patch_loaded()
}

leave_call <- function(step, result, frame) {
  session$is_busy <- FALSE
  if (identical(result, quote(.failed))) return()
  about <- step$about
  record <- function(...) {
    write_record("call",
      about$json, code = remembered(stored_code, step$written, "code"),
      statement = json_numbers(running_statement()), within = if (!is.null(step$within)) json_code(step$within$call), ...
    )
  }
  quietly(otherwise = function(message) record(problem = json_texts(message)), {
    if (about$role == "unported") {
      if (has_class(result, "TopTags")) result <- result$table
      record(result = json_value(if (is.atomic(result) || is.data.frame(result)) result))
    } else {
      if (about$name == "ranef.merMod") result <- lme4::ranef(step$arguments$object) # In its usual shape.
      matched <- matched_arguments(step, result, frame)
      signature <- list(call = matched$call, parameters = matched$parameters, given = names(matched$values))
      record(
        arguments = json_value(matched$values), result = json_value(result),
        remembered(json_signature, signature, "signature", matched$call)
      )
    }
  })
}
