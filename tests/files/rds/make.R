# Writes the .rds files beside this script, from simulated counts. Run it in this folder.
suppressMessages(library(edgeR))
set.seed(1)
ids <- list(c("001", "1e5", "NA", "Gata3", "Gata3", "Sox2"), c("a-1", "a-2", "b-1", "b-2"))
counts <- matrix(rpois(24, 40) * 1:24, 6, dimnames = ids)
samples <- data.frame(
  group = factor(c("wt", "wt", "ko", "ko"), levels = c("wt", "ko")),
  dose = ordered(c("low", "high", "low", NA), levels = c("low", "high")),
  site = c("Zürich", "Oslo", NA, "Oslo"),
  age = c(31L, NA, 45L, 52L),
  smoker = c(TRUE, FALSE, NA, TRUE),
  day = as.Date("2020-02-28") + 0:3,
  row.names = ids[[2]]
)
genes <- data.frame(symbol = letters[1:6], Length = 101:106)
dge <- suppressWarnings(calcNormFactors(DGEList(counts, samples = samples, genes = genes)))
elist <- voom(dge, model.matrix(~group, samples))
gappy <- counts
gappy[2, 3] <- NA

saveRDS(counts, "matrix.rds")
saveRDS(t(gappy), "transposed_with_gap.rds")
saveRDS(unname(counts), "unnamed.rds")
saveRDS(data.frame(gene = ids[[1]], Length = genes$Length, counts, row.names = NULL), "data_frame.rds")
saveRDS(samples, "samples.rds")
saveRDS(dge, "dgelist.rds")
saveRDS(elist, "elist.rds")
saveRDS(list(1, "a"), "list.rds")
write.table(counts, "counts.txt")
write.table(cbind(dge$samples[c("lib.size", "norm.factors")], E = elist$E[1, ], weight = elist$weights[1, ]), "expected.txt")

save(counts, file = "one.rda")
save(counts, samples, file = "two.RData")
shifted <- dge
shifted$offset.prior <- log(counts)
saveRDS(shifted, "offsets.rds")

odd <- samples[c(3, 1, 4, 2), c("group", "dose")]
odd$scaled <- scale(1:4)
odd$pc <- cbind(a = 1:4, b = 5:8)
odd$tags <- list(1, "a", 2:3, NULL)
odd$arm <- factor(c("x", "y", "z", "x"))
contrasts(odd$arm) <- contr.treatment(levels(odd$arm), base = 2)
saveRDS(odd, "odd_columns.rds")
contrasts(odd$arm) <- contr.sum(3)
saveRDS(odd, "sum_contrasts.rds")
saveRDS(data.frame(group = samples$group, sample = c(3, 4, 1, 2))[c(2, 1, 4, 3), ], "sorted.rds")
saveRDS(Matrix::Matrix(counts, sparse = TRUE), "sparse.rds")

suppressMessages(library(SummarizedExperiment))
ranges <- GRanges("chr1", IRanges(1:6, width = 10, names = ids[[1]]), symbol = genes$symbol)
saveRDS(SummarizedExperiment(list(logs = log(counts), counts = counts), rowData = genes, colData = samples), "experiment.rds")
saveRDS(SummarizedExperiment(list(counts = unname(counts), avgTxLength = unname(counts)), ranges, colData = samples), "ranged.rds")
unique_names <- `rownames<-`(counts, make.unique(ids[[1]]))
assays <- Biobase::assayDataNew(exprs = unique_names, se.exprs = unique_names / 10)
saveRDS(Biobase::ExpressionSet(assays, Biobase::AnnotatedDataFrame(samples)), "expression_set.rds")
with_function <- SummarizedExperiment(list(counts = counts), metadata = list(fit = function(x) x))
saveRDS(list(study = with_function), "list_of_one.rds")
