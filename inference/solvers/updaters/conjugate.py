"""A Beta or Dirichlet prior as arrays, which is what the compiled solvers take.

Values are shares along a first axis of categories. Under a Beta that is (ones or zeros, component, unit),
where a unit is an attribute or a row. Under a Dirichlet it is (component, row), or (component, 1).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from pyro.distributions import TorchDistribution
from scipy.special import gammaln

from ppl_models import BinaryMatrix, Parameter, Prior
from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of
from ppl_models.priors import NestedDirichlet
from ppl_models.priors.exact import BETAS, DIRICHLETS, unwrapped

from ...runtime.backend import Backend
from ..blocks import library_of, on_device
from ..contract import Arrays, Random, as_tensors, prefixed
from ..kernels.lanes import padded
from ..regression.effects import Effects
from ..regression.families import Family

# Updating the concentrations can cost more than a sweep, and they move little faster than the counts do.
SWEEPS_PER_PRIOR_UPDATE = 4
#: Stands for the logarithm of a chance of 0.
NEVER = -1e6
#: A chance that is sampled stays this far from 0 and 1, which float32 can still tell from them.
EDGE = 1e-7


def is_conjugate(law: TorchDistribution) -> bool:
    return type(law) in (*BETAS, *DIRICHLETS) and (np.asarray(getattr(law, "high", 1)) == 1).all().item()


def beta_worth(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The sum of the concentrations of the Beta with these moments."""
    return mean * (1 - mean) / variance - 1


@dataclass(frozen=True, eq=False)
class Place:
    """A parameter of a model, on the rows of a table."""

    bound: Bound
    name: str
    data: BinaryMatrix

    @property
    def parameter(self) -> Parameter:
        return self.bound.parameters[self.name]

    @property
    def prior(self) -> Prior:
        return self.parameter.part

    @cached_property
    def latent(self) -> dict[str, Parameter]:
        return self.bound.latent_of(self.name)

    @property
    def facts(self) -> Arrays:
        return facts_of(self.data) if self.parameter.per_row else {}

    @cached_property
    def is_conjugate(self) -> bool:
        """Whether the prior is a Beta or a Dirichlet once its latent values are given."""
        return is_conjugate(
            unwrapped(self.bound.site_prior(self.name, as_tensors(self.declared(self.free_values({})))))
        )

    def effects(self, start: Arrays, n_blocks: int, tied: bool) -> Effects:
        """Of the terms that move the prior."""
        terms = [term for term in self.bound.terms if term.moves == self.name]
        return Effects(terms, self.facts, n_blocks, start, tied)

    def given(self, arrays: Arrays) -> dict[str, Any]:
        """What the prior reads, as tensors: its latent values among the arrays, and the rows' facts."""
        return as_tensors({name: arrays[name] for name in self.latent if name in arrays} | self.facts)

    def law(self, arrays: Arrays) -> TorchDistribution:
        return unwrapped(self.bound.site_prior(self.name, self.given(arrays)))

    def free_values(self, arrays: Arrays) -> Arrays:
        """Copies of the latent values, usual ones where the arrays have none, without pinned components."""
        own = as_tensors({name: arrays[name] for name in self.latent if name in arrays})
        values = self.bound.medians(self.latent) | dict(self.bound.completed(self.name, own))
        return {name: np.array(each.numpy(), float) for name, each in values.items()}

    def declared(self, free: Arrays) -> Arrays:
        """The reverse of `free_values`. Pinned components get their constants."""
        return {
            name: each.with_pinned(torch.tensor(free[name])).numpy() if each.pinned else np.array(free[name])
            for name, each in self.latent.items()
        }


class Pull(Protocol):
    """A prior as EM uses it, on shares that are NumPy arrays or tensors."""

    def at(self, units: slice, backend: Backend) -> "Pull":
        """For some of the units along the last axis."""

    def log_density(self, shares: Any) -> float:
        """In softmax coordinates, but for `Conjugate.log_normaliser`."""

    def added_to(self, counts: Any, shares: Any) -> Any:
        """What better shares than these are proportional to, given expected counts."""


