"""Tables of 0-1 data, and how they are read."""

from .matrix import BinaryMatrix
from .readers import read_table

__all__ = ["BinaryMatrix", "read_table"]
