# Each way to code a factor otherwise than by default, on unbalanced data.
suppressMessages({
  library(lmerTest)
  library(emmeans)
})
set.seed(1)
d <- expand.grid(dose = c("none", "low", "high"), day = 1:3, donor = paste0("d", 1:12))
d$sex <- factor(ifelse(as.integer(d$donor) > 5, "f", "m"))
d$y <- rnorm(108) / 2 + rep(rnorm(12), each = 9) + rnorm(36)[d$dose:d$donor] + as.integer(d$dose) * as.integer(d$sex) / 3
d <- d[-c(2, 9, 10, 44, 45, 80), ]

given <- lmer(y ~ sex * dose + (dose | donor), d, contrasts = list(dose = contr.sum, sex = "contr.helmert"))
given_tests <- summary(given)
given_variances <- VarCorr(given)
given_predicted <- predict(given, d[c(9, 2, 60), ])

e <- d
contrasts(e$sex) <- c(-0.5, 0.5)
contrasts(e$dose) <- cbind(rise = c(-1, 0, 2), bend = c(1, 3, 0))
own <- lmer(y ~ sex * dose + (dose | donor), e)
own_tests <- summary(own, ddf = "Kenward-Roger")
first <- anova(own, type = 1)
second <- anova(own, type = 2)
third <- anova(own)
own_variances <- VarCorr(own)
own_predicted <- predict(own, e[c(9, 2, 60), ])
slopes <- ranova(own)
compared <- anova(update(own, . ~ . - sex:dose), own)
own_means <- emmeans(own, pairwise ~ dose | sex)

options(contrasts = c("contr.sum", "contr.poly"))
summed <- lmer(y ~ sex * dose + offset(day / 4) + (1 | donor), d)
limits <- confint(summed)
summed_means <- emmeans(summed, ~ sex)
without_intercept <- anova(lmer(y ~ 0 + sex * dose + (1 | donor), d))
with_empty_cell <- anova(lmer(y ~ sex * dose * factor(day) + (1 | donor), d[d$dose != "low" | d$day != 1, ]))
if (requireNamespace("car", quietly = TRUE)) {
  by_chi_square <- car::Anova(own)
  by_f <- car::Anova(summed, type = "III", test.statistic = "F")
}

successive <- function(levels, ...) outer(seq_along(levels), seq_along(levels)[-1], ">=") + 0
options(contrasts = c("successive", "contr.poly"))
steps <- coef(lmer(y ~ sex + (dose | donor), d))
