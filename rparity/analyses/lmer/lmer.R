# Every table of one response's model, from lme4, lmerTest, pbkrtest and emmeans.

# A table as its row labels and its numbers. If R cannot make it, R's message.
lmer_table <- function(table, labels = NULL, columns = NULL) {
  tryCatch({
    table <- as.data.frame(table)
    rows <- if (is.null(labels)) rownames(table) else do.call(paste, unname(lapply(table[labels], as.character)))
    values <- if (is.null(columns)) table[setdiff(names(table), labels)] else table[columns]
    list(rows = as.character(rows), values = matrix(as.numeric(unlist(values)), nrow(table), ncol(values)))
  }, error = function(condition) list(error = conditionMessage(condition)))
}

# The arguments stand in the call itself, so that ranova and pbkrtest can update it from anywhere.
lmer_fit <- function(formula, data, weights, reml) {
  control <- lenient_control()
  control$checkControl$check.rankX <- "silent.drop.cols"
  arguments <- list(formula_from_text(formula), data, REML = reml, control = control)
  if (length(weights)) arguments$weights <- as.name(weights)
  logged(do.call(lmerTest::lmer, arguments))
}

lmer_anova <- function(fit, type, ddf) {
  table <- tryCatch(logged(anova(fit, type = type, ddf = ddf)), error = identity)
  if (inherits(table, "error")) return(list(error = conditionMessage(table)))
  c(lmer_table(table), list(hypotheses = lapply(attr(table, "hypotheses"), as.matrix)))
}

lmer_means <- function(fit, data, column, by, at) {
  by <- if (length(by)) by
  means <- logged(emmeans::emmeans(fit, column, by = by, at = at, nesting = NULL, data = data))
  list(
    means = lmer_table(summary(means), c(column, by)),
    pairs = lmer_table(logged(summary(pairs(means))), c("contrast", by))
  )
}

run_lmer <- function(formula, data, weights, reml, smaller, column, by, at, profile) {
  need("lmerTest", "pbkrtest", "emmeans", "minqa")
  fit <- lmer_fit(formula, data, weights, reml)
  response <- formula_from_text(formula)[[2]]
  fitted_rows <- data[names(fitted(fit)), ]
  by_method <- function(ddf) {
    tables <- lapply(c(type1 = 1, type2 = 2, type3 = 3), lmer_anova, fit = fit, ddf = ddf)
    c(list(coefficients = lmer_table(logged(coef(summary(fit, ddf = ddf))))), tables)
  }
  compared <- function() {
    data[!rownames(data) %in% rownames(fitted_rows), all.vars(response)] <- NA
    small <- lmer_fit(smaller, data, weights, FALSE)
    large <- lmer_fit(formula, data, weights, FALSE)
    logged(anova(small, large))
  }
  new_rows <- fitted_rows[c(nrow(fitted_rows), 2, 5), ]
  c(
    list(
      genes = deparse(response),
      theta = unname(lme4::getME(fit, "theta")),
      sigma = sigma(fit),
      criteria = c(-2 * as.numeric(logLik(fit)), AIC(fit), BIC(fit)),
      variances = lmer_table(logged(lme4::VarCorr(fit)), c("grp", "var1", "var2")),
      effects = lmer_table(logged(lme4::ranef(fit)), c("grpvar", "term", "grp")),
      rows = lmer_table(cbind(fitted(fit), residuals(fit))),
      predictions = lmer_table(logged(cbind(predict(fit, new_rows), predict(fit, new_rows, re.form = NA)))),
      satterthwaite = by_method("Satterthwaite"),
      `kenward-roger` = if (reml) by_method("Kenward-Roger"),
      ranova = lmer_table(logged(lmerTest::ranova(fit))),
      comparison = if (length(smaller)) lmer_table(compared()),
      wald = lmer_table(logged(confint(fit, method = "Wald"))),
      profile = if (profile) lmer_table(logged(confint(fit, method = "profile", quiet = TRUE)))
    ),
    if (length(column)) lmer_means(fit, fitted_rows, column, by, at),
    if (!reml) list(reml_criterion = lme4::REMLcrit(lmer_fit(formula, data, weights, TRUE)))
  )
}

# One of lme4's own data sets, with the levels of its factors.
lme4_example <- function(name) {
  data <- getExportedValue("lme4", name)
  factors <- Filter(is.factor, data)
  list(columns = as.list(data), levels = lapply(factors, levels), ordered = lapply(factors, is.ordered))
}
