"""Stochastic variational inference: the settings, the guides, the training loop and its checkpoints."""

from .settings import SVI

__all__ = ["SVI"]
