"""The fast path of the Bernoulli mixture: EM and a Gibbs sampler, on matrix products."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from ..runtime.backend import Backend
from .accelerated_em import IDLE_SLOPE, Shares, accelerate, log_dirichlet, log_normaliser
from .blocks import Blocks, Sums, blocks_of, library_of, on_device, on_host
from .clustering import RowSample
from .concentrations import draw_shares
from .contract import Arrays, Ascent, Chain, Mode, PriorLearning
from .generic import Solver
from .lanes import padded
from .sampled_priors import SWEEPS_PER_PRIOR_UPDATE, ConjugatePriors, SampledPriors, sampled_priors

SMALLEST_CHANCE = 1e-300


class MixtureSolver(Solver):
    usual_tolerance = 1e-7

    @cached_property
    def _blocks(self) -> Blocks:
        return blocks_of(self.data, self.backend, partial(on_device, backend=self.backend))

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        size = self.model.n_components
        sample = RowSample(self.data, size, rng)
        assignments = sample.clusters(size, rng, by_angle=attempt % 2 == 1)
        sizes = assignments.sum(1, dtype=np.float64) + 1
        return {"profiles": sample.profiles(assignments, rng), "weights": sizes / sizes.sum()}

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        priors = ConjugatePriors(self.model, self.data, start)
        constant = log_normaliser(priors.of_columns()) + log_normaliser(priors.gamma)
        betas, gamma = priors.of_columns() * ascent.use_prior, priors.gamma * ascent.use_prior
        no_states = [None] * len(self._blocks.rows)

        def step(state: tuple[Shares, Shares], momentum: float) -> tuple[float, Any]:
            on_off, weights = (shares.ahead(momentum) for shares in state)
            _, (objective, cells, rows) = self._blocks.sweep(_count, no_states, on_off, weights, self.backend)
            if ascent.use_prior:
                objective += constant + log_dirichlet(on_off, betas) + log_dirichlet(weights, gamma)
            return objective, (
                state[0].moved_to(cells + IDLE_SLOPE * on_off + betas),
                state[1].moved_to(rows + gamma),
            )

        state = Shares.at(_on_off(start)), Shares.at(start["weights"])
        (columns, classes), momentum, trace, converged = accelerate(step, state, ascent, self.data.n_observed)
        return Mode(
            {"profiles": columns.ahead(momentum)[0], "weights": classes.ahead(momentum)}, trace, converged
        )

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        blocks = blocks_of(self.data, Backend(threads=self.backend.threads), np.asarray)
        return _MixtureChain(blocks, start, sampled_priors(self, start, priors, rng), rng)

    def total_log_likelihood(self, params: Arrays) -> float:
        no_states = [None] * len(self._blocks.rows)
        return self._blocks.sweep(_count, no_states, _on_off(params), params["weights"], self.backend)[1][0]

    def probability(self, draws: Arrays) -> np.ndarray:
        return (draws["memberships"] @ draws["profiles"]).clip(0, 1)


class _MixtureChain:
    """Draws the rows' classes, then the concentrations given those, then the profiles and weights."""

    def __init__(
        self, blocks: Blocks, start: Arrays, priors: SampledPriors, rng: np.random.Generator
    ) -> None:
        self._blocks, self._priors, self._rng = blocks, priors, rng
        self._on_off, self._weights = _on_off(start), start["weights"]

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for sweep in range(n_sweeps):
            uniforms = [self._rng.random(rows.stop - rows.start) for rows in self._blocks.rows]
            _, (_, cells, rows) = self._blocks.sweep(_count, uniforms, self._on_off, self._weights, Backend())
            if sweep % SWEEPS_PER_PRIOR_UPDATE == 0:
                self._priors.update(rows[:, None], padded(cells, 0))
            self._on_off = draw_shares(cells + self._priors.of_columns(), self._rng)
            self._weights = draw_shares(rows + self._priors.gamma, self._rng)

    def draw(self) -> Arrays:
        return {"profiles": self._on_off[0].copy(), "weights": self._weights.copy()} | self._priors.draw()


def _on_off(params: Arrays) -> np.ndarray:
    return np.stack([params["profiles"], 1 - params["profiles"]], dtype=np.float64)


def _count(
    codes: Any, uniforms: np.ndarray | None, on_off: np.ndarray, weights: np.ndarray, backend: Backend
) -> tuple[None, Sums]:
    """A block's log-likelihood, and its cells (2, component, attribute) and rows (component,) by class.

    The counts are expected ones, or those of classes drawn with a uniform number for each row.
    """
    library = library_of(codes)
    log_on_off, log_weights = (
        on_device(np.log(each.clip(min=SMALLEST_CHANCE)), backend) for each in (on_off, weights)
    )
    ones, zeros = (library.asarray(codes == value, dtype=library.float64) for value in (1, 0))
    joint = log_on_off[0] @ ones.T + log_on_off[1] @ zeros.T + log_weights[:, None]
    peak = library.amax(joint, 0)
    classes = library.exp(joint - peak)
    evidence = classes.sum(0)
    classes = classes / evidence
    if uniforms is not None:
        drawn = (classes.cumsum(0)[:-1] < uniforms).sum(0)
        classes = (drawn == np.arange(len(classes))[:, None]).astype(np.float64)
    cells = library.stack([classes @ ones, classes @ zeros])
    return None, (float((peak + library.log(evidence)).sum()), on_host(cells), on_host(classes.sum(1)))
