"""The draws of a fit and what follows from them. Nothing here knows of `Fit`."""
