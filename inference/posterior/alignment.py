"""Giving components the same identity in every draw, by changes that leave the model as it is."""

from collections.abc import Callable
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import linear_sum_assignment

from ppl_models.joint import Joint

from ..solvers.contract import Arrays
from ..solvers.generic.coordinates import Coordinates
from .axes import Axes
from .similarity import similarity

# This many rows, evenly spaced, are enough to tell components apart.
MATCHING_ROWS = 2000
MAX_ROUNDS = 4
BLOCK_VALUES = 2**16
TRIAL_ROWS = 6
SWAPPING_ROUNDS = 2
# A component is compared with this many of the latest groups, which keeps the trials linear in their number.
MOST_GROUPS = 20


class Components:
    """Matches and reorders one model's components. A change of components is a matrix (old, new)."""

    def __init__(self, joint: Joint) -> None:
        self._joint, self._axes, self._size = joint, Axes(joint), joint.n_components
        self._rotates, self._groups = symmetry_of(joint)

    @property
    def exchangeable(self) -> list[list[int]]:
        """The groups of components that differ in nothing but their labels."""
        return [] if self._rotates else self._groups

    def align(self, draws: Arrays, reference: Arrays | None = None) -> None:
        """Relabel each of the draws (chain, draw, ...) in place, to match a reference or else their mean.

        Only labels change, so chains that found different components still differ afterwards.
        """
        target = self._features(reference or {name: value[0, -1] for name, value in draws.items()})
        n_chains, n_draws = draws["profiles"].shape[:2]
        step = max(1, BLOCK_VALUES // target.size)
        for _ in range(MAX_ROUNDS):
            total, n_moved = np.zeros_like(target), 0
            for chain, first in product(range(n_chains), range(0, n_draws, step)):
                block = {name: value[chain, first : first + step] for name, value in draws.items()}
                features = self._features(block)
                for place in self._maybe_misplaced(features, target):
                    change = self._matching(features[place], target)
                    if change.trace() < self._size - 1e-6:
                        n_moved += 1
                        features[place] = change.T @ features[place]
                        draw = {name: value[place] for name, value in block.items()}
                        self.apply(draw, change)
                        for name, value in draw.items():
                            block[name][place] = value
                total += features.sum(0)
            if reference is not None or not n_moved:
                return
            target = total / (n_chains * n_draws)

    def suited(self, start: Arrays) -> Arrays:
        """Swap a start's components while their priors, if those differ, favour that."""
        pairs = [pair for first, second in combinations(self._groups, 2) for pair in product(first, second)]
        if not pairs:
            return start
        coordinates = Coordinates(self._joint, held=start)

        def height(params: Arrays) -> float:
            free = coordinates.free(params)
            return sum(
                float(coordinates.log_prior({name: free[name]}, coordinates.priors).sum()) for name in free
            )

        best = height(start)
        for first, second in pairs * SWAPPING_ROUNDS:
            change, swapped = np.eye(self._size), dict(start)
            change[[first, second]] = change[[second, first]]
            changed(swapped, self._axes, change)
            if (reached := height(swapped)) > best:
                start, best = swapped, reached
        return start

    def standard_order(self, params: Arrays) -> np.ndarray:
        """The change that puts the most used components first, among those that may change places."""
        memberships, profiles = params["memberships"], params["profiles"]
        if self._rotates:
            axes = np.linalg.eigh(profiles @ profiles.T + memberships.T @ memberships)[1][:, ::-1]
            turned = axes.T @ profiles
            largest = np.take_along_axis(turned, np.abs(turned).argmax(1)[:, None], 1)[:, 0]
            return axes * np.where(largest < 0, -1, 1)
        use = np.abs(memberships).mean(0)
        return self._permutation(lambda group: np.argsort(-use[group], kind="stable")).T

    def apply(self, arrays: Arrays, change: np.ndarray) -> None:
        """Change the components of every array, in place."""
        changed(arrays, self._axes, change, self._rotates)

    def evened(self, arrays: Arrays) -> Arrays:
        """Give the components that may change places their median, in the arrays that have components."""
        arrays = {name: value.copy() for name, value in arrays.items()}
        for name, value in arrays.items():
            for group in self._groups if self._axes[name][:1] == ("component",) else ():
                value[group] = np.median(value[group], 0)
        return arrays

    def distance(self, first: Arrays, second: Arrays) -> float:
        """The share of membership that differs between two solutions once their components are matched."""
        change = self._matching(self._features(second), self._features(first))
        ours, theirs = first["memberships"], second["memberships"] @ change
        return float(np.abs(ours - theirs).sum() / max(np.abs(ours).sum() + np.abs(theirs).sum(), 1e-300))

    def similarities(self, first: Arrays, second: Arrays) -> np.ndarray:
        """How like each component (component,) of the first solution its match in the second is.

        Components that may be rotated have no identity until they are in standard order, so that is used.
        """
        ours, theirs = (
            {name: each[name] for name in ("profiles", "memberships")} for each in (first, second)
        )
        if self._rotates:
            self.apply(ours, self.standard_order(ours))
        self.apply(theirs, self._matching(self._features(theirs), self._features(ours)))
        return similarity(ours, theirs).diagonal()

    def reordered(self, similarities: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Those values (..., component), once the first solution has been put in this standard order."""
        return similarities if self._rotates else similarities @ order

    def _features(self, params: Arrays) -> np.ndarray:
        """Each component's memberships and profile as one vector: (..., component, feature)."""
        memberships = params["memberships"]
        memberships = memberships[..., :: 1 + memberships.shape[-2] // MATCHING_ROWS, :]
        memberships = memberships.swapaxes(-1, -2).astype(float, order="C")
        profiles = params["profiles"].astype(float)
        if not self._rotates:
            # An unused component's profile is noise from the prior, and should not steer the matching.
            use = np.sqrt((memberships**2).sum(-1, keepdims=True)) + 1e-12
            profiles = use * (profiles - (use / use.sum(-2, keepdims=True) * profiles).sum(-2, keepdims=True))
        parts = memberships, profiles
        return np.concatenate(
            [part / (np.sqrt((part**2).sum((-2, -1), keepdims=True)) + 1e-300) for part in parts], -1
        )

    def _maybe_misplaced(self, features: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The draws that need a matching: in the others each component is most like its own namesake."""
        nearest = (features @ target.T).argmax(-1)
        return np.flatnonzero((nearest != np.arange(self._size)).any(1) | self._rotates)

    def _matching(self, features: np.ndarray, target: np.ndarray) -> np.ndarray:
        if self._rotates:
            return orthogonal_procrustes(features.T, target.T)[0]
        likeness = features @ target.T
        return self._permutation(
            lambda group: linear_sum_assignment(likeness[group][:, group], maximize=True)[1]
        )

    def _permutation(self, order_within: Callable[[list[int]], np.ndarray]) -> np.ndarray:
        order = np.arange(self._size)
        for group in self._groups:
            order[group] = order[group][order_within(group)]
        return np.eye(self._size)[order]


class Symmetry(NamedTuple):
    """Whether any rotation is allowed, and the groups within which components may change places."""

    rotates: bool
    groups: list[list[int]]


def changed(arrays: Arrays, axes: Axes, change: np.ndarray, rotates: bool = False) -> None:
    """Apply a matrix (old, new) to the components of every array, one at a time to spare memory."""
    for name, value in arrays.items():
        dims = axes[name]
        if "component" not in dims:
            continue
        axis = dims.index("component") - len(dims)
        if rotates:
            arrays[name] = np.moveaxis(np.moveaxis(value, axis, -1) @ change.astype(value.dtype), -1, axis)
        else:
            arrays[name] = value.take(change.argmax(0), axis)


def symmetry_of(joint: Joint) -> Symmetry:
    size, trial = joint.n_components, _Trial(joint)
    n_free = size - max(len(parameter.pinned) for parameter in joint.parameters.values())
    free, identity = [place for place in range(n_free) if place not in joint.known.names], np.eye(size)
    if not free:
        return Symmetry(False, [])
    if joint.model.symmetry == "rotation":
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0] if size > 1 else -identity
        if trial.allows(turn, rotates=True):
            return Symmetry(True, [free])

    def allows(places: list[int]) -> bool:
        change = identity.copy()
        change[places] = identity[np.roll(places, 1)]
        return trial.allows(change)

    # One swap and one cycle generate every permutation.
    if len(free) == 1 or (allows(free[:2]) and allows(free)):
        return Symmetry(False, [free])
    groups: list[list[int]] = []
    for component in free:
        alike = next((group for group in groups[-MOST_GROUPS:] if allows([group[0], component])), None)
        if alike is None:
            groups.append([component])
        else:
            alike.append(component)
    return Symmetry(False, groups)


class _Trial:
    def __init__(self, joint: Joint) -> None:
        rng, self._axes = np.random.default_rng(0), Axes(joint)
        self._coordinates = coordinates = Coordinates(joint, learns=True)
        shapes = {name: coordinates.centre(name, TRIAL_ROWS).shape for name in coordinates.parameters}
        self._values = coordinates.arrays(
            {name: coordinates.tensor(rng.normal(0, 0.7, shape)) for name, shape in shapes.items()}
        )
        self._x = coordinates.tensor(rng.integers(2, size=(TRIAL_ROWS, joint.n_attributes)))
        self._unchanged = self._outputs(self._values)

    def allows(self, change: np.ndarray, rotates: bool = False) -> bool:
        values = dict(self._values)
        changed(values, self._axes, change, rotates)
        try:
            return np.allclose(self._outputs(values), self._unchanged, rtol=1e-9, atol=1e-4, equal_nan=True)
        except ValueError:
            # The change took a value out of its prior's support.
            return False

    @torch.no_grad()
    def _outputs(self, arrays: Arrays) -> np.ndarray:
        joint, coordinates = self._coordinates.bound, self._coordinates
        values = coordinates.tensors(arrays)
        learned = {name: values[name] for name in coordinates.learned_names}
        priors = coordinates.priors_given(learned)
        log_prior = sum(
            float(priors[name].log_prob(parameter.without_pinned(values[name])).sum())
            for name, parameter in coordinates.parameters.items()
        )
        chances = joint.probability(values | joint.suited.derived(values, self._x))
        return np.r_[log_prior, joint.row_log_likelihood(values, self._x), chances.ravel()]
