"""The fast path of the Bernoulli mixture: EM and a Gibbs sampler, on matrix products."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from ppl_models import BinaryMatrix

from ..runtime.backend import Backend
from .accelerated_em import IDLE_SLOPE, Shares, accelerate, log_dirichlet, log_normaliser
from .blocks import Blocks, Sums, blocks_of, library_of, on_device, on_host
from .classes import Classes
from .clustering import RowSample
from .concentrations import draw_shares
from .contract import Arrays, Ascent, Chain, Mode, PriorLearning
from .generic import Solver
from .known import with_fixed_profiles, with_labels
from .lanes import padded
from .sampled_priors import SWEEPS_PER_PRIOR_UPDATE, ConjugatePriors, SampledPriors


class MixtureSolver(Solver):
    usual_tolerance = 1e-7

    @cached_property
    def _blocks(self) -> Blocks:
        return blocks_of(self.data, self.backend, partial(on_device, backend=self.backend))

    @cached_property
    def _classes(self) -> Classes:
        return Classes(self.model, self.data)

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        size = self.model.n_components
        sample = RowSample(self.data, size, rng)
        assignments = sample.clusters(size, rng, by_angle=attempt % 2 == 1)
        sizes = assignments.sum(1, dtype=np.float64) + 1
        start = {"profiles": sample.profiles(assignments, rng), "weights": sizes / sizes.sum()}
        start = with_labels(with_fixed_profiles(start, self.model), self.model, self.data)
        n_terms = len(self.model._covariates())
        return start | ({"covariate_effect": np.zeros((size, n_terms))} if n_terms else {})

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        priors, classes = ConjugatePriors(self.model, self.data, start), self._classes
        constant = log_normaliser(priors.of_columns()) + log_normaliser(priors.gamma)
        betas, gamma = priors.of_columns() * ascent.use_prior, priors.gamma * ascent.use_prior
        fixed, of_effects = (
            _on_off(start)[:, priors.n_free :],
            self.model.parameters().get("covariate_effect"),
        )

        def step(state: tuple[Shares, Shares, Any], momentum: float) -> tuple[float, Any]:
            on_off, weights, effects = state[0].ahead(momentum), state[1].ahead(momentum), state[2]
            whole = np.concatenate([on_off, fixed], 1)
            objective, cells, rows = _sweep(self._blocks, classes, whole, weights, effects, self.backend)
            if ascent.use_prior:
                objective += constant + log_dirichlet(on_off, betas) + log_dirichlet(weights, gamma)
                objective += float(of_effects.prior.log_prob(torch.tensor(effects))) if of_effects else 0
            if effects is None:
                weights = rows + gamma
            else:
                weights, effects = classes.improved(weights, effects, rows, gamma, ascent.use_prior)
            columns = state[0].moved_to(cells[:, : priors.n_free] + IDLE_SLOPE * on_off + betas)
            return objective, (columns, state[1].moved_to(weights), effects)

        free = _on_off(start)[:, : priors.n_free]
        state = Shares.at(free), Shares.at(start["weights"]), start.get("covariate_effect")
        (columns, shares, effects), momentum, trace, converged = accelerate(
            step, state, ascent, self.data.n_observed
        )
        profiles = np.concatenate([columns.ahead(momentum)[0], fixed[0]])
        return Mode(_named(profiles, shares.ahead(momentum), effects), trace, converged)

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        blocks = blocks_of(self.data, Backend(threads=self.backend.threads), np.asarray)
        # Without the rows' facts, since the Dirichlet here is that of the weights.
        moving = () if priors == "fixed" else self.learned_names
        sampled = SampledPriors(self.model, BinaryMatrix(self.data), start, moving, priors == "shared", rng)
        return _MixtureChain(blocks, self._classes, start, sampled, rng)

    def total_log_likelihood(self, params: Arrays) -> float:
        state = _on_off(params), params["weights"], params.get("covariate_effect")
        return _sweep(self._blocks, self._classes, *state, self.backend)[0]

    def probability(self, draws: Arrays) -> np.ndarray:
        return (draws["memberships"] @ draws["profiles"]).clip(0, 1)


class _MixtureChain:
    """Draws the rows' classes, then the concentrations given those, then the profiles and weights."""

    def __init__(
        self, blocks: Blocks, classes: Classes, start: Arrays, priors: SampledPriors, rng: np.random.Generator
    ) -> None:
        self._blocks, self._classes, self._priors, self._rng = blocks, classes, priors, rng
        self._on_off, self._weights = _on_off(start), start["weights"]
        self._effects = start.get("covariate_effect")

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        priors, rng, free = self._priors, self._rng, slice(self._priors.n_free)
        for sweep in range(n_sweeps):
            state = self._on_off, self._weights, self._effects
            _, cells, rows = _sweep(self._blocks, self._classes, *state, Backend(), rng)
            if sweep % SWEEPS_PER_PRIOR_UPDATE == 0:
                priors.update(rows.reshape(len(rows), -1).sum(1, keepdims=True), padded(cells, 0))
                if self._effects is not None:
                    self._weights, self._effects = self._classes.resampled(
                        *state[1:], rows, priors.gamma, rng
                    )
            self._on_off[:, free] = draw_shares(cells[:, free] + priors.of_columns(), rng)
            if self._effects is None:
                self._weights = draw_shares(rows + priors.gamma, rng)

    def draw(self) -> Arrays:
        return _named(self._on_off[0], self._weights, self._effects) | self._priors.draw()


