# Cases in which lme4, lmerTest or emmeans differ from cytepool's model of one response.

toy_response <- function(s, formula, ...) {
  data <- cbind(s$samples, y = s$values[1, ], w = s$weights[1, ])
  control <- lme4::lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
  suppressMessages(do.call(lmerTest::lmer, list(formula, data, control = control, ...)))
}

difference_intervals_of_few_groups <- function() {
  s <- toy_study(24, 1, donor_sd = 1.5)
  s$samples$site <- factor(rep(1:4, each = 6))
  s$values[1, ] <- s$values[1, ] + 2 * as.integer(s$samples$site)
  toy_case(s, limits = confint(toy_response(s, y ~ group + (1 | site)), quiet = TRUE))
}

difference_exact_profile <- function() {
  s <- toy_study(36, 1)
  fit <- toy_response(s, y ~ group + (1 | donor), weights = quote(w))
  toy_case(s, limits = suppressWarnings(confint(fit, "groupb", quiet = TRUE)))
}

difference_anova_hypotheses <- function() {
  s <- toy_study(36, 1)
  f_value <- function(formula) anova(toy_response(s, formula))["group", "F value"]
  toy_case(s, nested = f_value(y ~ group / batch + (1 | donor)), crossed = f_value(y ~ group * batch + (1 | donor)))
}

difference_computed_factor <- function() {
  s <- toy_study(36, 1)
  s$samples$old <- s$samples$age > 0.5
  pair <- function(formula) summary(pairs(emmeans::emmeans(toy_response(s, formula), "group")))$estimate
  computed <- suppressMessages(pair(y ~ group * I(age > 0.5) + (1 | donor)))
  toy_case(s, computed = computed, column = suppressMessages(pair(y ~ group * old + (1 | donor))))
}

toy_empty_cell <- function() {
  s <- toy_study(24, 1)
  s$samples$batch[s$samples$group == "b" & s$samples$batch == "z"] <- "y"
  s
}

difference_rounded_tukey_df <- function() {
  s <- toy_empty_cell()
  means <- emmeans::emmeans(toy_response(s, y ~ group * batch + (1 | donor)), "batch", by = "group")
  toy_case(s, p = summary(pairs(means))$p.value, plain = summary(pairs(means, adjust = "none"))$p.value)
}

difference_empty_cell_prediction <- function() {
  s <- toy_empty_cell()
  predicted <- function(formula) {
    predict(toy_response(s, formula), data.frame(group = "b", batch = c("z", "x")), re.form = NA)
  }
  first <- predicted(y ~ group * batch + (1 | donor))
  s$samples$batch <- relevel(s$samples$batch, "y")
  toy_case(s, first = first, second = predicted(y ~ group * batch + (1 | donor)))
}
