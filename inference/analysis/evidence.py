"""The likelihood of rows that a fit has not seen, with their memberships integrated out."""

import numpy as np
from scipy.special import logsumexp

from ppl_models import BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of, with_facts
from ppl_models.statement import cells_from_codes

from ..posterior.axes import with_derived
from ..posterior.draws import Posterior, arrays_of, evenly_spaced
from ..posterior.priors import from_prior
from ..runtime.memory import work_values
from ..solvers.contract import Arrays, as_tensors
from ..solvers.generic.solver import Solver

PARTICLES = 128
# Each stage reveals this many times the cells known so far, so that all stages teach about equally much.
GROWTH = 1.15
AVERAGED_DRAWS = 32
EXACT_DRAWS = 200
SMALLEST_CHANCE = 1e-12


def row_log_evidence(posterior: Posterior, rows: BinaryMatrix, rng: np.random.Generator) -> np.ndarray:
    """log P(row | training data), of shape (n,)."""
    bound, axes = posterior.bound, posterior.axes
    if not _row_names(bound):
        draws = axes.shared(posterior.pooled(EXACT_DRAWS))
        blocks = rows.row_blocks(work_values() // (EXACT_DRAWS * bound.n_components))
        tensors = as_tensors(draws)

        def scored(block: slice) -> np.ndarray:
            values, x = tensors | as_tensors(facts_of(rows, block)), cells_from_codes(rows.codes(block))
            found = bound.row_log_likelihood(values, x)
            # A row without cells has the probability of its label, which is given and not scored.
            return (
                found - bound.row_log_likelihood(values, x * np.nan) if bound.known.labels else found
            ).numpy()

        each = np.hstack(list(map(scored, blocks)))
        return logsumexp(each, 0) - np.log(len(each))
    # Chains are kept apart, because they may lie in different modes.
    shared, n_chains = axes.shared(arrays_of(posterior.draws)), posterior.draws.sizes["chain"]
    particles, by_chain = max(PARTICLES // n_chains, PARTICLES // 4), []
    for chain in range(n_chains):
        draws = {name: value[chain] for name, value in shared.items()}
        centre = arrays_of(posterior.priors) | {
            name: value.mean(0, dtype=float) for name, value in draws.items()
        }
        parts = (posterior.solver(rows.take(block)) for block in rows.row_blocks(work_values() // particles))
        by_chain.append(
            np.concatenate([left_to_right(part, centre, particles, rng, draws) for part in parts])
        )
    return logsumexp(by_chain, 0) - np.log(n_chains)


def left_to_right(
    solver: Solver, shared: Arrays, n_particles: int, rng: np.random.Generator, draws: Arrays | None = None
) -> np.ndarray:
    """Estimate log P(row | shared parameters), of shape (n,), for a solver's rows by sequential Monte Carlo.

    Particles start from the prior. A few cells at a time are predicted from the particles, and only then
    revealed to them. The product of the predictions is an unbiased estimate of the probability.

    ``shared`` may be the mean of ``draws``. A row meets each profile value once, so the particles are then
    weighed again by each cell's probability averaged over those, which is less sure of itself.
    """
    bound, (n_rows, n_columns) = solver.bound, solver.data.shape
    copies = np.repeat(solver.data.codes(), n_particles, 0)
    facts = {name: np.repeat(value, n_particles, 0) for name, value in facts_of(solver.data).items()}
    known, total = np.full_like(copies, -1), np.zeros(n_rows)
    drawn = from_prior(bound, True, solver.learned_in(shared) | facts, len(copies), rng)
    own = {name: drawn[name] for name in _row_names(bound)}
    is_plain = bound.likelihood.is_bernoulli

    def chances(values: Arrays, table: BinaryMatrix) -> np.ndarray:
        params = with_derived(bound, table, values | own) | facts
        return solver.probability({name: value[None] for name, value in params.items()})[0]

    def log_likelihood(codes: np.ndarray) -> np.ndarray:
        return bound.row_log_likelihood(as_tensors(shared | own | facts), cells_from_codes(codes)).numpy()

    def weigh(log_weights: np.ndarray) -> Arrays:
        log_weights = log_weights.reshape(n_rows, n_particles)
        log_sum = logsumexp(log_weights, 1, keepdims=True)
        total[:] += log_sum[:, 0] - np.log(n_particles)
        survivors = _resample(np.exp(log_weights - log_sum), rng)
        return {name: value[survivors] for name, value in own.items()}

    for stage, columns in enumerate(_stages(n_columns, rng)):
        table = with_facts(BinaryMatrix.from_codes(known.copy()), facts)
        if stage:
            moved = solver.on(table).move_particles(shared | own, n_particles, rng)
            own = {name: moved[name] for name in own}
        known[:, columns] = copies[:, columns]
        if is_plain:
            own = weigh(_log_chance(chances(shared, table)[:, columns], copies[:, columns]))
        else:
            own = weigh(log_likelihood(known) - (log_likelihood(table.codes()) if stage else 0))
    if is_plain and draws and len(draws["profiles"]) > 1:
        table = BinaryMatrix.from_codes(copies)
        some = range(len(draws["profiles"]))[evenly_spaced(len(draws["profiles"]), AVERAGED_DRAWS)]
        # Measured from their own mean, so that a model that is linear in them gets no correction at all.
        picked = {name: value[some].astype(float) for name, value in draws.items()}
        averaged = sum(
            chances({name: value[i] for name, value in picked.items()}, table) for i in range(len(some))
        )
        blur = averaged / len(some) - chances({name: value.mean(0) for name, value in picked.items()}, table)
        sharp = chances(shared, table)
        blurred = (sharp + blur).clip(sharp / 2, (1 + sharp) / 2)
        weigh(_log_chance(blurred, copies) - _log_chance(sharp, copies))
    return total


def _log_chance(ones: np.ndarray, cells: np.ndarray) -> np.ndarray:
    chances = np.where(cells == 1, ones, np.where(cells == 0, 1 - ones, 1)).clip(SMALLEST_CHANCE, 1)
    return np.log(chances, dtype=float).sum(1)


def _row_names(bound: Bound) -> list[str]:
    return [name for name, parameter in bound.parameters.items() if parameter.per_row]


def _stages(n_columns: int, rng: np.random.Generator) -> list[np.ndarray]:
    ends = np.unique(np.ceil(GROWTH ** np.arange(np.log(n_columns) / np.log(GROWTH))).astype(int))
    return np.split(rng.permutation(n_columns), ends[ends < n_columns])


def _resample(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling within each row of weights (n, particle); flat positions (n * particle,)."""
    n_rows, n_particles = weights.shape
    reached = np.floor(n_particles * weights.cumsum(1) + rng.random((n_rows, 1))).clip(0, n_particles)
    reached[:, -1] = n_particles
    return np.repeat(np.arange(weights.size), np.diff(reached.astype(int), prepend=0).ravel())
