# Cases in which cytepool's defaults are not R's methods.

difference_contrast_moderation <- function() {
  s <- toy_study(12, 150)
  s$samples$arm <- as.integer(s$samples$donor) %% 2 # It has no effect.
  toy_case(s, p = toy_table(toy_moderated(s, ~ arm + group + (1 | donor)), "arm")$P.Value)
}

difference_weighted_kenward_roger <- function() {
  s <- toy_study(12, 12)
  s$weights <- s$weights * rep(exp(seq(-1.5, 1.5, length.out = 12)), each = 12)
  fit <- toy_dream(s$values, s$samples, weights = s$weights)
  toy_case(s, p = fit$p.value[, "groupb"])
}

difference_trend_and_robust <- function() {
  s <- toy_study(12, 60)
  s$values <- log2(s$counts + 0.5)
  toy_case(s, p = toy_table(toy_moderated(s))$P.Value)
}

difference_default_span <- function() {
  s <- toy_study(12, 200)
  toy_case(s, r_weights = toy_voom(s$counts, s$samples)$weights)
}

difference_depth_correction <- function() {
  s <- toy_study(12, 40)
  s$counts[] <- rbinom(length(s$counts), s$counts, rep(10^seq(-2, 0, length.out = 12), each = 40))
  toy_case(s, r_weights = toy_voom(s$counts, s$samples)$weights)
}

difference_low_counts <- function() {
  s <- toy_study(12, 200)
  s$counts[] <- rbinom(length(s$counts), s$counts, 0.02)
  toy_case(s, genes = rownames(s$counts)[edgeR::filterByExpr(s$counts, model.matrix(~group, s$samples))])
}

difference_centering <- function() {
  s <- toy_study(24, 300)
  doubled <- outer(seq_len(300) <= 120, s$samples$group == "b")
  s$counts[] <- rnbinom(length(s$counts), mu = rowMeans(s$counts) * (1 + doubled), size = 12)
  design <- model.matrix(~group, s$samples)
  weighted <- limma::voom(edgeR::calcNormFactors(edgeR::DGEList(s$counts)), design, span = 0.5, adaptive.span = FALSE)
  toy_case(s, effects = limma::lmFit(weighted, design)$coefficients[, "groupb"])
}

difference_exact_contrasts <- function() {
  s <- toy_study(12, 20)
  fit <- limma::lmFit(s$values, model.matrix(~ batch + age, s$samples), weights = s$weights)
  fit <- limma::contrasts.fit(fit, c(0, -1, 1, 0))
  toy_case(s, standard_error = drop(fit$stdev.unscaled) * fit$sigma)
}

difference_design_filter <- function() {
  s <- toy_study(16, 40)
  s$counts[1:5, ] <- s$counts[1:5, ] * rep(ifelse(s$samples$group == "a", 0, 10), each = 5)
  toy_case(s, genes = toy_cell_type(toy_dreamlet(s, ~group), "groupb")$ID)
}

difference_zero_counts <- function() {
  s <- toy_study(24, 40)
  s$counts[, s$samples$batch == "y"] <- s$counts[, s$samples$batch == "y"] * 10
  s$counts[1, s$samples$batch != "z"] <- 0
  design <- model.matrix(~batch, s$samples)
  weighted <- limma::voom(s$counts, design, span = 0.5, adaptive.span = FALSE)
  toy_case(s, p = limma::eBayes(limma::lmFit(weighted, design))$p.value[, "batchy"])
}
