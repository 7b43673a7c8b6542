"""The fast path of the Bernoulli mixture: EM and a Gibbs sampler, on matrix products."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from ppl_models import BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of

from ..runtime.backend import Backend
from .accelerated_em import IDLE_SLOPE, Shares, accelerate
from .blocks import Blocks, Sums, blocks_of, library_of, on_device, on_host
from .contract import Arrays, Ascent, Chain, Mode, PriorLearning
from .generic.solver import Solver
from .kernels.lanes import padded
from .starts import RowSample, with_fixed_profiles, with_labels
from .updaters import SWEEPS_PER_PRIOR_UPDATE, Place, Priors, held, sampled
from .updaters.regression import Classes, Effects, regressed

SMALLEST_CHANCE = 1e-300
M_STEP_ITERATIONS = 8


class MixtureSolver(Solver):
    """Throughout, weights are (component, 1), and effects (component, term) with perhaps no term."""

    usual_tolerance = 1e-7

    def __init__(self, bound: Bound, data: BinaryMatrix, backend: Backend) -> None:
        super().__init__(bound, data, backend)
        self._columns, self._weights = Place(bound, "profiles", data), Place(bound, "weights", data)
        labels = facts_of(data).get("labels")
        self._ruled_out = False if labels is None else labels.any(1) & (labels.T == 0)

    @cached_property
    def _blocks(self) -> Blocks:
        return blocks_of(self.cells, self.backend, partial(on_device, backend=self.backend))

    @property
    def _is_followed(self) -> bool:
        """The regression on covariates takes the weights' prior for a Dirichlet that stays as it is."""
        return not self.bound.terms or (self._weights.is_conjugate and not self._weights.latent)

    def effects(self, params: Arrays) -> Effects:
        return Effects(self._weights, params, of_likelihood=True)

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        size, known = self.bound.n_components, self.bound.known
        sample = RowSample(self.cells, size, rng)
        assignments = sample.clusters(size, rng, by_angle=attempt % 2 == 1)
        sizes = assignments.sum(1, dtype=np.float64) + 1
        start = {"profiles": sample.profiles(assignments, rng), "weights": sizes / sizes.sum()}
        return with_labels(with_fixed_profiles(start, known), known, self.data) | self.effects({}).learned()

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        if not self._is_followed:
            return self._ascend(start, ascent)
        priors, effects = Priors(held(self._columns, start), held(self._weights, start)), self.effects(start)
        of_columns, of_weights = (each.pull(ascent.use_prior) for each in priors)
        constant, n_free = sum(each.log_normaliser() for each in priors), self.bound.known.n_free
        fixed = _on_off(start)[:, n_free:]

        def step(state: tuple[Shares, Shares, np.ndarray], momentum: float) -> tuple[float, Any]:
            on_off, weights, effects.values = state[0].ahead(momentum), state[1].ahead(momentum), state[2]
            objective, cells, rows = self.count(np.concatenate([on_off, fixed], 1), weights, effects)
            if ascent.use_prior:
                objective += constant + of_columns.log_density(on_off) + of_weights.log_density(weights)
                for name, value in effects.learned().items():
                    objective += float(self.bound.prior_of(name, {}).log_prob(torch.tensor(value)))
            if effects.width:
                family = Classes(effects.basis, rows, ascent.use_prior * priors.rows.concentration())
                # The effects' precisions are missing data, as the classes are.
                weights, moved = _improved(
                    family, weights, effects.values, ascent.use_prior * effects.precisions()
                )
            else:
                weights, moved = of_weights.added_to(rows, weights), effects.values
            columns = of_columns.added_to(cells[:, :n_free] + IDLE_SLOPE * on_off, on_off)
            return objective, (state[0].moved_to(columns), state[1].moved_to(weights), moved)

        free = priors.columns.allowed(_on_off(start)[:, :n_free])
        state = Shares.at(free), Shares.at(start["weights"][:, None]), effects.values
        (columns, shares, effects.values), momentum, trace, converged = accelerate(
            step, state, ascent, self.data.n_observed
        )
        profiles = np.concatenate([columns.ahead(momentum)[0], fixed[0]])
        return Mode(_named(profiles, shares.ahead(momentum), effects), trace, converged)

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        if not self._is_followed:
            return self._hamiltonian_chain(start, rng, priors)
        updaters = Priors(
            sampled(self._columns, start, priors, rng), sampled(self._weights, start, priors, rng)
        )
        return _MixtureChain(self, start, updaters, rng)

    def total_log_likelihood(self, params: Arrays) -> float:
        return self.count(_on_off(params), params["weights"][:, None], self.effects(params))[0]

    def probability(self, draws: Arrays) -> np.ndarray:
        return (draws["memberships"] @ draws["profiles"]).clip(0, 1)

    def count(
        self,
        on_off: np.ndarray,
        weights: np.ndarray,
        effects: Effects,
        rng: np.random.Generator | None = None,
    ) -> Sums:
        """The log-likelihood, and by class the cells (2, component, attribute) and the rows (component, 1).

        With effects the last is (component, row). The counts are expected ones, or with ``rng`` drawn.
        """
        logs, blocks = np.log(weights.clip(min=SMALLEST_CHANCE)), self._blocks
        if effects.width:
            logs = log_softmax(logs + effects.values @ effects.basis.T, 0)
        logs = np.where(self._ruled_out, -np.inf, logs)
        states = [
            (logs[:, rows] if logs.shape[1] > 1 else logs, rng and rng.random(rows.stop - rows.start))
            for rows in blocks.rows
        ]
        by_row, (total, cells, sizes) = blocks.sweep(
            _count, states, on_off, bool(effects.width), self.backend
        )
        return total, cells, np.hstack(blocks.fetch(by_row)) if effects.width else sizes[:, None]


