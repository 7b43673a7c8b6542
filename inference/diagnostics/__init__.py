"""Whether a fit can be trusted: convergence, agreement, and the verdict in words."""

from .verdict import Diagnostics, diagnose

__all__ = ["Diagnostics", "diagnose"]
