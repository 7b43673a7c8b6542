"""A fit as one self-contained HTML page."""

from .page import report

__all__ = ["report"]
