# lmer in three kinds of loop, and the tables of one model.
suppressMessages({
  library(lmerTest)
  library(emmeans)
})
set.seed(1)
d <- expand.grid(time = c("T1", "T2", "T3"), donor = paste0("d", 1:10))
d$group <- ifelse(as.integer(d$donor) > 5, "sick", "healthy")
values <- matrix(rnorm(150), 30) + rep(rnorm(10), each = 3)
for (i in 1:5) {
  d$y <- values[, i]
  m <- lmer(y ~ group * time + (1 | donor), d)
  s <- summary(m)
}
wide <- cbind(d, g = values)
tests <- lapply(paste0("g.", 1:4, " ~ time + (1 | donor)"), function(text) anova(lmer(as.formula(text), wide)))
long <- data.frame(d[rep(1:30, 4), 1:2], gene = rep(1:4, each = 30), value = c(values[, 1:4]))
for (g in 1:4) fixef(lmer(value ~ time + (1 | donor), long, subset = gene == g, weights = gene + 1:120 %% 2))

full <- lmer(y ~ group * time + (1 | donor), d[sample(30, 28), ])
set.seed(2)
one <- lmer(y ~ group * time + (1 | donor), d)
compared <- anova(update(one, . ~ . - group:time), one)
means <- emmeans(full, pairwise ~ time | group)
limits <- confint(pairs(emmeans(full, ~ group * time), by = "time", reverse = TRUE))
listed <- summary(emmeans(full, list(pairwise ~ time)))
d$again <- d$time
gaps <- fixef(lmer(y ~ time + again + (1 | donor), d), add.dropped = TRUE)
d$flat <- rep(c(-1, 0, 1), 10) * values[as.integer(d$donor), 1]
equal <- anova(lmer(flat ~ 1 + (1 | donor), d), lmer(flat ~ 1 + (1 | donor) + (1 | group), d))
designs <- list(model.matrix(~ 1, d), model.matrix(~ time, d, contrasts.arg = list(time = "contr.sum")))
saveRDS(list(compared, limits, getCall(full), runif(1)), "tables.rds", compress = FALSE)
