"""The changes of components that leave a model as it is, found by trying them at random parameters."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import ortho_group

from ppl_models import Model
from ppl_models.model import rows_log_likelihood, site_priors

from ..solvers.contract import Arrays
from ..solvers.generic.coordinates import Coordinates
from .axes import Axes

TRIAL_ROWS = 6
# A component is compared with this many of the latest groups, which keeps the trials linear in their number.
MOST_GROUPS = 20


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


def symmetry_of(model: Model, n_attributes: int) -> Symmetry:
    size, trial = model.n_components, _Trial(model, n_attributes)
    n_free = size - max(len(parameter.pinned) for parameter in model.parameters().values())
    free, identity = [place for place in range(n_free) if place not in model._known()], np.eye(size)
    if not free:
        return Symmetry(False, [])
    if model.symmetry == "rotation":
        turn = ortho_group.rvs(size, random_state=0) if size > 1 else -identity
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
    def __init__(self, model: Model, n_attributes: int) -> None:
        rng, self._axes, self._n_attributes = np.random.default_rng(0), Axes(model), n_attributes
        self._model = model.with_priors(0.5)
        self._coordinates = coordinates = Coordinates(
            self._model, n_attributes, learned=model.learned_priors()
        )
        shapes = {name: coordinates.centre(name, TRIAL_ROWS).shape for name in coordinates.parameters}
        self._values = coordinates.arrays(
            {name: coordinates.tensor(rng.normal(0, 0.7, shape)) for name, shape in shapes.items()}
        )
        self._x = coordinates.tensor(rng.integers(2, size=(TRIAL_ROWS, n_attributes)))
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
        model, coordinates = self._model, self._coordinates
        values = coordinates.tensors(arrays)
        learned = {name: values[name] for name in coordinates.learned_names}
        priors = coordinates.priors | site_priors(model, self._n_attributes, learned)
        log_prior = sum(
            float(priors[name].log_prob(parameter.without_pinned(values[name])).sum())
            for name, parameter in coordinates.parameters.items()
        )
        chances = model.probability(values | model.derived(values, self._x))
        return np.r_[log_prior, rows_log_likelihood(model, values, self._x), chances.ravel()]
