"""The log density of free coordinates in blocks of rows, and as the potential of a Hamiltonian sampler."""

from collections.abc import Collection, Iterator
from itertools import islice

import torch
from torch import Tensor

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of
from ppl_models.priors.exact import BETAS, DIRICHLETS, unwrapped
from ppl_models.statement import cells_from_codes

from ...runtime.memory import work_values
from ..contract import Arrays
from .coordinates import Coordinates, Tensors

# A stretched point is nearly the free coordinate within this distance of 0, and its logarithm beyond.
CORE = 2.0


class Density:
    def __init__(self, data: BinaryMatrix, coordinates: Coordinates, use_prior: bool = True) -> None:
        self.bound, self.data, self.coordinates, self.use_prior = (
            coordinates.bound,
            data,
            coordinates,
            use_prior,
        )
        # Autograd may keep a few arrays of a block's size for each component.
        self.blocks = data.row_blocks(work_values() // self.bound.n_components)
        self._whole = self._read(self.blocks[0]) if len(self.blocks) == 1 else None

    def _read(self, rows: slice) -> tuple[Tensor, Tensors]:
        x = cells_from_codes(self.data.codes(rows)).to(self.coordinates.device)
        return x, self.coordinates.tensors(facts_of(self.data, rows))

    def terms(self, free: Tensors) -> Iterator[Tensor]:
        """Each block's terms (n,), and last the shared parameters' prior."""
        coordinates = self.coordinates
        shared = {name: free[name] for name in coordinates.shared_names}
        values = coordinates.held | coordinates.constrained(shared)
        learned = {name: values[name] for name in coordinates.learned_names}
        priors = coordinates.priors_given(learned)
        for rows in self.blocks:
            own = {name: free[name][rows] for name in coordinates.row_names}
            x, facts = self._whole or self._read(rows)
            terms = self.bound.row_log_likelihood(values | coordinates.constrained(own) | facts, x)
            if self.use_prior and own:
                of_rows = coordinates.priors_given(learned | facts, own) if facts else priors
                terms = terms + coordinates.log_prior(own, of_rows)
                if (
                    facts
                    and (labels := self.bound.log_factor(coordinates.held | learned | facts)) is not None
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

    def of_rows(self, free: Tensors, moving: Collection[str]) -> tuple[Tensor, Tensors]:
        by_row, _, gradient = self(free, moving)
        return by_row, gradient

    def of_all(self, free: Tensors, moving: Collection[str]) -> tuple[Tensor, Tensors]:
        _, in_all, gradient = self(free, moving)
        return in_all.reshape(1), gradient


def _differentiated(terms: Tensor) -> Tensor:
    if terms.requires_grad:
        # The blocks share the graph of the shared parameters. A block's own goes with its terms.
        terms.sum().backward(retain_graph=True)
    return terms.detach()


class Potential:
    """A concentration c spreads a logit over 1 / c. Taking its logarithm turns that funnel into a shift.

    A term's scales make a funnel too, so its points are the white values behind its coefficients.
    """

    def __init__(self, density: Density) -> None:
        self._density, self._coordinates = density, density.coordinates
        priors = density.coordinates.priors
        self._stretched = [name for name in priors if type(unwrapped(priors[name])) in (*BETAS, *DIRICHLETS)]
        centres = {name: density.coordinates.centre(name, density.data.shape[0]) for name in priors}
        # One share is always 1, so it has no coordinate for a sampler to move.
        self._empty = {name: centre for name, centre in centres.items() if not centre.numel()}
        self._centres = {name: centre for name, centre in centres.items() if centre.numel()}

    def __call__(self, points: Tensors) -> Tensor:
        stretches = [(points[name] / CORE).cosh().log() for name in self._stretched if name in points]
        free, jacobians = self._free(points)
        terms = [*self._density.terms(free | self._empty), *stretches, *jacobians]
        return -torch.stack([each.sum() for each in terms]).sum()

    def near(self, params: Arrays, spread: float) -> Tensors:
        """A random point around these parameters. Learned priors that they lack start around 1."""
        free = self._centres | self._coordinates.free(params)
        points = {name: free[name] + spread * torch.randn_like(free[name]) for name in self._centres}
        return points | {
            name: CORE * (points[name] / CORE).asinh() for name in self._stretched if name in points
        }

    def arrays(self, draws: Tensors) -> Arrays:
        """The declared arrays (draw, ...) of points (draw, ...)."""
        n_draws = len(draws["profiles"])
        empty = {name: each.expand(n_draws, *each.shape) for name, each in self._empty.items()}
        return self._coordinates.arrays(self._free(draws)[0] | empty)

    def _free(self, points: Tensors) -> tuple[Tensors, list[Tensor]]:
        """With the terms' log Jacobians."""
        free, jacobians = dict(points), []
        free |= {name: CORE * (points[name] / CORE).sinh() for name in self._stretched if name in points}
        for term in self._coordinates.bound.terms:
            if scales := self._coordinates.constrained({name: points[name] for name in term.latent()}):
                free[term.coefficient], jacobian = term.coloured(points[term.coefficient], scales)
                jacobians.append(jacobian)
        return free, jacobians
