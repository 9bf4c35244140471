# The arguments of a call that is being recorded: their values, under their full names.

UNEVALUATED <- list(
  lmer = c("data", "subset", "weights", "offset", "na.action", "control", "start", "contrasts"),
  makeContrasts = "...", makeContrastsDream = "..."
)

# Those that were given, as the function starts. Ones that it would not simply evaluate are left as code.
given_arguments <- function(about, definition, frame) {
  if (about$role == "unported" && about$package %in% c("lme4", "lmerTest")) return(list())
  value_of <- function(code) list(tryCatch(eval(code, frame), error = function(error) error))
  arguments <- list()
  for (name in names(formals(definition))) {
    is_code <- name %in% UNEVALUATED[[about$name]] || (about$role == "unported" && length(arguments) > 0)
    if (name == "...") {
      dots <- as.list(eval(quote(substitute(list(...))), frame))[-1]
      is_given <- vapply(dots, function(code) !identical(code, quote(expr = )), NA)
      for (i in which(is_given & !is_code)) dots[i] <- value_of(as.name(paste0("..", i)))
      arguments <- c(arguments, dots[is_given])
    } else if (!eval(call("missing", as.name(name)), frame)) {
      arguments[name] <- if (is_code) list(eval(call("substitute", as.name(name)), frame)) else value_of(as.name(name))
    }
  }
  arguments
}

# The `values` as they are recorded, the `call` with their code, and the `parameters` of the function.
matched_arguments <- function(step, result, frame) {
  about <- step$about
  values <- step$arguments
  definition <- dispatched(step)
  call <- step$call
  if (!identical(definition, step$definition)) {
    places <- `names<-`(as.list(seq_along(values)), names(values))
    matched <- unlist(as.list(match.call(definition, as.call(c(quote(f), unname(places[1]), places[-1]))))[-1])
    values <- `names<-`(values[matched], names(matched))
    call <- match.call(definition, as.call(c(call[[1]], unname(as.list(call)[2]), as.list(call)[-(1:2)])))
  }
  if (about$name %in% names(UNEVALUATED) && about$role != "model") values <- contrast_texts(values, definition, result)
  if (about$role == "model") {
    values <- lmer_arguments(values, result, frame$data)
  } else if (about$role == "design" && inherits(values$object, "formula")) {
    values[c("object", "data", "renamed")] <- model_variables(values$object, values$data)
    values$coding <- attr(result, "contrasts")
  } else if (about$package == "variancePartition" && !is.null(values$formula)) {
    values[c("formula", "data", "renamed")] <- model_variables(stats::as.formula(values$formula), as.data.frame(values$data))
  }
  if (about$name == "fitVarPartModel" && is.function(values$fxn)) values$fxn <- named_function(values$fxn)
  list(values = values, call = call, parameters = formals(definition))
}

# The code of a call's arguments, and the constant defaults of those that it does not give.
json_signature <- function(signature) {
  unset <- as.list(signature$parameters)
  unset <- unset[!names(unset) %in% c("...", signature$given)]
  defaults <- lapply(unset, function(code) if (is.atomic(code)) code)
  c(expressions = stored_code(signature$call), defaults = stored_json(json_value(defaults)))
}

# The S3 method that a generic chose, whose arguments are the ones that count.
dispatched <- function(step) {
  if (length(step$arguments) == 0) return(step$definition)
  home <- asNamespace(step$about$package)
  for (name in paste(step$about$name, c(.class2(step$arguments[[1]]), "default"), sep = ".")) {
    if (is.function(home[[name]])) return(home[[name]])
  }
  step$definition
}

# A contrast is text, code in the coefficients, or code that gives text, which then is also its name.
contrast_texts <- function(values, definition, result) {
  if (is.null(names(values))) names(values) <- character(length(values))
  for (i in which(!names(values) %in% names(formals(definition)))) {
    code <- values[[i]]
    if (is.character(code)) next
    others <- setdiff(all.vars(code), c(rownames(result), "Intercept"))
    text <- if (identical(others, all.vars(code))) quietly(eval(code, globalenv()))
    if (is.character(text)) names(values)[i] <- ""
    values[[i]] <- if (is.character(text)) text else one_line(code)
  }
  values
}
