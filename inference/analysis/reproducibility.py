"""Whether a model's components come out the same from other cells and from other chains."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ppl_models import BinaryMatrix, Model

from ..diagnostics.stability import says_nothing, stable_components
from ..methods.gibbs import Gibbs
from ..posterior.alignment import MATCHING_ROWS
from ..posterior.similarity import best_pairs, profile_similarity
from ..result import Fit
from ..runtime.job import Job
from ..solvers import solver_type
from ..solvers.contract import Arrays, RunsGibbs
from .refitting import refit

# Chains are tried up to this many N x T x K terms a sweep, where one try takes a few minutes.
MOST_TERMS = 5e6
AGREE, DISAGREE, NOT_RUN = "agree", "disagree", "not run"


class Solution(NamedTuple):
    """What is kept of a fold's fit. ``idle`` (component,) marks those that are empty or duplicates."""

    params: Arrays
    idle: np.ndarray

    @classmethod
    def of(cls, result: Fit) -> "Solution":
        profiles, memberships = (result.params[name].to_numpy() for name in ("profiles", "memberships"))
        some = memberships[:: 1 + len(memberships) // MATCHING_ROWS].copy()
        return cls({"profiles": profiles, "memberships": some}, says_nothing(result._core))


def reproducibility(model: Model, solutions: list[Solution]) -> float:
    """The similarity of the worst-matched component, averaged over all pairs of folds."""
    worst = []
    for first, second in combinations(solutions, 2):
        alike = profile_similarity(first.params, second.params)
        alike = (np.abs(alike) if model.symmetry == "rotation" else alike) * np.outer(
            ~first.idle, ~second.idle
        )
        worst.append(alike[best_pairs(alike)].min())
    return float(np.mean(worst))


def try_chains(model: Model, data: BinaryMatrix, job: Job) -> str:
    """Whether chains on the whole table converge on the same components, if there is a fast way to tell.

    Restarts agree wherever one peak is highest. Chains also feel how wide the peaks are. These get a
    quarter of the length that `Gibbs` may take, so a model that passes here does so with room to spare.
    """
    bound = model._bound_to(data)
    terms = np.prod(bound._units(data).shape, dtype=float) * model.n_components
    if not issubclass(solver_type(model), RunsGibbs) or terms > MOST_TERMS:
        return NOT_RUN
    result = refit(bound, data, Gibbs(), replace(job, needs_intervals=False))
    stable = stable_components(result._core)
    return AGREE if result.run.converged and stable is not None and stable.all() else DISAGREE