class Pseudocounts(NamedTuple):
    """The `Pull` of a conjugate prior. Maximum likelihood has zeros."""

    gamma: Any
    signal: float | None = None
    n_real: int = 0

    def at(self, units: slice, backend: Backend) -> "Pseudocounts":
        own = self.gamma[..., units] if self.gamma.shape[-1] > 1 else self.gamma
        return self._replace(gamma=on_device(own.astype(np.float32), backend))

    def log_density(self, shares: Any) -> float:
        library, real = library_of(shares), slice(self.n_real)
        if self.n_real and self.gamma.shape[1] > 1:
            # A label's concentration would magnify the rounding of a share near 1.
            shares = library.asarray(shares, dtype=library.float64)
            shares = shares / shares.sum(0)
        density = (self.gamma * library.log(shares)).sum(dtype=library.float64)
        if self.signal is not None:
            excess = self.signal - self.gamma[real].sum(0, dtype=library.float64)
            density += (excess * library.log(shares[real].sum(0))).sum()
        return float(density)

    def added_to(self, counts: Any, shares: Any) -> Any:
        posterior = counts + self.gamma
        if self.signal is not None:
            inner = posterior[: self.n_real]
            inner *= (counts[: self.n_real].sum(0) + self.signal) / inner.sum(0)
        return posterior


