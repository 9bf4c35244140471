# Tables with a known cause of mismatch, saved as R users save them, for the tests of `rparity diff`.

saved_tables <- function(folder) {
  need("edgeR", "variancePartition")
  s <- toy_study(12, 160, donor_sd = 0.3)
  s$counts[1:30, ] <- rpois(30 * 12, 3)
  s$counts[31:45, s$samples$group == "b"] <- s$counts[31:45, s$samples$group == "b"] * 6
  path <- function(name) file.path(folder, name)
  write.csv(s$counts, path("counts.csv"))
  write.csv(s$samples, path("samples.csv"))
  all <- edgeR::DGEList(s$counts)
  keep <- edgeR::filterByExpr(all, model.matrix(~group, s$samples))
  filtered <- all[keep, , keep.lib.sizes = FALSE]
  tables <- c(saved_limma_tables(s$samples, all, keep, filtered), saved_dream_tables(s$samples, filtered))
  for (name in names(tables)) write.csv(tables[[name]], path(paste0(name, ".csv")))
  saved_forms(tables$limma, path)
  saved_model_tables(s, path)
}

saved_limma_tables <- function(samples, all, keep, filtered) {
  fit <- function(counts = filtered, method = "TMM", data = samples, adaptive = TRUE) {
    design <- model.matrix(~group, data)
    counts <- edgeR::calcNormFactors(counts[, rownames(data)], method = method)
    limma::lmFit(limma::voom(counts, design, adaptive.span = adaptive), design)
  }
  table <- function(fit, coef = 2, ..., adjust = "BH") {
    limma::topTable(limma::eBayes(fit, ...), coef, number = Inf, adjust.method = adjust)
  }
  list(
    limma = table(fit()),
    limma_span = table(fit(adaptive = FALSE)),
    limma_no_filter = table(fit(all)),
    limma_library_sizes = table(fit(all[keep, ])),
    limma_no_normalisation = table(fit(method = "none")),
    limma_reference = table(fit(data = transform(samples, group = relevel(group, "b")))),
    limma_fewer_samples = table(fit(data = samples[-(1:2), ])),
    limma_trend = table(fit(), trend = TRUE),
    limma_holm = table(fit(), adjust = "holm"),
    limma_treat = limma::topTreat(limma::treat(fit(), lfc = 0.5), 2, number = Inf)
  )
}

saved_dream_tables <- function(samples, filtered) {
  counts <- edgeR::calcNormFactors(filtered)
  adaptive <- toy_voom(counts, samples, span = limma::chooseLowessSpan(nrow(counts), 50, 0.3, 1 / 3))
  table <- function(fit, coef = 2) variancePartition::topTable(fit, coef, number = Inf)
  moderated <- function(...) table(variancePartition::eBayes(toy_dream(...)))
  fit <- toy_dream(adaptive, samples)
  half_span <- toy_voom(counts, samples)
  list(
    dream = table(variancePartition::eBayes(fit)),
    dream_no_ebayes = table(fit),
    dream_trend = table(variancePartition::eBayes(fit, trend = TRUE)),
    dream_satterthwaite = moderated(adaptive, samples, ddf = "Satterthwaite"),
    dream_span = moderated(half_span, samples),
    dream_lost_genes = moderated(adaptive[-c(20, 50, 80), ], samples)
  )
}

# Variance fractions, and the tables of one gene's model.
saved_model_tables <- function(s, path) {
  need("lmerTest", "emmeans")
  values <- log2(s$counts[46:65, ] + 0.5)
  write.csv(as.data.frame(variancePartition::fitExtractVarPartModel(values, ~ age + (1 | donor), s$samples)), path("fractions.csv"))
  data <- cbind(s$samples, y = s$counts[50, ] / 1e6)
  fit <- lmerTest::lmer(y ~ group + age + (1 | donor), data)
  means <- emmeans::emmeans(fit, ~group, lmer.df = "satterthwaite")
  tables <- list(
    coefficients = coef(summary(fit)), anova = anova(fit), variances = as.data.frame(lme4::VarCorr(fit)),
    random_effects = as.data.frame(lme4::ranef(fit)), intervals = confint(fit, method = "Wald"), means = means, pairs = pairs(means),
    models = suppressMessages(anova(fit, lmerTest::lmer(y ~ age + (1 | donor), data)))
  )
  for (name in names(tables)) write.csv(tables[[name]], path(paste0("lmer_", name, ".csv")))
}

saved_forms <- function(table, path) {
  save_tsv <- function(x, name, ...) write.table(x, path(name), sep = "\t", quote = FALSE, ...)
  named <- cbind(gene = rownames(table), table, row.names = NULL)
  write.table(table, path("form_write_table.txt"))
  save_tsv(table, "form_short_header.tsv")
  save_tsv(named, "form_gene_column.tsv", row.names = FALSE)
  write.csv(named, path("form_row_numbers.csv"))
  write.csv2(table, path("form_csv2.csv"))
  write.csv(cbind(symbol = toupper(named$gene), description = "a kinase, \"putative\"", table), path("form_annotated.csv"))
  write.csv(signif(table, 3), path("form_three_digits.csv"))
  write.csv(round(table, 3), path("form_three_decimals.csv"))
  write.csv(head(table, 10), path("form_top_ten.csv"))
  write.csv(table[table$adj.P.Val < 0.05, c("logFC", "P.Value", "adj.P.Val")], path("form_significant.csv"))
  saveRDS(table, path("form_saved.rds"))
}
