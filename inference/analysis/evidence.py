"""The likelihood of rows that a fit has not seen, with their memberships integrated out."""

import numpy as np
from scipy.special import logsumexp

from ppl_models import BinaryMatrix, Model
from ppl_models.model import cells_from_codes

from ..axes import Axes, with_derived
from ..draws import arrays_of, pooled_draws
from ..result import Fit
from ..runtime.isolation import isolated_pyro
from ..runtime.memory import work_values
from ..solvers import solver_for
from ..solvers.contract import Arrays
from ..solvers.generic.solver import as_tensors

PARTICLES = 128
# Each stage reveals this many times the cells known so far, so that all stages teach about equally much.
GROWTH = 1.15
SWEEPS_PER_STAGE = 2
EXACT_DRAWS = 200
SMALLEST_CHANCE = 1e-12


def row_log_evidence(result: Fit, rows: BinaryMatrix, rng: np.random.Generator) -> np.ndarray:
    """log P(row | training data), of shape (n,)."""
    model, axes = result.model, Axes(result.model)
    if not _row_names(model):
        draws = axes.shared(pooled_draws(result, EXACT_DRAWS))
        blocks = rows.row_blocks(work_values() // (EXACT_DRAWS * model.n_components))
        each = np.hstack(
            [model.row_log_likelihood(as_tensors(draws), cells_from_codes(rows.codes(b))) for b in blocks]
        )
        return logsumexp(each, 0) - np.log(len(each))
    # A row meets each profile value once, so their mean predicts much as their draws would. Chains are
    # kept apart, because they may lie in different modes.
    shared, n_chains = axes.shared(arrays_of(result.posterior)), result.posterior.sizes["chain"]
    centres = [
        {name: value[chain].mean(0, dtype=float) for name, value in shared.items()}
        for chain in range(n_chains)
    ]
    particles = max(PARTICLES // n_chains, PARTICLES // 4)
    blocks = rows.row_blocks(work_values() // particles)
    each = np.array(
        [
            np.concatenate([left_to_right(model, centre, rows.codes(b), particles, rng) for b in blocks])
            for centre in centres
        ]
    )
    return logsumexp(each, 0) - np.log(n_chains)


def require_integrable(model: Model) -> None:
    if _row_names(model) and type(model).row_log_likelihood is not Model.row_log_likelihood:
        raise ValueError(
            f"{type(model).__name__} has both parameters for each row and a row_log_likelihood of its own, "
            "so its rows cannot be scored cell by cell. Use holdout='cells'."
        )


def left_to_right(
    model: Model, shared: Arrays, codes: np.ndarray, n_particles: int, rng: np.random.Generator
) -> np.ndarray:
    """Estimate log P(row | shared parameters), of shape (n,), for codes (n, T) by sequential Monte Carlo.

    Particles start from the prior. A few cells at a time are predicted from the particles, and only then
    revealed to them. The product of the predictions is an unbiased estimate of the probability.
    """
    n_rows, n_columns = codes.shape
    copies = np.repeat(codes, n_particles, 0)
    known = np.full_like(copies, -1)
    own = _from_prior(model, shared, len(copies), n_columns, rng)
    total = np.zeros(n_rows)
    for stage, columns in enumerate(_stages(n_columns, rng)):
        table = BinaryMatrix.from_codes(known.copy())
        solver = solver_for(model, table)
        if stage:
            chain = solver.row_chain(shared | own, rng)
            chain.sweep(SWEEPS_PER_STAGE)
            own = {name: value for name, value in chain.draw().items() if name in own}
        params = with_derived(model, table, shared | own)
        ones = solver.probability({name: value[None] for name, value in params.items()})[0][:, columns]
        cells = known[:, columns] = copies[:, columns]
        chances = np.where(cells == 1, ones, np.where(cells == 0, 1 - ones, 1)).clip(SMALLEST_CHANCE, 1)
        log_weights = np.log(chances, dtype=float).sum(1).reshape(n_rows, n_particles)
        log_sum = logsumexp(log_weights, 1, keepdims=True)
        total += log_sum[:, 0] - np.log(n_particles)
        survivors = _resample(np.exp(log_weights - log_sum), rng)
        own = {name: value[survivors] for name, value in own.items()}
    return total


def _row_names(model: Model) -> list[str]:
    return [name for name, parameter in model.parameters().items() if parameter.per_row]


def _stages(n_columns: int, rng: np.random.Generator) -> list[np.ndarray]:
    ends = np.unique(np.ceil(GROWTH ** np.arange(np.log(n_columns) / np.log(GROWTH))).astype(int))
    return np.split(rng.permutation(n_columns), ends[ends < n_columns])


def _from_prior(model: Model, shared: Arrays, count: int, n_columns: int, rng: np.random.Generator) -> Arrays:
    if "membership_beta" in shared:
        size = (count, model.n_components)
        return {"memberships": rng.beta(shared["membership_alpha"], shared["membership_beta"], size)}
    if "membership_alpha" in shared:
        return {"memberships": rng.dirichlet(shared["membership_alpha"], count)}
    with isolated_pyro(rng):
        declared = model.parameters()
        return {
            name: declared[name].site_prior(model.n_components, n_columns).sample((count,)).numpy()
            for name in _row_names(model)
        }


def _resample(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling within each row of weights (n, particle); flat positions (n * particle,)."""
    n_rows, n_particles = weights.shape
    reached = np.floor(n_particles * weights.cumsum(1) + rng.random((n_rows, 1))).clip(0, n_particles)
    reached[:, -1] = n_particles
    return np.repeat(np.arange(weights.size), np.diff(reached.astype(int), prepend=0).ravel())
