"""A formula's terms: the columns of numbers that it makes of a table's metadata, and their priors."""

from .design import Design, checked_formula, variables_of
from .term import Shrunk, Slopes, Term, pull_of

__all__ = ["Design", "Shrunk", "Slopes", "Term", "checked_formula", "pull_of", "variables_of"]
