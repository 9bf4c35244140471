# Times each line of R in jobs.csv, and prints its number, a tab and its CPU seconds.

# The mean over enough runs for the clock, and the shortest of up to three such.
seconds <- function(code) {
  timed <- function(runs) {
    sum(system.time(suppressMessages(suppressWarnings(for (run in seq_len(runs)) eval(code, new.env()))))[1:2]) / runs
  }
  first <- timed(1)
  if (first > 1) first else min(replicate(if (first > 0.2) 1 else 3, timed(ceiling(0.05 / max(first, 0.0002)))))
}
jobs <- table("jobs.csv")$code
for (number in seq_along(jobs)) cat(number - 1, "\t", seconds(parse(text = jobs[number])), "\n", sep = "")
