"""Stochastic variational inference: the settings, the guides, the training loop and its checkpoints."""

from .method import SVI

__all__ = ["SVI"]
