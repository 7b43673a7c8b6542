"""The updater of any prior over profiles or shares. It reads nothing of it but its density."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from scipy.special import log_softmax
from torch import Tensor

from ppl_models.priors.exact import log_density_of_log_shares, log_density_of_logits, unwrapped

from ...runtime.backend import Backend
from ..blocks import on_host
from ..contract import Arrays, Random, as_tensors, prefixed
from ..generic.chains import HamiltonianMove
from ..generic.coordinates import Coordinates, Tensors
from .conjugate import Conjugate, Place, Pseudocounts, Pull, draw_log_shares

#: Moves are proposed as if the prior had this concentration, whose tails are heavier than most.
STAND_IN = 0.5
#: Random walks, as shares of the width that the counts alone would leave. They serve a sharp prior.
WALKS = (1.5, 0.3)
#: The parts of a scaled gradient step that an M-step tries.
STEP_PARTS = np.array([0, 1, 0.5, 0.15, 0.03])
LONGEST_STEP = 3.0
EDGE = 1e-15


class _Density(NamedTuple):
    """The prior's log density in softmax coordinates, for each group of values that it keeps independent."""

    place: Place
    law: TorchDistribution

    @property
    def _is_beta(self) -> bool:
        return "attribute" in self.place.parameter.dims

    def of_tensor(self, logs: Tensor) -> Tensor:
        """From log shares (category, ...), in their shape but for axes of length 1 within a group."""
        law = self.law
        if not self._is_beta:
            logs = logs.movedim(0, -1)
            if self.place.is_conjugate:
                return log_density_of_log_shares(law, logs)
            return law.log_prob(logs.exp().clamp(min=torch.finfo(logs.dtype).tiny)) + logs.sum(-1)
        if self.place.is_conjugate:
            return log_density_of_logits(law, logs[0] - logs[1])
        low, high = self.ends
        values = logs[0].exp()
        inside = values.clamp(low + EDGE * (low > 0) + 1e-300, high - EDGE)
        outside = ((values < low) | (values > high)) * -1e30
        return law.log_prob(inside)[(..., *[None] * law.event_dim)] + self.summed(logs.sum(0) + outside)

    def __call__(self, logs: np.ndarray) -> np.ndarray:
        return self.of_tensor(torch.from_numpy(logs)).numpy()

    @property
    def ends(self) -> tuple[Tensor, Tensor]:
        support: Any = getattr(self.law.support, "base_constraint", self.law.support)
        low, high = (getattr(support, f"{side}_bound", np.nan) for side in ("lower", "upper"))
        return torch.as_tensor(low, dtype=torch.float64), torch.as_tensor(high, dtype=torch.float64)

    def summed(self, terms: Any) -> Any:
        """Over the values of each group."""
        axes = tuple(range(-self.law.event_dim, 0)) if self._is_beta else ()
        return terms.sum(axes, keepdims=True) if axes else terms

    def inside(self, logs: np.ndarray) -> np.ndarray:
        """The nearest log shares that the prior allows."""
        logs = log_softmax(logs, 0)
        if not self._is_beta:
            return logs
        low, high = (end.numpy() for end in self.ends)
        if not ((low >= 0) & (high <= 1)).all():
            raise ValueError(f"The prior of {self.place.name!r} must lie between 0 and 1, but is {self.law}.")
        values = np.exp(logs[0]).clip(low + 1e-7, high - 1e-7)
        return np.log([values, 1 - values])


class _Slope(NamedTuple):
    """The `Pull` of any prior: its M-step takes the best part of a gradient step, in each group."""

    density: _Density
    given: Arrays

    def at(self, units: slice, backend: Backend) -> "_Slope":
        place = self.density.place
        if not place.facts:
            return self
        some = Place(place.bound, place.name, place.data.take(units))
        return _Slope(_Density(some, some.law(self.given)), self.given)

    def log_density(self, shares: Any) -> float:
        return float(self.density(_logs_of(shares)).sum())

    def added_to(self, counts: Any, shares: Any) -> Any:
        density, logs, expected = self.density, _logs_of(shares), on_host(counts).astype(float)
        point = torch.tensor(logs, requires_grad=True)
        with torch.enable_grad():
            (slope,) = torch.autograd.grad(density.of_tensor(point.log_softmax(0)).sum(), point)
        due = expected.sum(0) * np.exp(logs)
        step = ((slope.numpy() + expected - due) / (due + STAND_IN)).clip(-LONGEST_STEP, LONGEST_STEP)
        trials = np.stack([density.inside(logs + part * step) for part in STEP_PARTS], 1)
        heights = density(trials) + density.summed((expected[:, None] * trials).sum(0))
        best = np.exp(np.take_along_axis(trials, heights.argmax(0)[None, None], 1)[:, 0])
        return counts.new_tensor(best) if isinstance(counts, Tensor) else best.astype(counts.dtype)


