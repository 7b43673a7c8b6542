"""Fitting again: to part of a table, and to see whether the components come out the same."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ppl_models.bound import Bound

from ..diagnostics.stability import says_nothing, stable_components
from ..fitting import run_method
from ..methods.gibbs import Gibbs
from ..methods.method import Method
from ..posterior.alignment import MATCHING_ROWS
from ..posterior.similarity import best_pairs, profile_similarity
from ..result import Fit
from ..runtime.job import Job
from ..solvers import solver_type
from ..solvers.contract import Arrays, RunsGibbs

# Chains are tried up to this many N x T x K terms a sweep, where one try takes a few minutes.
MOST_TERMS = 5e6
AGREE, DISAGREE, NOT_RUN = "agree", "disagree", "not run"


def refit(bound: Bound, method: Any, job: Job) -> Fit:
    """Fit a bound model from a fresh start. The caller warns once about all that did not converge."""
    # A checkpoint belongs to the user's own run: it must be neither resumed from nor written over.
    fresh: Method = replace(method, checkpoint=None) if getattr(method, "checkpoint", None) else method
    result = run_method(bound, fresh, job)
    if result.run.interrupted:
        raise KeyboardInterrupt
    return result


class Solution(NamedTuple):
    """What is kept of a fold's fit. ``idle`` (component,) marks those that are empty or duplicates."""

    params: Arrays
    idle: np.ndarray

    @classmethod
    def of(cls, result: Fit) -> "Solution":
        profiles, memberships = (result.params[name].to_numpy() for name in ("profiles", "memberships"))
        some = memberships[:: 1 + len(memberships) // MATCHING_ROWS].copy()
        return cls({"profiles": profiles, "memberships": some}, says_nothing(result.core))


def reproducibility(bound: Bound, solutions: list[Solution]) -> float:
    """The similarity of the worst-matched component, averaged over all pairs of folds."""
    worst = []
    for first, second in combinations(solutions, 2):
        alike = profile_similarity(first.params, second.params)
        alike = (np.abs(alike) if bound.model.symmetry == "rotation" else alike) * np.outer(
            ~first.idle, ~second.idle
        )
        worst.append(alike[best_pairs(alike)].min())
    return float(np.mean(worst))


def affords_chains(bound: Bound) -> bool:
    terms = np.prod(bound.data.shape, dtype=float) * bound.n_components
    return issubclass(solver_type(bound), RunsGibbs) and bool(terms <= MOST_TERMS)


def try_chains(bound: Bound, job: Job) -> str:
    """Whether chains on the whole table converge on the same components, if there is a fast way to tell.

    Restarts agree wherever one peak is highest. Chains also feel how wide the peaks are. These get a
    quarter of the length that `Gibbs` may take, so a model that passes here does so with room to spare.
    """
    if not affords_chains(bound):
        return NOT_RUN
    result = refit(bound, Gibbs(), replace(job, needs_intervals=False))
    stable = stable_components(result.core)
    return AGREE if result.run.converged and stable is not None and stable.all() else DISAGREE
