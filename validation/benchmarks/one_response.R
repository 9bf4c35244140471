# Times one job on one response, warm, and prints its seconds.
# Rscript one_response.R FILE FORMULA JOB REPEATS CLOCK

arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
repeats <- as.integer(arguments[4])

fit <- function() lme4::lmer(formula, data)
jobs <- list(
  fit = function() fit,
  coefficients = function() function() coef(summary(lmerTest::lmer(formula, data))),
  boot = function() {
    model <- fit()
    function() confint(model, method = "boot", nsim = 1000, quiet = TRUE)
  },
  profile = function() function() confint(fit(), method = "profile", quiet = TRUE)
)

seconds <- function(job) {
  times <- system.time(suppressMessages(suppressWarnings(job())))
  if (arguments[5] == "cpu") times[["user.self"]] + times[["sys.self"]] else times[["elapsed"]]
}
invisible(summary(lmerTest::lmer(Reaction ~ Days + (1 | Subject), lme4::sleepstudy)))
job <- jobs[[arguments[3]]]()
cat(min(replicate(repeats, seconds(job))), "\n")
