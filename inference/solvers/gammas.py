"""The logarithms of Gamma draws, WIDTH at a time. Small shapes underflow in any other form."""

import math
from typing import Any

import numpy as np

from .lanes import WIDTH, exp, inlined, kernel, load, log, spread, store, total, uniform, where


@inlined
def _curvature(y: Any) -> Any:
    """exp(y) - 1 - y, which a large shape multiplies."""
    series = y * y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720)))))
    return where(y * y < 0.09, series, exp(y) - 1 - y)


@kernel
def log_gammas(shapes: np.ndarray, stream: np.ndarray) -> np.ndarray:
    """For float32 ``shapes`` whose last axis is padded: Cheng's rejection method at one more, scaled down."""
    logs = np.empty_like(shapes)
    for at in range(0, shapes.size, WIDTH):
        shape = load(shapes, at)
        raised = shape + 1
        width, found, waiting = exp(-0.5 * log(2 * raised - 1)), spread(0), spread(1)
        while total(waiting) > 0:
            first = uniform(stream)
            odds = log(first / (1 - first))
            height = odds - raised * _curvature(width * odds) - math.log(4)
            found = where(waiting > 0, width * odds, found)
            waiting = where(log(first * first * uniform(stream)) < height, 0, waiting)
        store(logs, at, found + log(raised) + log(uniform(stream)) / shape)
    return logs
