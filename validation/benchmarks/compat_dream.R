# Times variancePartition's functions, and prints a line for each: its number, a tab, its CPU seconds.
# Rscript compat_dream.R FOLDER FORMULA PARTITION COEF

arguments <- commandArgs(trailingOnly = TRUE)
table <- function(name) read.csv(file.path(arguments[1], name), row.names = 1, check.names = FALSE)
suppressMessages(library(variancePartition))
# These warn once that they have moved, and variancePartition takes any warning for a failure.
invisible(suppressWarnings(list(lme4::findbars(~ (1 | g)), lme4::nobars(~ (1 | g)), lme4::subbars(~ (1 | g)))))
samples <- table("samples.csv")
form <- as.formula(arguments[2])
parts <- as.formula(arguments[3])
coef <- arguments[4]
v <- voomWithDreamWeights(as.matrix(table("counts.csv")), form, samples)
fit <- eBayes(dream(v, form, samples))
sets <- split(rownames(fit), ceiling(seq_len(nrow(fit)) / 4))

jobs <- table("jobs.csv")$code
for (number in seq_along(jobs)) {
  cat(number - 1, "\t", sum(system.time(suppressWarnings(eval(parse(text = jobs[number]))))[1:2]), "\n", sep = "")
}
