"""Adam that touches only a batch's rows."""

from collections.abc import Iterable
from typing import Any

import pyro
import torch
from pyro.optim import PyroOptim
from torch import Tensor

from .guide import Guide

MEAN_DECAY = 0.9
# Small concentrations make gradients heavy-tailed. A much shorter memory would mute the rare large ones
# and so bias the fit; a much longer one slows it.
SQUARE_DECAY = 0.99
FLOOR = 1e-12


class RowAdam(PyroOptim):
    """Each row has its own count of updates. A step whose gradient is not finite changes nothing.

    ``state`` holds all that changes in training: "value", "mean", "square" and "count" for each parameter.
    """

    def __init__(self, guide: Guide, in_batches: bool) -> None:
        super().__init__(torch.optim.Adam, {})
        self._guide, self._in_batches = guide, in_batches
        self._named = dict(pyro.get_param_store().named_parameters())
        self.state: dict[str, Tensor] = {}
        for name, value in self._named.items():
            count = value.new_zeros(value.shape[:1] + (1,) * (value.dim() - 1))
            parts = {"value": value.data, "mean": torch.zeros_like(value), "square": torch.zeros_like(value)}
            self.state |= {f"{part}/{name}": tensor for part, tensor in (parts | {"count": count}).items()}

    def __call__(self, params: Iterable[Tensor], *args: Any, **kwargs: Any) -> None:
        """Take the gradients from Pyro, which is about to clear them. `move` applies them."""
        self._slopes = {
            name: self._touched(value.grad) for name, value in self._named.items() if value.grad is not None
        }

    def _touched(self, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        """The rows that have a gradient, or None for all, and that gradient."""
        if self._in_batches and not gradient.is_sparse and gradient.shape[:1] == (self._guide.n_rows,):
            gradient = gradient.to_sparse(1)
        if not gradient.is_sparse:
            return None, gradient
        gradient = gradient.coalesce()
        return gradient.indices()[0], gradient.values()

    def has_finite_gradient(self) -> bool:
        return all(bool(torch.linalg.vector_norm(slope).isfinite()) for _, slope in self._slopes.values())

    def move(self, rate: float) -> None:
        for name, (rows, slope) in self._slopes.items():
            parts = [self.state[f"{part}/{name}"] for part in ("value", "mean", "square", "count")]
            touched = value, mean, square, count = [
                part if rows is None else part.index_select(0, rows) for part in parts
            ]
            count += 1
            mean.lerp_(slope, 1 - MEAN_DECAY)
            square.mul_(SQUARE_DECAY).addcmul_(slope, slope, value=1 - SQUARE_DECAY)
            length = rate * (1 - SQUARE_DECAY**count).sqrt() / (1 - MEAN_DECAY**count)
            step = (mean * length).mul_(self._guide.step_units(name, value))
            value.addcdiv_(step, square.sqrt().add_(FLOOR), value=-1)
            if rows is not None:
                for part, new in zip(parts, touched, strict=True):
                    part.index_copy_(0, rows, new)
