# Writes the R files of this folder.
y <- matrix(c(TRUE, FALSE, NA, TRUE, FALSE, FALSE), 3, dimnames = list(c("p", "q", "r"), c("a", "b")))
sites <- data.frame(
  site = c("r", "q", "p"),
  habitat = factor(c("bog", NA, "forêt")),
  elev = c(30L, NA, 10L),
  day = as.Date(c("2021-05-04", NA, "2021-06-01")),
  start = as.POSIXct(c("2021-05-04 06:30", NA, "2021-06-01 07:00"), tz = "Europe/Zurich")
)
class(sites) <- c("tbl_df", "tbl", "data.frame")
more <- list(traits = data.frame(mass = c(2.5, 1), row.names = c("b", "a")), bare = unname(y * 1L))
save(y, sites, more, file = "survey.RData")
saveRDS(array(1, c(2, 2, 2)), "array.rds")
saveRDS(data.frame(a = c(1, 0), a = c(0, 0), check.names = FALSE), "repeated.rds")