class ByDensity(Conjugate):
    """In a chain, which gives it ``rng``, it keeps the values too: they cannot be integrated out."""

    is_exact = False

    def __init__(
        self, place: Place, given: Arrays, rng: np.random.Generator | None = None, learns: bool = False
    ) -> None:
        self._rng, self._move = rng or np.random.default_rng(0), None
        if learns:
            self._coordinates = Coordinates(place.bound, learns=True)
            usual = place.declared(place.free_values(given))
            self._free = self._coordinates.free(usual)
            self._move = HamiltonianMove(self._height, self._free, list(self._free), 1, self._rng)
            given = given | usual
        super().__init__(place, given)
        is_beta, shape = (
            "attribute" in place.parameter.dims,
            place.bound.site_prior(place.name, {}).event_shape,
        )
        if not place.is_conjugate:
            self._concentration = np.full((2, *shape) if is_beta else (*shape, 1), STAND_IN)
        if rng:
            start = place.parameter.without_pinned(torch.tensor(given[place.name])).numpy().astype(float)
            shares = np.stack([start, 1 - start]) if is_beta else np.atleast_2d(start).T
            self._logs = self._density.inside(np.log(shares.clip(min=EDGE)))

    def _read(self, law: Any) -> None:
        self._density = _Density(self.place, law)
        if self.place.is_conjugate:
            super()._read(law)

    def allowed(self, shares: np.ndarray) -> np.ndarray:
        return np.exp(self._density.inside(np.log(shares.clip(min=EDGE)))).astype(shares.dtype)

    def pull(self, use_prior: bool) -> Pull:
        return _Slope(self._density, self._given) if use_prior else Pseudocounts(0 * self._concentration)

    def log_normaliser(self) -> float:
        return 0.0

    def update(self, evidence: np.ndarray, tuning: bool = False) -> None:
        counts = evidence[tuple(map(slice, self._logs.shape))].astype(float)
        for width in WALKS:
            jump = width * self._rng.standard_normal(counts.shape) / np.sqrt(1 + counts)
            self._consider(log_softmax(self._logs + jump, 0), counts)
        if self._move:
            self._free = self._move(self._free, tuning)
            self.hold(self._coordinates.arrays(self._free))

    def accepted(self, logs: np.ndarray) -> np.ndarray:
        trial = log_softmax(logs.astype(float), 0)
        if self.place.is_conjugate:
            self._logs = trial
        else:
            self._consider(trial, -self._concentration)
        return self._logs

    def draw(self, counts: np.ndarray, rng: Random) -> np.ndarray:
        return np.exp(self.accepted(draw_log_shares(counts + self._concentration, rng)))

    def learned(self) -> Arrays:
        return self._coordinates.arrays(self._free) if self._move else {}

    def state(self) -> Arrays:
        if not self._move:
            return {"log_shares": self._logs}
        free = {name: value.numpy() for name, value in self._free.items()}
        return {"log_shares": self._logs} | prefixed("free", free) | prefixed("move", self._move.state())

    def resume(self) -> None:
        if self._move:
            self.hold(self.learned())

    def _consider(self, trial: np.ndarray, powers: np.ndarray) -> None:
        """A Metropolis step for each group, whose density is the prior's times the shares to these powers."""
        now, then = self._density(np.stack([self._logs, trial], 1))
        gain = then - now + self._density.summed((powers * (trial - self._logs)).sum(0))
        self._logs = np.where(-self._rng.standard_exponential(gain.shape) < gain, trial, self._logs)

    @torch.enable_grad()
    def _height(self, free: Tensors, names: Collection[str]) -> tuple[Tensor, Tensors]:
        leaves, coordinates = (
            {name: free[name].detach().requires_grad_() for name in names},
            self._coordinates,
        )
        given = coordinates.constrained(leaves) | as_tensors(self.place.facts)
        try:
            priors = coordinates.bound.site_priors(given, [*names, self.place.name])
        except ValueError:
            # A long step took a value out of the range that its distribution allows.
            return torch.tensor([-torch.inf]), {name: torch.zeros_like(free[name]) for name in names}
        density = _Density(self.place, unwrapped(priors[self.place.name]))
        height = density.of_tensor(torch.from_numpy(self._logs)).sum() + coordinates.log_prior(leaves, priors)
        slopes = torch.autograd.grad(height, list(leaves.values()))
        return height.detach().reshape(1), dict(zip(names, slopes, strict=True))


def _logs_of(shares: Any) -> np.ndarray:
    return log_softmax(np.log(on_host(shares), dtype=float), 0)
