"""The fast path of Aspect Bernoulli."""

from .solver import AspectSolver

__all__ = ["AspectSolver"]
