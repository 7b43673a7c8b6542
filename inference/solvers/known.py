"""Starts that agree with what is known: fixed profiles, and the rows that have labels."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of

from ..runtime.memory import work_values
from .contract import Arrays

# A labelled component's first profile is the mean of its rows and of this many rows like its cluster.
CLUSTER_ROWS = 5.0
MOST_ROWS_OF_A_LABEL = 2000


def members_of(model: Any, data: BinaryMatrix) -> np.ndarray | None:
    """A mask (real component, row) of the known members. None where the table comes without labels."""
    if (labels := facts_of(data).get("labels")) is None:
        return None
    members = np.zeros((model._n_real, len(labels)), bool)
    members[model._label_places] = labels.T
    return members


def with_fixed_profiles(start: Arrays, model: Any) -> Arrays:
    """Put the fixed profiles in their places, each instead of the component that is most like it."""
    if not model._fixed:
        return start
    fixed = np.array(model._fixed_values())
    nearest = _nearest(fixed, start["profiles"][: model._n_real])
    start = _reordered(start, np.r_[np.delete(np.arange(model._n_real), nearest), nearest])
    start["profiles"][model._n_free : model._n_real] = fixed
    return start


def with_labels(start: Arrays, model: Any, data: BinaryMatrix) -> Arrays:
    """Give each label the component that is most like its rows, and draw that one towards them.

    An ascent or a chain would not swap two components for the sake of a few labelled rows.
    """
    if (members := members_of(model, data)) is None or not (n_labels := len(model._labelled)):
        return start
    ones, observed = np.zeros((2, n_labels, data.shape[1]))
    step = max(1, work_values() // data.shape[1])
    for place in range(n_labels):
        rows = np.flatnonzero(members[place])[:MOST_ROWS_OF_A_LABEL]
        for first in range(0, len(rows), step):
            codes = data.codes(rows[first : first + step])
            ones[place] += (codes == 1).sum(0)
            observed[place] += (codes >= 0).sum(0)
    free = start["profiles"][: model._n_free]
    nearest = _nearest((ones + free.mean(0)) / (observed + 1), free)
    start = _reordered(start, np.r_[nearest, np.delete(np.arange(model._n_free), nearest)])
    clusters = start["profiles"][:n_labels]
    clusters[:] = (ones + CLUSTER_ROWS * clusters) / (observed + CLUSTER_ROWS)
    if "memberships" in start:
        # The rows must choose afresh among the new profiles.
        start["memberships"][:] = 1 / model.n_components
        labelled = members.any(0)
        start["memberships"][labelled, : model._n_real] *= np.where(
            members[:, labelled].T, model._n_real, 1e-6
        )
    return start


def _nearest(wanted: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """For each wanted profile, the position of one of ``profiles`` (component, attribute) of its own."""
    roots = np.sqrt(profiles)
    return linear_sum_assignment((roots**2).sum(1) - 2 * np.sqrt(wanted) @ roots.T)[1]


def _reordered(start: Arrays, leading: np.ndarray) -> Arrays:
    order = np.r_[leading, len(leading) : len(start["profiles"])].astype(int)
    return {name: value.take(order, int(name == "memberships")) for name, value in start.items()}
