"""The log density of free coordinates, and its gradient, in blocks of rows."""

from collections.abc import Collection, Iterator
from itertools import islice

import torch
from torch import Tensor

from ppl_models import BinaryMatrix, Model
from ppl_models.data.facts import facts_of
from ppl_models.model import cells_from_codes, rows_log_likelihood

from ...runtime.memory import work_values
from .coordinates import Coordinates, Tensors


class Density:
    def __init__(
        self, model: Model, data: BinaryMatrix, coordinates: Coordinates, use_prior: bool = True
    ) -> None:
        self.model, self.data, self.coordinates, self.use_prior = model, data, coordinates, use_prior
        # Autograd may keep a few arrays of a block's size for each component.
        self.blocks = data.row_blocks(work_values() // model.n_components)
        self._whole = self._read(self.blocks[0]) if len(self.blocks) == 1 else None

    def _read(self, rows: slice) -> tuple[Tensor, Tensors]:
        x = cells_from_codes(self.data.codes(rows)).to(self.coordinates.device)
        return x, self.coordinates.tensors(facts_of(self.data, rows))

    def terms(self, free: Tensors) -> Iterator[Tensor]:
        """Each block's terms (n,), and last the shared parameters' prior."""
        coordinates = self.coordinates
        shared = {name: free[name] for name in coordinates.shared_names}
        values = coordinates.constrained(shared)
        learned = {name: values[name] for name in coordinates.learned_names}
        priors = coordinates.priors_given(learned)
        for rows in self.blocks:
            own = {name: free[name][rows] for name in coordinates.row_names}
            x, facts = self._whole or self._read(rows)
            terms = rows_log_likelihood(self.model, values | coordinates.constrained(own) | facts, x)
            if self.use_prior and own:
                terms = terms + coordinates.log_prior(
                    own, coordinates.priors_given(learned | facts) if facts else priors
                )
            if (
                self.use_prior
                and (labels := self.model._log_labels(coordinates.held | learned | facts)) is not None
            ):
                terms = terms + labels
            yield terms
        yield coordinates.log_prior(shared if self.use_prior else {}, priors)

    @torch.no_grad()
    def by_row(self, free: Tensors) -> Tensor:
        """Each row's terms (observation,)."""
        return torch.cat(list(islice(self.terms(free), len(self.blocks))))

    @torch.enable_grad()
    def __call__(self, free: Tensors, moving: Collection[str]) -> tuple[Tensor, Tensor, Tensors]:
        """Each row's terms (observation,), the log density in all, and its gradient in ``moving``."""
        leaves = {name: value.detach().requires_grad_(name in moving) for name, value in free.items()}
        *by_block, prior = map(_differentiated, self.terms(leaves))
        row_terms = torch.cat(by_block)
        slopes = {name: leaves[name].grad for name in moving}
        gradient = {
            name: torch.zeros_like(free[name]) if slope is None else slope for name, slope in slopes.items()
        }
        return row_terms, row_terms.sum() + prior, gradient


def _differentiated(terms: Tensor) -> Tensor:
    if terms.requires_grad:
        # The blocks share the graph of the shared parameters. A block's own goes with its terms.
        terms.sum().backward(retain_graph=True)
    return terms.detach()
