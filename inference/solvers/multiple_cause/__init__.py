"""The fast solver of the Multiple Cause Mixture Model."""

from .solver import MultipleCauseSolver

__all__ = ["MultipleCauseSolver"]
