# Writes columns.rds: a data.frame with a column of each kind that R stores in a way of its own. Beside it,
# columns.tsv has what R says of each: its type in a model, and its values as text. Run it in this folder.
with_scipen <- function(x) {
  old <- options(scipen = 100)
  on.exit(options(old))
  as.character(x)
}
unmarked <- function(x) `Encoding<-`(x, "unknown")
columns <- list(
  falling = 6:1,
  falling_reals = as.numeric(6:1),
  rising = -2:3,
  sorted = sort(c(3L, NA, 1L, 2L, 9L, 4L), na.last = TRUE),
  sorted_reals = sort(c(3.5, 1, 2, 9, 4, 0)),
  named = c(a = 1L, b = NA, c = 3L, d = 4L, e = 5L, f = 6L),
  reals = c(0.1, NA, NaN, Inf, -Inf, 1e-300),
  text_of_integers = as.character(c(1L, NA, 100000L, -3L, 1234567890L, 0L)),
  text_of_reals = as.character(c(0.1 + 0.2, NA, 1e5, 1 / 3, 123456.5, 1e-4)),
  text_of_extremes = as.character(c(Inf, -Inf, 1e15, 1e-20, 100, 1234567890123)),
  text_without_exponents = with_scipen(c(1e5, 2e6, 1e-5, NA, 1.5, 3)),
  text_of_falling = as.character(6:1),
  text = c("a", NA, "Zürich", iconv("Genève", "UTF-8", "latin1"), unmarked("Åre"), "b"),
  no_text = rep(NA_character_, 6),
  as_is = I(letters[1:6]),
  logical = c(TRUE, NA, FALSE, TRUE, TRUE, FALSE),
  named_logical = c(a = TRUE, b = NA, c = FALSE, d = TRUE, e = TRUE, f = FALSE),
  factor_of_numbers = factor(c(10, 2, NA, 1e5, 2, 0.5)),
  factor_of_falling = factor(1:6, levels = 6:1),
  named_factor = factor(c(a = "x", b = NA, c = "y", d = "x", e = "y", f = "z")),
  level_of_missing = addNA(factor(c("x", NA, "y", "x", NA, "y"))),
  ordered = ordered(c(1, 2, 3, NA, 2, 1), labels = c("low", "mid", "high")),
  binned = cut(c(1, 5, 9, NA, 2, 7), c(0, 4, 10)),
  date = as.Date("2020-02-27") + c(0:4, NA),
  far_date = as.Date("9999-12-31") - c(0:4, NA),
  whole_date = structure(18000:18005, class = "Date"),
  time = as.POSIXct("2020-06-01 23:30:00", tz = "America/New_York") + c(0:4, NA) * 3600,
  weeks = as.difftime(c(1:5, NA), units = "weeks"),
  labelled = structure(c(1, 2, 1, NA, 2, 1), label = "Arm", class = c("labelled", "numeric")),
  one_way_table = table(c("a", "b", "b", "c", "d", "e", "f")),
  text_matrix = matrix(letters[1:6], 6)
)
table <- structure(columns, class = "data.frame", row.names = as.character(6:1 * 100))
saveRDS(table, "columns.rds")
kind <- function(x) {
  if (is.factor(x)) paste(levels(x), collapse = "|")
  else if (inherits(x, c("Date", "POSIXt"))) "date"
  else mode(unclass(x))
}
printed <- sapply(columns, function(x) c(kind(x), enc2utf8(if (inherits(x, "POSIXt")) format(x) else as.character(x))))
write.table(printed, "columns.tsv", sep = "\t", row.names = c("kind", row.names(table)), col.names = NA, na = "missing")
