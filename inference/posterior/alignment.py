"""Giving components the same identity in every draw, chain and restart."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import linear_sum_assignment

from ppl_models import Model

from ..solvers.contract import Arrays
from .axes import Axes
from .similarity import similarity
from .symmetry import changed, symmetry_of

# This many rows, evenly spaced, are enough to tell components apart.
MATCHING_ROWS = 2000
MAX_ROUNDS = 4
BLOCK_VALUES = 2**16


class Components:
    """Matches and reorders one model's components. A change of components is a matrix (old, new)."""

    def __init__(self, model: Model, n_attributes: int) -> None:
        self._axes, self._size = Axes(model), model.n_components
        self._rotates, self._groups = symmetry_of(model, n_attributes)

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
