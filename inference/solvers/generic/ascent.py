"""Modes of any model."""

import numpy as np
import torch
from torch import Tensor
from torch.optim.rprop import rprop

from ..contract import Ascent, Mode
from .coordinates import Tensors
from .density import Density

MEMORY = 10
MAX_HALVINGS = 30
FOLD_IN_STEPS = 120
# Beyond this a logistic coordinate has reached its boundary, to the precision of float64.
FREE_LIMIT = 30.0


def climb(density: Density, free: Tensors, ascent: Ascent) -> Mode:
    """L-BFGS. Its line search backs away from points where the density is not finite.

    The libraries' reach like modes, but later. On two cores scipy's takes 4 to 7 times the processor time
    (LogisticPCA on digits_semeion and paleo_501x139), and is level only if the whole process is held to one
    thread. Torch's takes about a fifth longer, after 2.4 s to import torch's compiler.
    """
    names, sizes = list(free), [value.numel() for value in free.values()]

    def split(point: Tensor) -> Tensors:
        return {name: part.view_as(free[name]) for name, part in zip(names, point.split(sizes), strict=True)}

    def evaluate(point: Tensor) -> tuple[float, Tensor]:
        try:
            _, value, gradient = density(split(point), names)
        except ValueError:
            # A long step can round a value out of its prior's support, which torch reports this way.
            if not trace:
                raise
            return -np.inf, point
        slope = torch.cat([gradient[name].reshape(-1) for name in names])
        return (float(value) if slope.isfinite().all() else -np.inf), slope

    trace: list[float] = []
    point = torch.cat([value.reshape(-1) for value in free.values()])
    value, slope = evaluate(point)
    if not np.isfinite(value):
        raise ValueError(
            f"The log density of {type(density.bound.model).__name__} or its gradient is not finite at the "
            "start. Check that its probability lies between 0 and 1 for all values that the priors allow."
        )
    trace.append(value)
    history: list[tuple[Tensor, Tensor]] = []
    converged = False
    while not converged and len(trace) <= ascent.max_iterations:
        step = _direction(slope, history)
        for _ in range(MAX_HALVINGS):
            value, new_slope = evaluate(point + step)
            if value > trace[-1] + 1e-4 * float(step @ slope):
                break
            step = step / 2
        else:
            converged, history = not history, []
            continue
        if step @ (slope - new_slope) > 1e-12:
            history = [*history[1 - MEMORY :], (step, slope - new_slope)]
        point, slope = point + step, new_slope
        trace.append(value)
        ascent.report(value)
        converged = ascent.has_converged(trace, density.data.n_observed)
    return Mode(density.coordinates.arrays(split(point)), np.array(trace), converged)


def _direction(slope: Tensor, history: list[tuple[Tensor, Tensor]]) -> Tensor:
    """The two-loop recursion over past steps and the changes of slope that they made."""
    if not history:
        return slope / slope.abs().max().clamp(min=1)
    weights = []
    for step, change in reversed(history):
        weights.append(step @ slope / (step @ change))
        slope = slope - weights[-1] * change
    step, change = history[-1]
    slope = slope * (step @ change) / (change @ change)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        slope = slope + step * (weight - change @ slope / (step @ change))
    return slope


def climb_rows(density: Density, free: Tensors) -> Tensors:
    """Rprop on the rows' own parameters. It works value by value, so no row affects another's result."""
    names = density.coordinates.row_names
    points = {name: free[name].clone() for name in names}
    lengths = [torch.full_like(point, 0.1) for point in points.values()]
    last_signs = [torch.zeros_like(point) for point in points.values()]
    counts = [torch.zeros(()) for _ in names]
    for _ in range(FOLD_IN_STEPS if names else 0):
        slopes = density(free | points, names)[2]
        # The function, since the class `torch.optim.Rprop` imports torch's compiler, which takes 2.4 s.
        rprop(
            list(points.values()),
            # A value whose slope is NaN stays where it is.
            [slopes[name].sign().nan_to_num(0.0) for name in names],
            last_signs,
            lengths,
            counts,
            maximize=True,
            step_size_min=0.0,
            step_size_max=1.0,
            etaminus=0.5,
            etaplus=1.2,
        )
        for point in points.values():
            point.clamp_(-FREE_LIMIT, FREE_LIMIT)
    return points
