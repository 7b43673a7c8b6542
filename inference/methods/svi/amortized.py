"""The guide in which a neural network maps a row's cells to the row's weights in a `NormalGuide`."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyro
import torch
from torch import Tensor
from torch.nn.functional import silu

from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of
from ppl_models.priors.exact import unwrapped
from ppl_models.priors.shares import MEMBER_CONCENTRATION

from ...runtime.memory import work_values
from ...solvers.cells import column_means
from ...solvers.contract import Arrays, as_tensors
from ...solvers.generic.coordinates import Coordinates
from ...solvers.generic.solver import Solver
from .guide import Batch, Guide
from .normal import NormalGuide
from .sites import CENTRE, LOG_SCALE, N_PARTS, STARTING_TIE, DirichletSite, Site, draw, sites_of

PREFIX = "encoder."
HIDDEN_WIDTHS = (128, 128)
WEIGHT_UNIT = 0.05
STARTING_LOG_SCALE = -1.0
LOG_SCALE_LIMIT = 5.0
ENCODING_DRAWS = 256
#: The facts that the network reads beside the cells.
KNOWN = ("covariates", "labels")


class AmortizedGuide(NormalGuide):
    """Shared parameters have a `NormalGuide`. They wait at the mode while the network learns to follow."""

    warm_up = 150

    def __init__(self, solver: Solver, start: Arrays, rng: np.random.Generator) -> None:
        Guide.__init__(self, solver, start)
        data, self.rank = solver.data, 0
        self.sites = sites_of(self.coordinates)
        self._own = [site for site in self.sites if site.parameter.per_row]
        self._shared = [site for site in self.sites if not site.parameter.per_row]
        self._begin(self._shared, start)
        tensor = self.sites[0].coordinates.tensor
        self._centre = tensor(column_means(data))
        self._known = [name for name in KNOWN if name in facts_of(data)]
        n_inputs = data.shape[1] + sum(each.shape[1] for each in self._inputs(facts_of(data)))
        widths = (n_inputs, *HIDDEN_WIDTHS, N_PARTS * sum(site.size for site in self._own))
        self._names = []
        for layer, (n_in, n_out) in enumerate(pairwise(widths)):
            spread = 0 if layer == len(HIDDEN_WIDTHS) else (2 / n_in) ** 0.5
            pyro.param(f"{PREFIX}weight_{layer}", tensor(rng.normal(0, spread, (n_in, n_out))))
            pyro.param(f"{PREFIX}bias_{layer}", tensor(np.zeros(n_out)))
            self._names += [f"weight_{layer}", f"bias_{layer}"]

    def _inputs(self, facts: Mapping[str, Any]) -> list[Any]:
        columns = {"covariates": slice(None), "labels": self.solver.bound.known.label_places}
        return [facts[name][:, columns[name]] for name in self._known]

    def _layers(self) -> dict[str, Tensor]:
        return {name: pyro.param(PREFIX + name) for name in self._names} | {"centre": self._centre}

    def _weights(self, batch: Batch | None) -> dict[Site, Tensor]:
        shared = {site: self._stored_weights(site, batch) for site in self._shared}
        if batch is None:
            data = self.solver.data
            with torch.no_grad():
                blocks = [
                    self._of_rows(data.codes(rows), self.coordinates.tensors(facts_of(data, rows)))
                    for rows in data.row_blocks(work_values())
                ]
            return shared | {site: torch.cat([block[site] for block in blocks]) for site in self._own}
        if batch.step < self.warm_up:
            shared = {site: weights.detach() for site, weights in shared.items()}
        codes = batch.codes.toarray() if self.solver.cells.skips_zeros else batch.codes
        return shared | self._of_rows(codes, batch.facts)

    def _of_rows(self, codes: np.ndarray, facts: Mapping[str, Tensor]) -> dict[Site, Tensor]:
        found = _split(self._own, _network(self._layers(), codes, self._inputs(facts)))
        if "labels" not in self._known:
            return found
        return {site: _unless_settled(site.given(facts), weights) for site, weights in found.items()}

    def step_units(self, name: str, values: Tensor) -> Tensor | float:
        return WEIGHT_UNIT if name.startswith(PREFIX) else super().step_units(name, values)

    def encoder(self) -> Arrays:
        if self._known:
            # A new row may have no cells at all, which the network has never met. Such rows are fitted.
            return {}
        return {name: value.detach().cpu().numpy().copy() for name, value in self._layers().items()}


def encode(bound: Bound, encoder: Arrays, codes: np.ndarray) -> Arrays:
    """The guide's mean of the rows' own parameters. All rows use the same noise, so they do not interact."""
    own = [site for site in sites_of(Coordinates(bound)) if site.parameter.per_row]
    means = {}
    for site, weights in _split(own, _network(as_tensors(encoder), codes)).items():
        half = np.random.default_rng(0).standard_normal((ENCODING_DRAWS // 2, 1, *site.event_shape))
        total = sum(site.value(draw(site, weights, noise, np.empty(0)).free) for noise in (*half, *-half))
        means[site.name] = np.asarray(total) / ENCODING_DRAWS
    return means


def _unless_settled(site: Site, weights: Tensor) -> Tensor:
    """Where a label leaves the cells nothing to say, weights that suit the prior replace the network's."""
    if not isinstance(site, DirichletSite):
        return weights
    counts, concentration = site.coordinates.tensor(site.prior_count()), unwrapped(site.prior).concentration
    settled = torch.zeros_like(weights)
    settled[:, CENTRE], settled[:, LOG_SCALE] = (concentration / counts).log(), -concentration.log() / 2
    return torch.where(counts[:, None] >= MEMBER_CONCENTRATION, settled, weights)


def _network(layers: Mapping[str, Tensor], codes: np.ndarray, known: Sequence[Tensor] = ()) -> Tensor:
    """Weights (n, N_PARTS, values in a row). A missing cell enters as its column's mean."""
    cells = torch.tensor(codes, device=layers["centre"].device)
    signal = (cells - layers["centre"]).masked_fill_(cells < 0, 0.0)
    signal = torch.cat([signal, *known], 1) if known else signal
    for layer in range(sum(name.startswith("weight_") for name in layers)):
        signal = torch.addmm(
            layers[f"bias_{layer}"], silu(signal) if layer else signal, layers[f"weight_{layer}"]
        )
    centre, spread, skew, tie = signal.chunk(N_PARTS, dim=1)
    log_scale = LOG_SCALE_LIMIT * torch.tanh((spread + STARTING_LOG_SCALE) / LOG_SCALE_LIMIT)
    return torch.stack([centre, log_scale, skew, tie + STARTING_TIE], 1)


def _split(sites: list[Site], weights: Tensor) -> dict[Site, Tensor]:
    parts = weights.split([site.size for site in sites], dim=2)
    return {
        site: part.reshape(len(part), N_PARTS, *site.event_shape)
        for site, part in zip(sites, parts, strict=True)
    }
