# Hmsc's probit model with spatial latent factors: Rscript spatial.R cells.csv terms.csv places.csv chances.csv
# The first rows of the terms and places are those of the cells, and the rest are predicted.
suppressMessages(library(Hmsc))
files <- commandArgs(trailingOnly = TRUE)
cells <- as.matrix(read.csv(files[1]))
terms <- read.csv(files[2])
places <- as.matrix(read.csv(files[3]))
set.seed(0)
# Hmsc refuses repeated coordinates.
places <- scale(places, scale = FALSE) / sd(places[, 1]) + rnorm(length(places), sd = 1e-4)
rownames(places) <- sprintf("s%05d", seq_len(nrow(places)))
known <- seq_len(nrow(cells))
level <- HmscRandomLevel(sData = places[known, ], sMethod = if (length(known) > 300) "NNGP" else "Full")
level <- setPriors(level, nfMax = 5)
formula <- if (ncol(terms) > 1) ~ . - row else ~1
model <- Hmsc(
  cells, XData = terms[known, , drop = FALSE], XFormula = formula, distr = "probit",
  studyDesign = data.frame(site = factor(rownames(places)[known])), ranLevels = list(site = level)
)
model <- suppressMessages(sampleMcmc(
  model, samples = 100, thin = 4, transient = 200, verbose = 0, updater = list(GammaEta = FALSE)
))
level$s <- places
chances <- predict(
  model, XData = terms[-known, , drop = FALSE], studyDesign = data.frame(site = factor(rownames(places)[-known])),
  ranLevels = list(site = level), expected = TRUE, predictEtaMeanField = TRUE
)
write.csv(Reduce(`+`, chances) / length(chances), files[4], row.names = FALSE)
