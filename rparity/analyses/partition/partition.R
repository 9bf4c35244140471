# Variance partitions. `study` is described in study.R.

run_partition <- function(...) study_stages(new_study(...), partition_stages)

partition_stages <- function(study, values, weights) {
  reml <- study$options$method == "reml"
  # lme4 takes numbers as the labels of groups, and variancePartition refuses them.
  groups <- unique(unlist(lapply(if (study$mixed) lme4::findbars(study$formula), function(term) all.vars(term[[3]]))))
  study$samples[groups] <- lapply(study$samples[groups], factor)
  if (!study$variance_partition) return(list(lme4 = lme4_fits(study, values, weights, reml)))
  weighted <- !is.na(rowSums(mean_one(weights, values)))
  usable <- list(values = values[weighted, , drop = FALSE], weights = weights[weighted, , drop = FALSE])
  extract <- function(...) {
    expression <- as_elist(usable$values, usable$weights)
    logged(variancePartition::fitExtractVarPartModel(expression, study$formula, study$samples, useWeights = TRUE, ...))
  }
  fractions <- if (study$mixed) extract(REML = reml, useInitialFit = FALSE) else extract()
  kept <- rownames(values) %in% rownames(fractions)
  errors <- replace(drop_reasons(values, kept, fractions), !weighted, "R gave this gene no weights")
  out <- spread(list(fractions = as.matrix(data.frame(fractions))), kept)
  out <- list(partition = c(out, list(terms = colnames(fractions), error = errors)))
  if (!study$mixed) return(out)
  fractions_of <- function(fit) list(fractions = as.array(logged(variancePartition::calcVarPart(fit))))
  default <- spread(default_fits(study, usable$values, usable$weights, reml), weighted)
  c(out, list(lme4 = lme4_fits(study, values, weights, reml, fractions_of), default = default))
}
