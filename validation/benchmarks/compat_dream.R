# Makes the variables on which variancePartition's functions are timed.
# Rscript compat_dream.R FOLDER FORMULA PARTITION COEF MANY

arguments <- commandArgs(trailingOnly = TRUE)
table <- function(name) read.csv(file.path(arguments[1], name), row.names = 1, check.names = FALSE)
suppressMessages(library(variancePartition))
# These warn once that they have moved, and variancePartition takes any warning for a failure.
invisible(suppressWarnings(list(lme4::findbars(~ (1 | g)), lme4::nobars(~ (1 | g)), lme4::subbars(~ (1 | g)))))
samples <- table("samples.csv")
form <- as.formula(arguments[2])
parts <- as.formula(arguments[3])
coef <- arguments[4]
counts <- as.matrix(table("counts.csv"))
v <- voomWithDreamWeights(counts, form, samples)
mixed <- dream(v, form, samples)
fit <- eBayes(mixed)
models <- fitVarPartModel(v, parts, samples)
model <- fitVarPartModel(v[1:2, ], ~ age + rin + (1 | donor), samples)[[1]]
rows <- rep_len(seq_len(nrow(fit)), as.integer(arguments[5]))
many <- fit[rows, ]
rownames(many$coefficients) <- paste0("g", seq_along(rows))
fractions <- extractVarPart(models)[rows, ]
sets <- split(rownames(fit), ceiling(seq_len(nrow(fit)) / 4))

source(file.path(dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))), "time_jobs.R"))
