"""The fast path of repeat visits around Aspect Bernoulli."""

from .solver import VisitsSolver

__all__ = ["VisitsSolver"]
