"""Questions asked of a fit: noise, queries, predictive checks and the choice of a model."""
