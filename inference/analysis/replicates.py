"""The probabilities from which replicate tables are drawn, under a fit or a prior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ppl_models import BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.data.facts import facts_of

from ..methods.method import count_draws
from ..methods.short_chains import draws_around
from ..posterior.axes import with_derived, with_facts_of
from ..posterior.draws import Posterior
from ..posterior.prediction import draws_by_block, training_positions
from ..posterior.priors import from_prior
from ..runtime.job import Job
from ..runtime.memory import work_values
from ..solvers import solver_for
from ..solvers.contract import Arrays, as_tensors
from ..solvers.generic.solver import Solver


class Chances(NamedTuple):
    """P(x = 1) of shape (n, T) in one replicate, for the rows at positions (n,) with these codes (n, T)."""

    replicate: int
    rows: np.ndarray
    codes: np.ndarray
    ones: np.ndarray


def posterior_chances(
    posterior: Posterior, table: BinaryMatrix, n_replicates: int, rng: np.random.Generator
) -> Iterator[Chances]:
    solver = posterior.solver(table)
    if posterior.run.kind == "point":
        blocks = _draws_around_estimate(posterior, solver, n_replicates, rng)
    else:
        blocks = draws_by_block(posterior, table, n_replicates)
    for rows, draws in blocks:
        codes = table.codes(rows)
        for replicate in range(n_replicates):
            draw = {name: value[replicate % len(value)] for name, value in draws.items()}
            yield Chances(replicate, rows, codes, cell_chances(solver, draw, len(rows), rng))


def _draws_around_estimate(
    posterior: Posterior, solver: Solver, limit: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Arrays]]:
    """Make the draws that the fit skipped: on its own cells, a mode looks miscalibrated under any model."""
    bound, table, axes = posterior.bound, solver.data, posterior.axes
    mode = axes.at_rows(posterior.estimate(), training_positions(posterior, table))
    n_draws = count_draws(None, limit, bound, rows=table)
    chain, _ = draws_around(solver, mode, n_draws, Job(int(rng.integers(2**32)), needs_intervals=False))
    draws = with_derived(bound, table, {name: value[0] for name, value in chain.items()})
    for block in table.row_blocks(work_values()):
        yield np.arange(block.start, block.stop), with_facts_of(axes.at_rows(draws, block), table, block)


def prior_chances(
    bound: Bound, table: BinaryMatrix, n_replicates: int, rng: np.random.Generator
) -> Iterator[Chances]:
    solver = solver_for(bound, table)
    for replicate in range(n_replicates):
        shared = from_prior(bound, False, {}, 0, rng)
        for block in table.row_blocks(work_values()):
            rows = np.arange(block.start, block.stop)
            draw = from_prior(bound, True, shared | facts_of(table, block), len(rows), rng)
            yield Chances(replicate, rows, table.codes(block), cell_chances(solver, draw, len(rows), rng))


def cell_chances(solver: Solver, draw: Arrays, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    with torch.no_grad():
        params = solver.bound.suited.draw_discrete(as_tensors(draw), n_rows, rng)
    return solver.probability({name: value.numpy()[None] for name, value in params.items()})[0]
