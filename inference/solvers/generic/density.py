"""The log density of free coordinates, and its gradient, in blocks of rows."""

from collections.abc import Collection

import torch
from torch import Tensor

from ppl_models import BinaryMatrix, Model
from ppl_models.model import cells_from_codes

from ...runtime.memory import work_values
from .coordinates import Coordinates, Tensors


class Density:
    def __init__(self, model: Model, data: BinaryMatrix, device: str, use_prior: bool = True) -> None:
        self.model, self.data, self.use_prior = model, data, use_prior
        self.coordinates = Coordinates(model, data.shape[1], device)
        # Autograd may keep a few arrays of a block's size for each component.
        self.blocks = data.row_blocks(work_values() // model.n_components)
        self._whole = self._read(self.blocks[0]) if len(self.blocks) == 1 else None

    def _read(self, rows: slice) -> Tensor:
        return cells_from_codes(self.data.codes(rows)).to(self.coordinates.device)

    @torch.enable_grad()
    def __call__(self, free: Tensors, moving: Collection[str]) -> tuple[Tensor, Tensor, Tensors]:
        """Each row's terms (observation,), the log density in all, and its gradient in ``moving``."""
        coordinates = self.coordinates
        leaves = {name: value.detach().requires_grad_(name in moving) for name, value in free.items()}
        shared = {name: leaves[name] for name in coordinates.shared_names}
        by_row = []
        for rows in self.blocks:
            own = {name: leaves[name][rows] for name in coordinates.row_names}
            x = self._read(rows) if self._whole is None else self._whole
            terms = self.model.row_log_likelihood(coordinates.constrained(shared | own), x)
            by_row.append(_differentiated(terms + coordinates.log_prior(own) if self.use_prior else terms))
        row_terms = torch.cat(by_row)
        prior = _differentiated(coordinates.log_prior(shared)) if self.use_prior else 0
        slopes = {name: leaves[name].grad for name in moving}
        gradient = {
            name: torch.zeros_like(free[name]) if slope is None else slope for name, slope in slopes.items()
        }
        return row_terms, row_terms.sum() + prior, gradient


def _differentiated(terms: Tensor) -> Tensor:
    if terms.requires_grad:
        terms.sum().backward()
    return terms.detach()
