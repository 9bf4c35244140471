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

difference_low_count_moderation <- function() {
  s <- toy_study(6, 2700)
  sd <- c(0.1 * exp(rnorm(300)), rep(0, 2400)) # The rare genes have only counting noise.
  means <- c(runif(300, 200, 900), runif(2400, 3, 9))
  s$counts[] <- rpois(2700 * 6, means * 2^(sd * matrix(rnorm(2700 * 6), 2700)))
  s$values[] <- s$weights[] <- 1 # Unused.
  design <- model.matrix(~group, s$samples)
  toy_case(s, p = limma::eBayes(limma::lmFit(limma::voom(s$counts, design), design))$p.value[, "groupb"])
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

difference_sandwich <- function() {
  s <- toy_study(16, 400)
  s$samples$arm <- as.integer(seq_len(16) <= 4) # It has no effect, but twice the standard deviation.
  s$values[] <- 5 + rnorm(length(s$values)) * outer(exp(rnorm(400, sd = 0.3)), 1 + s$samples$arm)
  toy_case(s, p = limma::eBayes(limma::lmFit(s$values, model.matrix(~arm, s$samples)))$p.value[, "arm"])
}

difference_random_block <- function() {
  s <- toy_study(24, 400, donor_sd = 0)
  s$samples$donor <- factor(sprintf("d%02d", (seq_len(24) + 3) %/% 4))
  s$samples$arm <- as.integer(s$samples$donor) %% 2 # It has no effect.
  s$values <- s$values + (matrix(rnorm(400 * 6), 400) * exp(rnorm(400, -1.2, 0.8)))[, s$samples$donor]
  design <- model.matrix(~ arm + group, s$samples)
  correlation <- limma::duplicateCorrelation(s$values, design, block = s$samples$donor)$consensus.correlation
  fit <- limma::lmFit(s$values, design, block = s$samples$donor, correlation = correlation)
  toy_case(s, p = limma::eBayes(fit)$p.value[, "arm"])
}

difference_unreliable_tests <- function() {
  s <- toy_study(6, 20)
  s$samples$batch <- factor(c("x", "y", "y", "z", "z", "x"))
  s$values <- s$values + matrix(rnorm(20 * 3), 20)[, s$samples$batch]
  fit <- toy_dream(s$values, s$samples, ~ group + (1 | donor) + (1 | batch), ddf = "Satterthwaite")
  toy_case(s, genes = rownames(fit$p.value), p = fit$p.value[, "groupb"])
}

difference_average_levels <- function() {
  s <- toy_study(180, 6)
  s$samples$donor <- factor(rep(sprintf("d%02d", 1:20), each = 9))
  s$samples$tissue <- factor(rep_len(c("blood", "liver", "skin"), 180))
  pair <- interaction(s$samples$donor, s$samples$tissue)
  s$values[] <- matrix(rnorm(6 * 60), 6)[, pair] + rnorm(6 * 180) # Half of the variance is residual.
  formula <- ~ (0 + tissue | donor) + (1 | tissue)
  shares <- variancePartition::fitExtractVarPartModel(s$values, formula, s$samples, useInitialFit = FALSE)
  toy_case(s, residual = shares$Residuals)
}
