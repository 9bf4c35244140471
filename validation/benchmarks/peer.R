# Times one job in R, warm, and prints its seconds of CPU time and of wall time.
# Rscript peer.R JOB FOLDER FORMULA COEF DDF ROBUST MARGINAL
# With MARGINAL, the time for the first four genes is taken off, and with it what R spends once a call.

arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[1]
table <- function(name) read.csv(file.path(arguments[2], name), row.names = 1, check.names = FALSE)
values <- as.matrix(table("values.csv"))
samples <- table("samples.csv")
contrasts <- as.matrix(table("contrasts.csv"))
formula <- as.formula(arguments[3])
coef <- arguments[4]
ddf <- arguments[5]
robust <- as.logical(arguments[6])

suppressMessages(library(edgeR))
if (job %in% c("dream_voom", "dream", "variance_partitioning")) {
  suppressMessages(library(variancePartition))
  invisible(suppressWarnings(list(lme4::findbars(formula), lme4::nobars(formula), lme4::subbars(formula))))
}

test <- function(expression) {
  fit <- if (ncol(contrasts)) {
    dream(expression, formula, samples, L = contrasts, ddf = ddf)
  } else {
    dream(expression, formula, samples, ddf = ddf)
  }
  eBayes(fit, trend = robust, robust = robust)
}

design <- function() model.matrix(formula, samples)

jobs <- list(
  dream_voom = function(x) test(voomWithDreamWeights(x, formula, samples)),
  dream = test,
  variance_partitioning = function(x) fitExtractVarPartModel(x, formula, samples),
  voom_and_tests = function(x) eBayes(lmFit(voom(x, design()), design())),
  limma_voom = function(x) {
    counts <- DGEList(x)
    counts <- calcNormFactors(counts[filterByExpr(counts, design()), , keep.lib.sizes = FALSE])
    topTable(eBayes(lmFit(voom(counts, design()), design())), coef, number = Inf)
  },
  duplicate_correlation = function(x) duplicateCorrelation(x, design(), block = samples$donor)
)

seconds <- function(x) {
  times <- system.time(suppressMessages(suppressWarnings(jobs[[job]](x))))
  c(times[["user.self"]] + times[["sys.self"]], times[["elapsed"]])
}
invisible(seconds(head(values, 4)))
overhead <- if (as.logical(arguments[7])) seconds(head(values, 4)) else 0
cat(seconds(values) - overhead)
