"""Hamiltonian paths of a regression's coefficients.

The slopes are approximate and in float32. That can cost a path its acceptance, but not the chain its target.
"""

import math
from typing import Any

import numpy as np

from ppl_models.arguments import CONCENTRATION_RANGE

from ..kernels.lanes import (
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
#: The families of `regression`.
DIRICHLET, CLASSES, BETA = range(3)


@kernel
def leapfrogs(
    family: int,
    start: np.ndarray,
    push: np.ndarray,
    roots: np.ndarray,
    step: float,
    n_leaps: int,
    design: np.ndarray,
    evidence: np.ndarray,
    mean: np.ndarray,
    precision: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and momenta (category, n) at the path's end.

    ``roots`` (category, n, n) turn momenta into moves, and ``design`` is (n, padded row). ``evidence`` is
    counts (category + 1, padded row) that end with the totals, or for Betas the four parts of their logits
    one under another. The normal prior has ``mean`` and ``precision`` (n,).
    """
    points, momenta, (size, n_terms) = start.copy(), push.copy(), start.shape
    values, sums = aligned_zeros(size * WIDTH), aligned_zeros(size * n_terms * WIDTH)
    for leap in range(n_leaps + 1):
        sums[:] = 0
        if family == BETA:
            _slopes_of_logits(points, design, evidence, sums)
        else:
            _slopes_of_counts(family, points, design, evidence, values, sums)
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
def _slopes_of_counts(family: int, points: Any, design: Any, counts: Any, values: Any, sums: Any) -> None:
    (size, n_terms), height = points.shape, design.shape[1]
    for row in range(0, height, WIDTH):
        whole = spread(0)
        for k in range(size):
            logs = spread(0)
            for i in range(n_terms):
                logs += load(design, i * height + row) * points[k, i]
            store(values, k * WIDTH, _concentration(logs) if family == DIRICHLET else exp(logs))
            whole += load(values, k * WIDTH)
        n_all = load(counts, size * height + row)
        pull = digamma_gap(whole, n_all) if family == DIRICHLET else n_all / whole
        for k in range(size):
            value, count = load(values, k * WIDTH), load(counts, k * height + row)
            slope = (value * digamma_gap(value, count) if family == DIRICHLET else count) - value * pull
            for i in range(n_terms):
                add_to(sums, (k * n_terms + i) * WIDTH, slope * load(design, i * height + row))


@inlined
def _slopes_of_logits(points: Any, design: Any, evidence: Any, sums: Any) -> None:
    (size, n_terms), height = points.shape, design.shape[1]
    part = size * height
    for row in range(0, height, WIDTH):
        for k in range(size):
            half, at = spread(0), k * height + row
            for i in range(2, n_terms):
                half += load(design, i * height + row) * points[k, i]
            alpha, beta = _concentration(half + points[k, 0]), _concentration(0 - half + points[k, 1])
            on = alpha * (digamma_gap(alpha, beta) + load(evidence, at)) - load(evidence, 2 * part + at)
            off = beta * (digamma_gap(beta, alpha) + load(evidence, part + at)) - load(
                evidence, 3 * part + at
            )
            for i in range(n_terms):
                slope = on if i == 0 else off if i == 1 else on - off
                add_to(sums, (k * n_terms + i) * WIDTH, slope * load(design, i * height + row))


@inlined
def _concentration(logs: Any) -> Any:
    return exp(smaller(larger(logs, LOWEST), HIGHEST))


@inlined
def digamma_gap(start: Any, count: Any) -> Any:
    """digamma(start + count) - digamma(start), by two steps of its recurrence and then its series."""
    end = start + count
    near, far = 1 / (start + 1.5), 1 / (end + 1.5)
    steps = (2 * start + 1) / (start * (start + 1)) - (2 * end + 1) / (end * (end + 1))
    return log(1 + count * near) + (far * far - near * near) * (1 / 24) + steps
