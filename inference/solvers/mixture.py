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
from .regression.effects import Effects
from .regression.families import Classes, Lead
from .regression.laws import coloured
from .regression.sampler import Regression
from .starts import RowSample, with_fixed_profiles, with_labels
from .updaters import SWEEPS_PER_PRIOR_UPDATE, Place, Priors, held, sampled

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
        return not self.bound.suited.terms or (self._weights.is_conjugate and not self._weights.latent)

    def effects(self, params: Arrays, tied: bool = False) -> Effects:
        return Effects(self.bound.suited.terms, facts_of(self.data), self.bound.n_components, params, tied)

    def _optimised(self, effects: Effects) -> Arrays:
        """The coefficients that a mode is sought in. Those of fields and groups are held."""
        return {name: value for name, value in effects.learned().items() if name in self.bound.parameters}

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        size, known = self.bound.n_components, self.bound.known
        sample = RowSample(self.cells, size, rng)
        assignments = sample.clusters(size, rng, by_angle=attempt % 2 == 1)
        sizes = assignments.sum(1, dtype=np.float64) + 1
        start = {"profiles": sample.profiles(assignments, rng), "weights": sizes / sizes.sum()}
        return with_labels(with_fixed_profiles(start, known), known, self.data) | self._optimised(
            self.effects({})
        )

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
                for name, value in self._optimised(effects).items():
                    objective += float(self.bound.prior_of(name, {}).log_prob(torch.tensor(value)))
            if effects.width:
                family = Classes(rows, ascent.use_prior * priors.rows.concentration())
                weights, moved = _improved(family, weights, effects, ascent.use_prior)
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
        return Mode(_named(profiles, shares.ahead(momentum)) | self._optimised(effects), trace, converged)

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        if not self._is_followed:
            return self._hamiltonian_chain(start, rng, priors)
        updaters = Priors(
            sampled(self._columns, start, priors, rng), sampled(self._weights, start, priors, rng)
        )
        return _MixtureChain(self, start, updaters, priors, rng)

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
            logs = log_softmax(logs + effects.pull(), 0)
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
        self,
        solver: MixtureSolver,
        start: Arrays,
        priors: Priors,
        learning: PriorLearning,
        rng: np.random.Generator,
    ) -> None:
        self._solver, self._priors, self.rng = solver, priors, rng
        self._on_off, self._weights = _on_off(start), start["weights"][:, None].astype(float)
        self._effects, self._regression = solver.effects(start, learning == "shared"), None
        if self._effects.width:
            lead, learns = Lead.of_odds(solver.data.shape[0]), np.ones(self._weights.shape, bool)
            self._regression = Regression(self._effects, lead, learns, rng)

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        priors, rng, free = self._priors, self.rng, slice(self._solver.bound.known.n_free)
        for sweep in range(n_sweeps):
            _, cells, rows = self._solver.count(self._on_off, self._weights, self._effects, rng)
            if sweep % SWEEPS_PER_PRIOR_UPDATE == 0:
                priors.update(rows.sum(1, keepdims=True), padded(cells, 0), tuning)
                if self._regression:
                    self._regress(self._regression, rows, tuning)
            self._on_off[:, free] = priors.columns.draw(cells[:, free], rng)
            if not self._effects.width:
                self._weights = priors.rows.draw(rows, rng)

    def _regress(self, regression: Regression, classes: np.ndarray, tuning: bool) -> None:
        family, values = Classes(classes, self._priors.rows.concentration()), self._effects.values
        logs = regression.update(family, np.log(self._weights.clip(min=SMALLEST_CHANCE)), tuning)
        self._weights = np.exp(log_softmax(logs, 0))
        for law, columns, _ in self._effects.parts:
            # The classes see only differences, so the effects' mean is a draw from its prior.
            level = coloured(law.root(law.logs), self.rng.normal(0, len(values) ** -0.5, (1, law.width)))
            values[:, columns] += (level - values[:, columns].mean(0)) * self._effects.moves[:, columns]

    def draw(self) -> Arrays:
        return _named(self._on_off[0], self._weights) | self._effects.learned() | self._priors.learned()

    def state(self) -> Arrays:
        own = {"profiles": self._on_off, "weights": self._weights}
        return own | (self._regression or self._effects).state() | self._priors.state()

    def resume(self) -> None:
        self._priors.resume()


def _improved(
    family: Classes, weights: np.ndarray, effects: Effects, use_prior: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Part of the M-step, a multinomial regression on the expected classes."""
    is_free, precisions = np.zeros(effects.width, bool), np.zeros(effects.width)
    for law, columns, _ in effects.parts:
        if law.term.is_parameter:
            # The effects' precisions are missing data, as the classes are.
            law.redraw(effects.values[:, columns], None)
            is_free[columns], precisions[columns] = True, use_prior * law.root(law.logs) ** -2
    start, precisions = np.c_[np.log(weights), effects.values[:, is_free]], np.r_[0, precisions[is_free]]
    design, held = (
        np.pad(each, ((0, 1), (0, 0)))
        for each in (effects.design[:, is_free].toarray(), effects.design @ (effects.values * ~is_free).T)
    )
    design = np.c_[np.ones(len(design)), design]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        points = flat.reshape(start.shape)
        predictors = held + design @ points.T
        height = family.heights(predictors).item() - (precisions * points**2).sum() / 2
        return -height, (precisions * points - family.exact_slopes(predictors).T @ design).ravel()

    options = {"maxiter": M_STEP_ITERATIONS, "ftol": 0}
    points = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(
        start.shape
    )
    values = effects.values.copy()
    values[:, is_free] = points[:, 1:]
    return np.exp(log_softmax(points[:, :1], 0)), values


def _named(profiles: np.ndarray, weights: np.ndarray) -> Arrays:
    return {"profiles": profiles.copy(), "weights": weights[:, 0].copy()}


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