def _named(profiles: np.ndarray, weights: np.ndarray, effects: np.ndarray | None) -> Arrays:
    params = {"profiles": profiles, "weights": weights, "covariate_effect": effects}
    return {name: value.copy() for name, value in params.items() if value is not None}


def _on_off(params: Arrays) -> np.ndarray:
    return np.stack([params["profiles"], 1 - params["profiles"]], dtype=np.float64)


def _sweep(
    blocks: Blocks,
    classes: Classes,
    on_off: np.ndarray,
    weights: np.ndarray,
    effects: np.ndarray | None,
    backend: Backend,
    rng: np.random.Generator | None = None,
) -> Sums:
    """The log-likelihood, the cells (2, component, attribute) by class, and the rows (component,) by class.

    With ``effects`` the last is (component, row). The counts are expected ones, or with ``rng`` drawn.
    """
    logs = classes.log_chances(weights, effects)
    states = [
        (logs[:, rows] if logs.shape[1] > 1 else logs, rng and rng.random(rows.stop - rows.start))
        for rows in blocks.rows
    ]
    by_row, (total, cells, sizes) = blocks.sweep(_count, states, on_off, effects is not None, backend)
    return total, cells, sizes if effects is None else np.hstack(blocks.fetch(by_row))


def _count(
    codes: Any, state: tuple[np.ndarray, Any], on_off: np.ndarray, by_row: bool, backend: Backend
) -> tuple[np.ndarray | None, Sums]:
    """`_sweep` for one block, given its log chances of the classes and any uniform number for each row."""
    library, (log_chances, uniforms) = library_of(codes), state
    # As in the model, since a fixed profile may hold a 0 that a row contradicts.
    log_on_off = on_device(np.log(on_off.clip(min=np.finfo(float).eps)), backend)
    ones, zeros = (library.asarray(codes == value, dtype=library.float64) for value in (1, 0))
    joint = log_on_off[0] @ ones.T + log_on_off[1] @ zeros.T + on_device(log_chances, backend)
    peak = library.amax(joint, 0)
    classes = library.exp(joint - peak)
    evidence = classes.sum(0)
    classes = classes / evidence
    if uniforms is not None:
        drawn = (classes.cumsum(0)[:-1] < uniforms).sum(0)
        classes = (drawn == np.arange(len(classes))[:, None]).astype(np.float64)
    cells = library.stack([classes @ ones, classes @ zeros])
    sums = float((peak + library.log(evidence)).sum()), on_host(cells), on_host(classes.sum(1))
    return on_host(classes) if by_row else None, sums
