from dataclasses import dataclass

from .method import Method


@dataclass(frozen=True)
class NUTS(Method):
    pass
