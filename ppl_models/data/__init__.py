"""Tables of 0-1 data, and how they are read."""

from .matrix import BinaryMatrix

__all__ = ["BinaryMatrix"]
