# What is kept of formulas, fitted models and other objects that are more than their fields.

has_class <- function(x, names) any(c(class(x), if (isS4(x)) .class2(x)) %in% names)

tagged <- function(class, ...) structure(list(...), class = class)

# Plain data in the place of an object.
described <- function(x) {
  if (!is.object(x)) return(x)
  if (has_class(x, "formula")) return(one_line(x))
  if (has_class(x, "lmerMod")) return(described_model(x))
  if (has_class(x, "emmGrid")) return(described_means(x))
  if (has_class(x, "summary.merMod")) return(tagged("summary.merMod", coefficients = x$coefficients))
  if (has_class(x, c("VarCorr.merMod", "ranef.mer"))) return(as.data.frame(x))
  if (has_class(x, c("Matrix", "DelayedMatrix", "CompressedMatrix"))) return(as.matrix(x))
  if (has_class(x, "DataFrame")) return(as.data.frame(x))
  if (has_class(x, "ExpressionSet")) {
    genes <- Biobase::fData(x)
    return(tagged("ExpressionSet", E = Biobase::exprs(x), genes = if (ncol(genes)) genes))
  }
  if (has_class(x, "varPartResults")) return(data.frame(x, check.names = FALSE))
  if (has_class(x, "VarParFitList")) {
    return(structure(list(criterion = vapply(x, function(fit) -2 * as.numeric(stats::logLik(fit)), 0)), class = class(x)[1]))
  }
  x
}

described_model <- function(fit) {
  if (identical(fit, session$last_model)) return(session$last_description)
  sigma <- stats::sigma(fit)
  session$last_model <- fit
  session$last_description <- tagged("lmerMod",
    formula = stats::formula(fit),
    has_tests = has_class(fit, "lmerModLmerTest"),
    criterion = -2 * as.numeric(stats::logLik(fit)),
    estimates = lme4::fixef(fit),
    standard_errors = sigma * sqrt(diag(fit@pp$unsc())),
    sigma = sigma,
    theta = fit@theta,
    terms = fit@cnms
  )
}

described_means <- function(grid) {
  tagged("emmGrid", table = described_table(summary(grid)), df_method = attr(grid@dffun, "mesg"))
}

# emmeans keeps what a table shows in its attributes.
described_table <- function(table) {
  about <- attributes(table)
  tagged("summary_emm", table = data.frame(table, check.names = FALSE), factors = about$pri.vars, by = about$by.vars, adjust = about$adjust)
}

# A formula and the table of its variables, wherever R finds them. A part that reaches into an object, such as
# y$samples$group, becomes a variable. Text becomes a factor, since the order of its levels depends on R's locale.
model_variables <- function(formula, data) {
  home <- environment(formula)
  if (is.null(home)) home <- globalenv()
  data <- described(data)
  if (is.data.frame(data) && "." %in% all.vars(formula)) formula <- stats::formula(stats::terms(formula, data = data))
  found <- list()
  names <- character()
  simplified <- function(code) {
    if (is.call(code) && !reaches_in(code)) return(as.call(c(code[[1]], lapply(as.list(code)[-1], simplified))))
    if (!is.language(code)) return(code)
    value <- eval(code, data, home)
    if (is.symbol(code) && is.atomic(value) && length(value) == 1 && !(as.character(code) %in% names(data))) return(value)
    label <- one_line(code)
    if (is.na(names[label])) names[label] <<- variable_name(code, names)
    name <- names[[label]]
    found[[name]] <<- if (is.character(value)) factor(value) else value
    as.name(name)
  }
  simple <- simplified(formula)
  rows <- if (is.data.frame(data)) .row_names_info(data, 0L) else .set_row_names(max(0L, vapply(found, NROW, 0L)))
  list(formula = one_line(simple), data = structure(found, class = "data.frame", row.names = rows),
    renamed = as.list(names[names != names(names) & grepl("[$@[]", names(names))]))
}

reaches_in <- function(code) one_line(code[[1]]) %in% c("$", "@", "[", "[[")

variable_name <- function(code, taken) {
  last <- if (is.symbol(code)) list(code) else as.list(code)[length(code)]
  is_named <- is.symbol(code) || is.character(last[[1]]) || one_line(code[[1]]) %in% c("$", "@")
  name <- if (is_named) as.character(last[[1]]) else all.vars(code)[1]
  make.unique(c(taken, name), sep = "_")[length(taken) + 1]
}

# lmer looks for its weights, offset and subset among the data. They are read from the fit, which has what it used.
lmer_arguments <- function(arguments, fit) {
  variables <- model_variables(stats::formula(fit), arguments$data)
  used <- match(rownames(fit@frame), rownames(variables$data))
  if (!is.null(arguments$subset)) {
    variables$data <- variables$data[used, , drop = FALSE]
    used <- seq_along(used)
  }
  for (name in c("weights", "offset")) {
    if (is.null(values <- fit@frame[[sprintf("(%s)", name)]])) {
      arguments[[name]] <- NULL
    } else {
      arguments[[name]] <- replace(rep(1, nrow(variables$data)), used, values)
    }
  }
  arguments$subset <- NULL
  arguments$coding <- attr(lme4::getME(fit, "X"), "contrasts")
  replace(arguments, names(variables), variables)
}
