"""The data of the two papers, or stand-ins for them, each as a `BinaryMatrix`."""

from .folder import local
from .fossils import paleo
from .images import digits, letters, squares
from .posts import newsgroups

__all__ = ["digits", "letters", "local", "newsgroups", "paleo", "squares"]
