# A script with the habits that break a port: filters by hand, edits between calls, and awkward names.
suppressMessages(library(edgeR))
set.seed(as.integer(commandArgs(TRUE)))
counts <- matrix(rnbinom(3600, mu = 2^runif(300, 0, 9), size = 10), 300)
dimnames(counts) <- list(c("NA", "001", paste0("g", 3:300)), paste0("s-", 1:12))
write.table(data.frame(id = rownames(counts), length = 1:300, counts, check.names = FALSE)[-(1:2), ], "counts.tsv",
            sep = "\t", quote = FALSE, row.names = FALSE)
write.csv(data.frame(time = rep(c(0, 6, 24), 4), donor = rep(c("a", "b", "c", "d"), each = 3)), "samples.csv")

raw <- read.delim("counts.tsv", row.names = 1)
targets <- read.csv("samples.csv")
targets$time <- factor(targets$time, c(24, 0, 6))
y <- calcNormFactors(DGEList(raw[, -1], genes = raw[, 1, drop = FALSE]))
y$samples$donor <- targets$donor
keep <- rowSums(cpm(y) > 100) >= 3
y <- y[keep, ]
`in` <- model.matrix(~ 0 + time, targets)
colnames(`in`) <- c("late", "start", "early")
lambda <- voom(y, `in`)
corfit <- duplicateCorrelation(lambda[1:40, ], `in`, block = y$samples$donor)
my.fit <- lmFit(lambda, `in`, block = targets$donor, correlation = corfit$consensus)
cm <- makeContrasts(`"); open("made", "w")\n#` = early - start, "for" = late - start, levels = `in`) # noqa: X
my.fit <- eBayes(contrasts.fit(my.fit, cm))
my.fit$genes <- data.frame(symbol = paste0('"', rownames(my.fit), "\n'"))
for (k in 1:2) write.csv(top.table <- topTable(my.fit, coef = k, n = Inf), paste0("table", k, ".csv"))

without <- function(donor) {
  use <- targets$donor != donor
  topTable(eBayes(lmFit(lambda[, use], `in`[use, ])), coef = 3)
}
tables <- parallel::mclapply(unique(targets$donor), without, mc.cores = 2)
saveRDS(list(tables, runif(1)), "tables.rds", compress = FALSE)
unnamed <- topTable(eBayes(lmFit(voom(counts, cbind(1, rep(0:1, 6))))), coef = 2, n = Inf)