class _MixtureChain:
    """Draws the rows' classes, then the priors' latent values given those, then the profiles and weights."""

    def __init__(
        self, solver: MixtureSolver, start: Arrays, priors: Priors, rng: np.random.Generator
    ) -> None:
        self._solver, self._priors, self.rng = solver, priors, rng
        self._on_off, self._weights = _on_off(start), start["weights"][:, None].astype(float)
        self._effects = solver.effects(start)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        priors, rng, free = self._priors, self.rng, slice(self._solver.bound.known.n_free)
        for sweep in range(n_sweeps):
            _, cells, rows = self._solver.count(self._on_off, self._weights, self._effects, rng)
            if sweep % SWEEPS_PER_PRIOR_UPDATE == 0:
                priors.update(rows.sum(1, keepdims=True), padded(cells, 0), tuning)
                if self._effects.width:
                    self._regress(rows)
            self._on_off[:, free] = priors.columns.draw(cells[:, free], rng)
            if not self._effects.width:
                self._weights = priors.rows.draw(rows, rng)

    def _regress(self, classes: np.ndarray) -> None:
        effects, rng = self._effects, self.rng
        family, precisions = (
            Classes(effects.basis, classes, self._priors.rows.concentration()),
            effects.precisions(rng),
        )
        points = np.c_[np.log(self._weights.clip(min=SMALLEST_CHANCE)), effects.values]
        points = regressed(
            family, points, np.ones(points.shape, bool), (0 * points[0], np.r_[0, precisions]), rng
        )
        # The classes see only differences, so the effects' mean is a draw from its prior.
        level = rng.normal(0, (len(points) * precisions) ** -0.5) - points[:, 1:].mean(0)
        self._weights, effects.values = np.exp(log_softmax(points[:, :1], 0)), points[:, 1:] + level

    def draw(self) -> Arrays:
        return _named(self._on_off[0], self._weights, self._effects) | self._priors.learned()

    def state(self) -> Arrays:
        own = {"profiles": self._on_off, "weights": self._weights, "effects": self._effects.values}
        return own | self._priors.state()

    def resume(self) -> None:
        self._priors.resume()


def _improved(
    family: Classes, weights: np.ndarray, effects: np.ndarray, precisions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Part of the M-step, a multinomial regression on the expected classes."""
    start, precisions = np.c_[np.log(weights), effects], np.r_[0, precisions]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        points = flat.reshape(start.shape)
        height = family.heights(points).item() - (precisions * points**2).sum() / 2
        return -height, (precisions * points - family.slopes(points)).ravel()

    options = {"maxiter": M_STEP_ITERATIONS, "ftol": 0}
    points = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(
        start.shape
    )
    return np.exp(log_softmax(points[:, :1], 0)), points[:, 1:]


def _named(profiles: np.ndarray, weights: np.ndarray, effects: Effects) -> Arrays:
    return {"profiles": profiles.copy(), "weights": weights[:, 0].copy()} | effects.learned()


def _on_off(params: Arrays) -> np.ndarray:
    return np.stack([params["profiles"], 1 - params["profiles"]], dtype=np.float64)


def _count(
    codes: Any, state: tuple[np.ndarray, Any], on_off: np.ndarray, by_row: bool, backend: Backend
) -> tuple[np.ndarray | None, Sums]:
    """`MixtureSolver.count` for one block, given its log chances of the classes and any uniform numbers."""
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
