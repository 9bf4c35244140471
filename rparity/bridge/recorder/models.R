# What is kept of formulas, fitted models and other objects that are more than their fields.

has_class <- function(x, names) any(c(class(x), if (isS4(x)) .class2(x)) %in% names)

tagged <- function(class, ...) `class<-`(list(...), class)

# Plain data in the place of an object.
described <- function(x) {
  if (!is.object(x)) return(x)
  if (inherits(x, "factor") || identical(class(x), "data.frame")) return(x) # The commonest come first.
  if (has_class(x, "formula")) return(one_line(x))
  if (has_class(x, "lmerMod")) return(described_model(x))
  if (has_class(x, "emmGrid")) return(described_means(x))
  if (is.data.frame(x) && has_class(x, "summary_emm")) return(described_table(x))
  if (has_class(x, "anova") && length(attr(x, "hypotheses"))) return(described_tests(x))
  if (has_class(x, "summary.merMod")) return(tagged("summary.merMod", coefficients = x$coefficients))
  if (has_class(x, c("VarCorr.merMod", "ranef.mer"))) return(`rownames<-`(as.data.frame(x), NULL))
  if (has_class(x, c("Matrix", "dpoMatrix", "DelayedMatrix", "CompressedMatrix"))) return(as.matrix(x))
  if (has_class(x, "DataFrame")) return(as.data.frame(x))
  if (has_class(x, "ExpressionSet")) {
    genes <- Biobase::fData(x)
    return(tagged("ExpressionSet", E = Biobase::exprs(x), genes = if (ncol(genes)) genes))
  }
  if (has_class(x, "varPartResults")) return(data.frame(x, check.names = FALSE))
  if (has_class(x, "VarParFitList")) return(described_fits(x))
  x
}

# Of each gene's model, the fractions, and the `sigma` by which it is known again. Of each value of `fxn`, a row of numbers.
described_fits <- function(fits) {
  if (inherits(fits[[1]], c("lm", "merMod"))) {
    fractions <- data.frame(variancePartition::extractVarPart(fits), check.names = FALSE)
    return(tagged("VarParFitList", fractions = fractions, sigma = vapply(fits@.Data, stats::sigma, 0)))
  }
  if (identical(rownames(fits[[1]]), c("2.5%", "97.5%"))) { # The limits of varPartConfInf, by name if R dropped a gene.
    return(structure(fits@.Data, names = if (length(attr(fits, "errors"))) names(fits)))
  }
  rows <- lapply(fits@.Data, function(each) if (has_class(each, "summary.merMod")) c(t(each$coefficients)) else each)
  is_table <- all(vapply(rows, is.numeric, NA)) && length(unique(lengths(rows))) == 1
  tagged("VarParFitList", values = if (is_table) matrix(unlist(rows), length(rows), byrow = TRUE, dimnames = list(names(fits), NULL)))
}

# The name of a function that cytepool can apply to each gene's model. Any other stays a function.
named_function <- function(fxn) {
  known <- list(summary = base::summary, residuals = stats::residuals, residuals = stats::resid)
  name <- if (has_class(fxn, "genericFunction")) fxn@generic else names(known)[vapply(known, identical, NA, fxn)]
  if (any(name %in% names(known))) name[[1]] else fxn
}

described_model <- function(fit) {
  sigma <- stats::sigma(fit)
  formula <- stats::formula(fit)
  tagged("lmerMod",
    formula = one_line(formula),
    criterion = fit@devcomp$cmp[[if (fit@devcomp$dims[["REML"]]) "REML" else "dev"]], # logLik() is slow.
    estimates = `names<-`(fit@beta, colnames(fit@pp$X)),
    standard_errors = sigma * sqrt(diag(fit@pp$unsc())),
    sigma = sigma,
    theta = fit@theta,
    sizes = unname(lengths(fit@cnms)),
    renamed = plain_formula(formula)$renamed
  )
}

# lmerTest's table, and the contrasts that each of its rows tests. A term without a test goes back to its place.
described_tests <- function(table) {
  hypotheses <- attr(table, "hypotheses")
  table <- data.frame(table, check.names = FALSE)[order(match(rownames(table), names(hypotheses))), ]
  table$NumDF[is.na(table$NumDF)] <- 0L
  tagged("anova", table = table, hypotheses = unname(lapply(hypotheses[rownames(table)], unname)))
}

described_means <- function(grid) {
  tagged("emmGrid",
    table = described_table(summary(grid)), df_method = attr(grid@dffun, "mesg"),
    transformation = if (is.character(grid@misc$tran)) grid@misc$tran,
    nesting = grid@model.info$nesting,
    weights = unname(grid@misc$con.coef), points = grid@misc$orig.grid # Those of contrasts.
  )
}

# emmeans keeps what a table shows in its attributes.
described_table <- function(table) {
  about <- attributes(table)
  table <- `rownames<-`(data.frame(table, check.names = FALSE), NULL)
  if (identical(about$type, "response") && !is.null(about$linkname)) names(table)[names(table) == "lsmean"] <- "response"
  family <- as.numeric(sub(".*family of ([0-9.]+).*", "\\1", grep("tukey.*family of [0-9]", about$mesg, value = TRUE)))
  tagged("summary_emm",
    table = table, factors = about$pri.vars, by = about$by.vars, adjust = about$adjust, family = if (length(family)) family
  )
}

LEARNING_FUNCTIONS <- c("scale", "poly", "ns", "bs") # Their value at one row depends on the other rows.
FORMULA_FUNCTIONS <- c(
  "~", "+", "-", "*", "/", ":", "^", "(", "|", "||", "%in%", "I", "offset", "log", "log2", "log10", "log1p", "sqrt", "exp",
  "abs", LEARNING_FUNCTIONS, "splines::ns", "splines::bs", "factor", "as.factor", "ordered", "relevel", "c"
)

