"""A formula's terms: what it makes of a table's metadata, and the priors of their coefficients."""

import re

import pandas as pd

from .design import Design, checked_formula, variables_of
from .linear import Shrunk, Slopes, Varying
from .local import Field, Levels, Local
from .term import Term, Use, pull_of

__all__ = [
    "Design",
    "Field",
    "Levels",
    "Local",
    "Shrunk",
    "Slopes",
    "Term",
    "Use",
    "Varying",
    "checked_formula",
    "local_terms",
    "pull_of",
    "variables_of",
]


def local_terms(basis: Design, use: Use, metadata: pd.DataFrame, prefix: str = "") -> tuple[Local, ...]:
    """A formula's fields and groups, named as they were written. ``metadata`` is that of the table."""

    def names(written: str, axis: str) -> tuple[str, str, str]:
        # A file takes a slash for a group, and Pyro's guides a dot for an attribute.
        name = prefix + re.sub(r"[./]", "_", written)
        return f"{name}_weights", name, f"{name}_{axis}"

    fields = (
        Field(basis, use, *names(each.name, "knot"), position, basis.points_of(position, metadata)[0])
        for position, each in enumerate(basis.fields)
    )
    groups = (Levels(basis, use, *names(each.name, "level"), at) for at, each in enumerate(basis.groups))
    return *fields, *groups
