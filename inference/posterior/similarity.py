"""How alike the components of two solutions are."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..solvers.contract import Arrays

# A profile this much closer to the average than a typical one is has no direction of its own to compare.
FAINT = 0.2


def profile_similarity(first: Arrays, second: Arrays) -> np.ndarray:
    """Cosines (component of first, component of second) between what the profiles add to the average row."""
    centre = (_average_profile(first) + _average_profile(second)) / 2
    return _cosines(first["profiles"] - centre, second["profiles"] - centre)


def similarity(first: Arrays, second: Arrays) -> np.ndarray:
    """For solutions on the same rows: the lesser of that, and the cosine between the memberships."""
    by_rows = _cosines(first["memberships"].T, second["memberships"].T, faint=0)
    return np.minimum(profile_similarity(first, second), by_rows)


def best_pairs(similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places (pair,) along each axis of the one-to-one matching that has the largest sum."""
    return linear_sum_assignment(similarities, maximize=True)


def are_shares(memberships: np.ndarray) -> bool:
    return bool(np.allclose(memberships.sum(-1), 1, atol=1e-3))


def _average_profile(params: Arrays) -> np.ndarray:
    """Where components add up and do not share a row out, a profile is a departure already."""
    memberships = params["memberships"]
    return memberships.mean(0, dtype=float) @ params["profiles"] * are_shares(memberships)


def _cosines(first: np.ndarray, second: np.ndarray, faint: float = FAINT) -> np.ndarray:
    first, second = first.astype(float), second.astype(float)
    ours, theirs = (first**2).sum(1), (second**2).sum(1)
    floor = faint**2 * np.r_[ours, theirs].mean() + 1e-12
    return ((first @ second.T + floor) / np.sqrt(np.outer(ours + floor, theirs + floor))).clip(-1, 1)
