"""A formula's terms: the columns of numbers that it makes of a table's metadata."""

from .design import Design, checked_formula, variables_of

__all__ = ["Design", "checked_formula", "variables_of"]
