# Cases in which R and cytepool take the same input differently.

difference_samples_by_name <- function() {
  s <- toy_study(24)
  t_values <- function(samples) toy_table(toy_dream(s$values, samples))$t
  toy_case(s, in_order = t_values(s$samples), reversed = t_values(s$samples[24:1, ]))
}

difference_fitted_sample_count <- function() {
  s <- toy_study(21)
  s$samples$age[c(1, 4, 7)] <- NA
  toy_case(s, df = toy_dream(s$values, s$samples, ~ group + age + (1 | donor))$df.residual[, "groupb"])
}

difference_small_variance <- function() {
  s <- toy_study(24)
  unscaled <- toy_dream(s$values, s$samples)$t[, "groupb"]
  s$values[2, ] <- s$values[2, ] / 1000
  toy_case(s, genes = rownames(toy_dream(s$values, s$samples)), unscaled = unscaled)
}

difference_covariate_scale <- function() {
  s <- toy_study(24)
  formula <- ~ group + age + (1 | donor)
  unscaled <- toy_dream(s$values, s$samples, formula)$t[, "age"]
  s$samples$age <- s$samples$age * 1e4
  toy_case(s, refusal = toy_refusal(toy_dream(s$values, s$samples, formula)), unscaled = unscaled)
}

difference_unnamed_genes <- function() {
  s <- toy_study(12, 8)
  counts <- s$counts
  rownames(counts) <- NULL
  toy_case(s, returned = nrow(toy_voom(counts, s$samples)))
}

difference_duplicate_gene_names <- function() {
  s <- toy_study(12, 8)
  counts <- s$counts
  rownames(counts)[2] <- rownames(counts)[1]
  toy_case(s, log_cpm = toy_voom(counts, s$samples)$E)
}

difference_zero_weight <- function() {
  s <- toy_study(12, 3)
  s$weights[1, 1] <- 0
  toy_case(s, log_likelihood = toy_dream(s$values, s$samples, weights = s$weights)$logLik)
}

difference_negative_count <- function() {
  s <- toy_study(12, 8)
  s$counts[3, 1] <- -1
  toy_case(s, returned = nrow(variancePartition::voomWithDreamWeights(s$counts, toy_formula, s$samples)))
}

difference_redundant_terms <- function() {
  s <- toy_study(12)
  s$samples$person <- s$samples$donor
  fit <- function(formula) toy_dream(s$values, s$samples, formula)
  toy_case(s,
    refusal = toy_refusal(fit(~ group + donor + (1 | donor))),
    twice = nrow(fit(~ group + (1 | donor) + (1 | person)))
  )
}

difference_partition_inputs <- function() {
  s <- toy_study(24, 2)
  partition <- function(values, samples) {
    variancePartition::fitExtractVarPartModel(values, ~ (1 | donor), samples, useInitialFit = FALSE)
  }
  toy_case(s,
    fraction = partition(s$values, s$samples)$donor,
    one_gene = toy_refusal(partition(s$values[1, , drop = FALSE], s$samples)),
    numbered = toy_refusal(partition(s$values, transform(s$samples, donor = as.integer(donor))))
  )
}

difference_linear_contrasts <- function() {
  s <- toy_study(12, 2)
  contrasts <- c("batchy - 1", "batchy * batchx")
  toy_case(s, contrasts = variancePartition::makeContrastsDream(~ 0 + batch, s$samples, contrasts = contrasts))
}

difference_contrast_rows_by_name <- function() {
  s <- toy_study(12)
  contrast <- cbind(change = c(batchz = 1, batchy = 0, batchx = -1))
  estimate <- function(rows) toy_dream(s$values, s$samples, ~ 0 + batch, L = rows)$coefficients[, "change"]
  toy_case(s, reordered = estimate(contrast), in_order = estimate(contrast[3:1, , drop = FALSE]))
}

difference_partition_missing_values <- function() {
  s <- toy_study(24)
  s$values[1, 1] <- NA
  partition <- function(columns) {
    variancePartition::fitExtractVarPartModel(s$values[, columns], ~ group + age, s$samples[columns, ])
  }
  toy_case(s, returned = nrow(partition(1:24)), observed = as.matrix(partition(-1))[1, ])
}

difference_wrong_scale <- function() {
  s <- toy_study(12, 200)
  s$values <- 2^(s$values + rnorm(200, 5, 2))
  t_values <- function(values) limma::eBayes(limma::lmFit(values, model.matrix(~group, s$samples)))$t[, "groupb"]
  toy_case(s, t = t_values(s$values), t_logged = t_values(log2(s$values)))
}

difference_mean_against_zero <- function() {
  s <- toy_study(12, 30)
  fit <- limma::eBayes(limma::lmFit(s$values, model.matrix(~ 0 + group, s$samples)))
  toy_case(s, adjusted = limma::topTable(fit, "groupb", number = Inf, sort.by = "none")$adj.P.Val)
}
