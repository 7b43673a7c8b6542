# Hmsc's probit model with latent factors for the sites: Rscript communities.R cells.csv terms.csv new_terms.csv chances.csv
suppressMessages(library(Hmsc))
files <- commandArgs(trailingOnly = TRUE)
cells <- as.matrix(read.csv(files[1]))
terms <- read.csv(files[2])
sites <- data.frame(site = factor(seq_len(nrow(cells))))
set.seed(0)
model <- Hmsc(
  cells, XData = terms, XFormula = ~., distr = "probit",
  studyDesign = sites, ranLevels = list(site = HmscRandomLevel(units = levels(sites$site)))
)
model <- suppressMessages(sampleMcmc(model, samples = 250, transient = 250, verbose = 0))
design <- model.matrix(~., read.csv(files[3]))
draws <- model$postList[[1]]
# A new site's factors are standard normal, so under the probit link they integrate out exactly.
chances <- lapply(draws, function(draw) {
  pnorm(sweep(design %*% draw$Beta, 2, sqrt(1 + colSums(draw$Lambda[[1]]^2)), "/"))
})
write.csv(Reduce(`+`, chances) / length(draws), files[4], row.names = FALSE)
