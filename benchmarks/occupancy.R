# unmarked's occupancy model for each species: Rscript occupancy.R visits.csv estimates.csv
suppressMessages(library(unmarked))
files <- commandArgs(trailingOnly = TRUE)
visits <- read.csv(files[1], check.names = FALSE)
site <- as.integer(factor(visits$site))
slot <- ave(site, site, FUN = seq_along)
estimates <- sapply(visits[names(visits) != "site"], function(records) {
  y <- matrix(NA, max(site), max(slot))
  y[cbind(site, slot)] <- records
  plogis(coef(suppressWarnings(occu(~1 ~ 1, unmarkedFrameOccu(y), se = FALSE))))
})
write.csv(data.frame(occupancy = estimates[1, ], detection = estimates[2, ]), files[2], row.names = FALSE)
