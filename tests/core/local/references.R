# Writes references.json. From the repository's root: Rscript tests/core/local/references.R
suppressMessages({ library(KernSmooth); library(np) })
options(np.messages = FALSE)
crash <- read.csv("examples/data/mcycle.csv")
ozone <- na.omit(read.csv("examples/data/ozone_train.csv"))
wave <- read.csv("examples/data/wave.csv")
numbers <- function(values) paste0("[", paste(sprintf("%.12g", values), collapse = ", "), "]")
entry <- function(name, values) sprintf('  "%s": %s', name, numbers(values))
entries <- c()
for (degree in 0:2) for (span in c(0.15, 0.29, 0.75, 1, 2.5)) {
  direct <- function(formula, data) loess(formula, data, span = span, degree = degree, surface = "direct")
  times <- data.frame(times = c(0, 2.4, 14.6, 20.05, 33, 57.6, 62))
  days <- data.frame(time = c(0.1, 0.5, 0.83), wind = c(3, 5.5, 8))
  entries <- c(entries, entry(paste("loess crash", degree, span), predict(direct(accel ~ times, crash), times)))
  entries <- c(entries, entry(paste("loess ozone", degree, span), predict(direct(ozone ~ time + wind, ozone), days)))
}
weighted <- loess(accel ~ times, crash, weights = 1 + seq_along(times) %% 3, span = 0.3, surface = "direct")
entries <- c(entries, entry("loess weighted", predict(weighted, times)))
entries <- c(entries, entry("dpill crash", dpill(crash$times, crash$accel)), entry("dpill wave", dpill(wave$x, wave$y)))
entries <- c(entries, entry("dpill ozone", dpill(ozone$time, ozone$ozone)))
formulas <- list(crash = accel ~ times, wave = y ~ x, ozone = ozone ~ time + wind)
for (name in names(formulas)) for (degree in 0:1) {
  found <- npregbw(formulas[[name]], data = get(name), regtype = c("lc", "ll")[degree + 1], bwmethod = "cv.aic")
  entries <- c(entries, entry(paste("aicc", name, degree), c(found$fval, found$bw)))
}
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "tests/core/local/references.json")
