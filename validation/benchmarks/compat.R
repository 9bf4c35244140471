# Makes the variables on which edgeR's and limma's functions are timed.
# Rscript compat.R FOLDER FORMULA

arguments <- commandArgs(trailingOnly = TRUE)
table <- function(name) read.csv(file.path(arguments[1], name), row.names = 1, check.names = FALSE)
suppressMessages(library(edgeR))
counts <- as.matrix(table("counts.csv"))
samples <- table("samples.csv")
genes <- table("genes.csv")
sets <- with(table("sets.csv"), split(gene, set))
form <- as.formula(arguments[2])
X <- model.matrix(form, samples)
y <- calcNormFactors(DGEList(counts))
v <- voom(y, X)
E <- v$E
linear <- lmFit(v, X)
fit <- eBayes(linear)
variances <- fit$sigma^2
texts <- paste(head(colnames(X)[-(1:2)], 2), "-", colnames(X)[2])
L <- suppressWarnings(makeContrasts(contrasts = texts, levels = X))
index <- ids2indices(sets, rownames(E))
p <- fit$p.value[, 2]
files <- file.path(arguments[1], paste0(colnames(counts), ".tsv"))
for (j in seq_along(files)) write.table(data.frame(gene = rownames(counts), count = counts[, j]), files[j], sep = "\t", quote = FALSE, row.names = FALSE)

source(file.path(dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))), "time_jobs.R"))
