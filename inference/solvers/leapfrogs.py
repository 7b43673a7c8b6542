"""Hamiltonian paths of a Dirichlet regression's coefficients.

The slopes are approximate and in float32. That can cost a path its acceptance, but not the chain its target.
"""

import math
from typing import Any

import numpy as np

from ppl_models.arguments import CONCENTRATION_RANGE

from .lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
    exp,
    inlined,
    kernel,
    larger,
    load,
    log,
    smaller,
    spread,
    store,
    total,
)

LOWEST, HIGHEST = map(math.log, CONCENTRATION_RANGE)


@kernel
def leapfrogs(
    start: np.ndarray,
    push: np.ndarray,
    roots: np.ndarray,
    step: float,
    n_leaps: int,
    design: np.ndarray,
    counts: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and momenta (category, n) at the path's end.

    ``roots`` (category, n, n) turn momenta into moves. ``design`` is (n, padded row), and ``counts``
    (category + 1, padded row) ends with the totals. The normal prior has ``mean`` and ``precision`` (n,).
    """
    points, momenta, (size, n_terms) = start.copy(), push.copy(), start.shape
    values, sums = aligned_zeros(size * WIDTH), aligned_zeros(size * n_terms * WIDTH)
    for leap in range(n_leaps + 1):
        _sum_slopes(points, design, counts, values, sums)
        kick = step if 0 < leap < n_leaps else step / 2
        for k in range(size):
            for i in range(n_terms):
                slope = total(load(sums, (k * n_terms + i) * WIDTH)) - precision[i] * (points[k, i] - mean[i])
                for j in range(n_terms):
                    momenta[k, j] += kick * slope * roots[k, i, j]
            for i in range(n_terms if leap < n_leaps else 0):
                for j in range(n_terms):
                    points[k, i] += step * roots[k, i, j] * momenta[k, j]
    return points, momenta


@inlined
def _sum_slopes(points: Any, design: Any, counts: Any, values: Any, sums: Any) -> None:
    (size, n_terms), height = points.shape, design.shape[1]
    sums[:] = 0
    for row in range(0, height, WIDTH):
        whole = spread(0)
        for k in range(size):
            logs = spread(0)
            for i in range(n_terms):
                logs += load(design, i * height + row) * points[k, i]
            store(values, k * WIDTH, exp(smaller(larger(logs, LOWEST), HIGHEST)))
            whole += load(values, k * WIDTH)
        pull = digamma_gap(whole, load(counts, size * height + row))
        for k in range(size):
            value = load(values, k * WIDTH)
            slope = value * (digamma_gap(value, load(counts, k * height + row)) - pull)
            for i in range(n_terms):
                add_to(sums, (k * n_terms + i) * WIDTH, slope * load(design, i * height + row))


@inlined
def digamma_gap(start: Any, count: Any) -> Any:
    """digamma(start + count) - digamma(start), by two steps of its recurrence and then its series."""
    end = start + count
    near, far = 1 / (start + 1.5), 1 / (end + 1.5)
    steps = (2 * start + 1) / (start * (start + 1)) - (2 * end + 1) / (end * (end + 1))
    return log(1 + count * near) + (far * far - near * near) * (1 / 24) + steps