class Conjugate:
    """The prior under latent values that are held, as the model states it. Subclasses sample them."""

    #: False where `concentration` only stands in for the prior, so that every move must be `accepted`.
    is_exact = True
    #: The concentration of the real components' total share. None leaves it to the sum of theirs.
    signal: float | None = None
    #: Whether `move_with_shares` moves anything.
    leads_shares = False
    #: The lower end of a Beta's range.
    low = 0.0
    #: Where the log-odds are a mixture of normals: (centre or width or share, hump).
    humps = np.zeros((3, 0))

    def __init__(self, place: Place, given: Arrays) -> None:
        self.place, self.n_real = place, place.bound.known.n_real
        self.hold(given)

    def hold(self, given: Arrays) -> None:
        self._given = {name: given[name] for name in self.place.latent if name in given}
        self._read(self.place.law(self._given))

    def _read(self, law: Any) -> None:
        if isinstance(law, DIRICHLETS):
            self._concentration = np.atleast_2d(law.concentration.numpy()).T.astype(float)
            if isinstance(law, NestedDirichlet):
                self.signal = float(law.total_concentration.reshape(-1)[0])
            return
        sides = np.stack([np.atleast_2d(each.numpy()) for each in (law.concentration1, law.concentration0)])
        if self.place.parameter.per_row:
            sides = np.broadcast_to(sides.swapaxes(1, 2), (2, sides.shape[2], self.place.data.shape[0]))
        self._concentration, self.low = sides.astype(float), float(np.min(np.asarray(getattr(law, "low", 0))))

    def concentration(self) -> np.ndarray:
        """In the shape of the values; for rows that are all alike, with a last axis of length 1."""
        return self._concentration

    def laws(self) -> np.ndarray:
        """A Beta's concentrations, and the log chances of 0, of 1 and of that Beta: (5, component, unit)."""
        concentration = self.concentration()
        return np.concatenate(
            [concentration, np.multiply.outer([NEVER, NEVER, 0], np.ones(concentration.shape[1:]))]
        )

    def summed(self) -> np.ndarray:
        """A prior of profiles as float32 (n, component, padded column), with any choice of Beta summed out.

        The first axis holds the concentrations of one Beta; or those of two, and then the logarithm of the
        second one's constant factor over the first one's.
        """
        return padded(np.broadcast_to(self.concentration(), self._free_shape), 1)

    def mixture(self) -> np.ndarray:
        """Of profiles (5, component, column): two Betas' concentrations, and the second one's log-odds."""
        sides = np.broadcast_to(self.concentration(), self._free_shape)
        return np.concatenate([sides, sides, 0 * sides[:1]])

    def log_heights(self, logs: np.ndarray) -> np.ndarray:
        """The log density of each value's log-odds under `summed`, from log shares, up to a constant."""
        return (self.concentration() * logs).sum(0)

    @property
    def _free_shape(self) -> tuple[int, ...]:
        return 2, self.place.bound.known.n_free, self.place.bound.n_attributes

    def allowed(self, shares: np.ndarray) -> np.ndarray:
        """The nearest shares at which the prior has a density."""
        return shares

    def pull(self, use_prior: bool) -> Pull:
        gamma = self.concentration()
        if gamma.ndim > 2 or not self.place.parameter.per_row:
            return Pseudocounts(gamma * use_prior)
        if use_prior:
            return Pseudocounts(gamma, self.signal, self.n_real)
        if (labels := self.place.facts.get("labels")) is None:
            return Pseudocounts(0 * gamma[:, :1])
        # Labels are data, so they hold under maximum likelihood too.
        is_real = np.arange(len(gamma))[:, None] < self.n_real
        return Pseudocounts(gamma * labels.any(1) * is_real, self.signal and 0.0, self.n_real)

    def log_normaliser(self) -> float:
        """What `Pull.log_density` leaves out, with the log probability of any labels."""
        gamma = self.concentration()
        levels = [gamma]
        if self.signal is not None:
            levels = [
                gamma[: self.n_real],
                np.vstack([np.full(gamma.shape[1], self.signal), gamma[self.n_real :]]),
            ]
        total = sum(float(gammaln(each.sum(0)).sum() - gammaln(each).sum()) for each in levels)
        if not self.place.parameter.per_row:
            return total
        labels = self.place.bound.log_factor(self.place.given(self._given))
        return total * self.place.data.shape[0] / gamma.shape[-1] + (
            0 if labels is None else float(labels.sum())
        )

    def update(self, evidence: np.ndarray, tuning: bool = False) -> None:
        """Move the latent values, given counts in the shape of the values, or else their log-odds."""

    def move_with(self, logits: np.ndarray, score: Callable[[np.ndarray], float], tuning: bool) -> None:
        """After `update`, move them together with the log-odds, whose log-likelihood ``score`` gives."""

    def move_with_shares(self, family: Family, tuning: bool) -> None:
        """Move them under a family in which the shares follow their concentrations."""

    def accepted(self, logs: np.ndarray) -> np.ndarray:
        """The next values, from the logarithms of shares that were moved under `concentration`."""
        return logs

    def draw(self, counts: np.ndarray, rng: Random) -> np.ndarray:
        """Shares, given counts of that shape."""
        posterior = counts + self.concentration()
        if self.signal is None:
            return draw_shares(posterior, rng)
        total = counts[: self.n_real].sum(0, dtype=np.float64) + self.signal
        outer = draw_shares(np.vstack([total, posterior[self.n_real :]]), rng)
        return np.vstack([outer[0] * draw_shares(posterior[: self.n_real], rng), outer[1:]])

    def learned(self) -> Arrays:
        """New arrays of the latent values that are sampled, with their declared axes."""
        return {}

    def state(self) -> Arrays:
        """As for `Chain.state`."""
        return {}

    def resume(self) -> None:
        """Go on from what was written into `state`."""


def draw_log_shares(concentration: np.ndarray, rng: Random) -> np.ndarray:
    """Dirichlet draws along the first axis, as logarithms up to a constant, which cannot underflow."""
    logs = np.log(rng.standard_gamma(concentration + 1))
    return logs - rng.standard_exponential(concentration.shape) / concentration


def draw_shares(concentration: np.ndarray, rng: Random) -> np.ndarray:
    logs = draw_log_shares(concentration, rng)
    weights = np.exp(logs - logs.max(0))
    return weights / weights.sum(0)


class Priors(NamedTuple):
    """The updaters of a chain: of the free profiles, and of the shares of the components."""

    columns: Conjugate
    rows: Conjugate

    def update(self, by_row: np.ndarray, by_column: np.ndarray, tuning: bool) -> None:
        self.rows.update(by_row, tuning)
        self.columns.update(by_column, tuning)

    def learned(self) -> Arrays:
        return self.columns.learned() | self.rows.learned()

    def state(self) -> Arrays:
        return prefixed("profiles_prior", self.columns.state()) | prefixed("shares_prior", self.rows.state())

    def resume(self) -> None:
        self.columns.resume()
        self.rows.resume()
