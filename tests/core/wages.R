# Writes wages.json: np's average gradients, by local linear regression with bandwidths from AICc.
# From the repository's root: Rscript tests/core/wages.R
suppressMessages(library(np))
options(np.messages = FALSE)
wages <- read.csv("examples/data/wages.csv", stringsAsFactors = TRUE)
x <- wages[c("educ", "exper", "tenure", "sex", "married")]
entries <- sapply(c("lwage", "wage"), function(target) {
  widths <- npregbw(xdat = x, ydat = wages[[target]], regtype = "ll", bwmethod = "cv.aic")
  gradients <- gradients(npreg(widths, gradients = TRUE))
  at <- function(name, level) fitted(npreg(widths, exdat = replace(x, name, list(factor(level, levels(x[[name]]))))))
  # A factor's gradient is 0 in the rows of its first level, so its contrast is taken over all the rows instead.
  contrast <- function(name) mean(at(name, levels(x[[name]])[2]) - at(name, levels(x[[name]])[1]))
  effects <- c(colMeans(gradients[, 1:3]), contrast("sex"), contrast("married"))
  sprintf('  "%s": {%s}', target, paste(sprintf('"%s": %.6g', names(x), effects), collapse = ", "))
})
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "tests/core/wages.json")
