from dataclasses import dataclass

from .method import Method


@dataclass(frozen=True)
class SVI(Method):
    pass
