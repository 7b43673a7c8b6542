"""From a file to a matrix: a source yields cells of text, and a layout arranges them."""

from .table import read_table

__all__ = ["read_table"]
