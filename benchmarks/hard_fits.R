# Fits each case that a folder lists, and writes a line for each figure: case, name, values.
folder <- commandArgs(TRUE)[1]
suppressMessages(library(commandArgs(TRUE)[2], character.only = TRUE))

figures <- function(m, d) {
  if (inherits(m, "gam")) {
    table <- summary(m)$s.table
    scores <- predict(m, se.fit = TRUE)
    return(list(edf = table[, "edf"], p = table[, "p-value"], score = scores$fit, se = scores$se.fit))
  }
  if (inherits(m, "glmmTMB")) {
    errors <- tryCatch(sqrt(diag(vcov(m)$cond)), error = function(e) NaN)
    return(list(criterion = 2 * m$fit$objective, coef = fixef(m)$cond, se = errors))
  }
  list(criterion = -2 * as.numeric(logLik(m)))
}

cases <- read.delim(file.path(folder, "cases.tsv"), quote = "")
lines <- character()
for (i in seq_len(nrow(cases))) {
  d <- read.csv(file.path(folder, paste0(cases$name[i], ".csv")), stringsAsFactors = TRUE)
  for (name in intersect(c("a", "b", "c"), names(d))) d[[name]] <- factor(d[[name]])
  warned <- 0
  note <- function(w) {
    if (grepl("converge|unidentifiable", conditionMessage(w))) warned <<- 1
    invokeRestart("muffleWarning")
  }
  found <- tryCatch(
    withCallingHandlers(suppressMessages(figures(eval(str2lang(cases$peer[i])), d)), warning = note),
    error = function(e) list(failed = 1)
  )
  found$warned <- warned
  values <- sapply(found, function(one) paste(sprintf("%.17g", one), collapse = " "))
  lines <- c(lines, paste(cases$name[i], names(found), gsub("NA", "NaN", values)))
}
writeLines(lines, file.path(folder, "figures.txt"))