# A formula in which each part that cytepool cannot evaluate, such as y$samples$group, has become a variable. `parts` has
# the code of every variable, and `renamed` the new names by their code.
plain_formula <- function(formula) remembered(with_plain_parts, `attributes<-`(formula, NULL), "formula")

with_plain_parts <- function(formula) {
  parts <- list()
  plain <- function(code) {
    if (is.call(code) && one_line(code[[1]]) %in% FORMULA_FUNCTIONS) {
      return(as.call(c(code[[1]], lapply(as.list(code)[-1], plain))))
    }
    if (!is.language(code)) return(code)
    if (!any(is_known <- vapply(parts, identical, NA, code))) parts[[variable_name(code, names(parts))]] <<- code
    as.name(names(parts)[c(which(is_known), length(parts))[1]])
  }
  formula <- plain(formula)
  last <- length(formula)
  if (is.call(formula[[last]]) && identical(formula[[last]][[1]], quote(`|`))) formula[[last]] <- call("(", formula[[last]])
  calls <- Filter(is.call, parts)
  list(formula = formula, parts = parts, renamed = `names<-`(as.list(names(calls)), vapply(calls, one_line, "")))
}

variable_name <- function(code, taken) {
  if (is.symbol(code)) return(make.unique(c(taken, as.character(code)), sep = "_")[length(taken) + 1])
  is_named <- is.character(code[[length(code)]]) || one_line(code[[1]]) %in% c("$", "@")
  name <- if (is_named) as.character(code[[length(code)]]) else c(all.vars(code), "x")[1]
  make.unique(c(taken, make.names(name)), sep = "_")[length(taken) + 1]
}

# The plain formula and the table of its variables, wherever R finds them. A single number, such as a degree, goes into
# the formula. Text becomes a factor, since the order of its levels depends on R's locale.
model_variables <- function(formula, data) {
  home <- if (is.null(environment(formula))) globalenv() else environment(formula)
  data <- described(data)
  if (is.data.frame(data) && "." %in% all.vars(formula)) formula <- stats::formula(stats::terms(formula, data = data))
  plain <- plain_formula(formula)
  found <- lapply(plain$parts, function(code) if (is.character(value <- eval(code, data, home))) factor(value) else value)
  is_constant <- lengths(found) == 1 & !names(found) %in% names(data)
  rows <- if (is.data.frame(data)) .row_names_info(data, 0L) else .set_row_names(max(0L, vapply(found, NROW, 0L)))
  list(
    formula = one_line(do.call(substitute, list(plain$formula, found[is_constant]))),
    data = structure(found[!is_constant], class = "data.frame", row.names = rows),
    renamed = plain$renamed
  )
}

# lmer looks for its weights, offset and subset among the data, and evaluates the code of the data itself, perhaps twice.
# So all that the fit has is read from it. `data` is evaluated only if it is a name, or if the fit lacks some variable.
lmer_arguments <- function(arguments, fit, data) {
  formula <- stats::formula(fit)
  is_whole <- is.null(arguments$data) || is.symbol(arguments$data) || !all(all.vars(formula) %in% names(fit@frame))
  variables <- model_variables(formula, if (is_whole) data else fit@frame)
  used <- match(attr(fit@frame, "row.names"), attr(variables$data, "row.names"))
  if (!is.null(arguments$subset)) {
    variables$data <- variables$data[used, , drop = FALSE]
    used <- seq_along(used)
  }
  for (option in c("weights", "offset")) {
    values <- .subset2(fit@frame, sprintf("(%s)", option))
    code <- if (is.symbol(arguments[[option]])) arguments[[option]] else as.name(option)
    arguments[[option]] <- if (!is.null(values)) variable_name(code, names(variables$data))
    if (!is.null(values)) variables$data[[arguments[[option]]]] <- replace(rep(NA_real_, nrow(variables$data)), used, values)
  }
  arguments$subset <- if (!is.null(arguments$subset) && any(all.names(formula) %in% LEARNING_FUNCTIONS)) TRUE
  arguments$contrasts <- NULL
  arguments$coding <- other_contrasts(attr(fit@pp$X, "contrasts"), fit@frame)
  if (any(lengths(fit@cnms) > 1)) arguments$random_coding <- other_contrasts(own_contrasts(fit@frame), fit@frame)
  replace(arguments, names(variables), variables)
}

# The contrasts that each factor has in a random term, which lmer's argument `contrasts` does not reach.
own_contrasts <- function(frame) {
  lapply(Filter(function(x) is.factor(x) || is.logical(x) || is.character(x), as.list(frame)), function(x) {
    if (is.null(attr(x, "contrasts"))) getOption("contrasts")[[1 + is.ordered(x)]] else attr(x, "contrasts")
  })
}

NAMED_CODINGS <- c("contr.treatment", "contr.poly", "contr.sum", "contr.helmert", "contr.SAS")

# Those that are not R's default. A function that cytepool does not know by name gives its matrix.
other_contrasts <- function(codings, frame) {
  for (name in names(codings)) {
    coding <- codings[[name]]
    x <- .subset2(frame, name)
    if (identical(coding, NAMED_CODINGS[1 + is.ordered(x)])) {
      codings[[name]] <- NULL
    } else if (is.character(coding) && !coding %in% NAMED_CODINGS) {
      codings[[name]] <- get(coding, globalenv(), mode = "function")(levels(as.factor(x)))
    }
  }
  if (length(codings)) codings
}
