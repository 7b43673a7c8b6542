"""Fitting any model from its declaration alone, in plain torch. Fast solvers override parts of it."""
