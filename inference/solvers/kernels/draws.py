"""Random draws on the lanes: choices, Poisson counts, and the logarithms of Gammas."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ...runtime.kernels import uncounted
from .lanes import (
    WIDTH,
    exp,
    inlined,
    intrinsic,
    kernel,
    larger,
    load,
    log,
    smaller,
    spread,
    store,
    uniform,
    where,
)

# exp(-rate) is the first term of a Poisson distribution, and must stay well within float32.
LARGEST_RATE = 60


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    """Lane WIDTH stands for a zero."""
    order = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), lanes)
    return builder.shuffle_vector(vector, ir.Constant(vector.type, [0.0] * WIDTH), order)


@intrinsic
def running_total(_: Any, value: Any) -> Any:
    """Each lane plus all those before it."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, shift = args[0], 1
        while shift < WIDTH:
            earlier = [lane - shift if lane >= shift else WIDTH for lane in range(WIDTH)]
            vector, shift = builder.fadd(vector, _shuffled(builder, vector, earlier)), 2 * shift
        return vector

    return value(value), generate


@intrinsic
def last(_: Any, value: Any) -> Any:
    """The last lane's value, in every lane."""
    return value(value), lambda context, builder, _, args: _shuffled(builder, args[0], [WIDTH - 1] * WIDTH)


@intrinsic
def count(_: Any, mask: Any) -> Any:
    """The number of lanes in which a comparison holds."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.ctpop(builder.bitcast(args[0], ir.IntType(WIDTH)))
        return builder.zext(bits, context.get_value_type(types.intp))

    return types.intp(mask), generate


@uncounted
def choose(weights: Any, table: Any, start: int, width: int, level: Any, room: Any) -> int:
    """A place in proportion to ``weights[:width] * table[start:start + width]``, at a uniform ``level``."""
    running = running_total(load(weights, 0) * load(table, start))
    if width == WIDTH:
        return count(running < last(running) * level)
    store(room, 0, running)
    for at in range(WIDTH, width, WIDTH):
        running = last(running) + running_total(load(weights, at) * load(table, start + at))
        store(room, at, running)
    target, place = last(running) * level, 0
    for at in range(0, width, WIDTH):
        place += count(load(room, at) < target)
    return place


@kernel
def poissons(rates: np.ndarray, stream: np.ndarray, seed: int) -> np.ndarray:
    """For float32 ``rates`` whose last axis is padded: by inversion, which is quick where they are small."""
    # Numba keeps a generator of its own for each thread, apart from NumPy's.
    np.random.seed(seed)  # noqa: NPY002
    counts = np.empty_like(rates)
    for at in range(0, rates.size, WIDTH):
        rate = where(load(rates, at) > LARGEST_RATE, 0, load(rates, at))
        chance, found, step = exp(0 - rate), spread(0), np.float32(0)
        left = uniform(stream) - chance
        while count(left > 0):
            found += where(left > 0, 1, 0)
            step += np.float32(1)
            chance = larger(chance * rate * (np.float32(1) / step), 1e-30)
            # Rounding can leave a remainder that the tail never covers.
            left = where(chance < 1e-9 * smaller(step - rate, 1), 0, left - chance)
        store(counts, at, found)
    flat_rates, flat = rates.reshape(-1), counts.reshape(-1)
    for at in range(len(flat)):
        if flat_rates[at] > LARGEST_RATE:
            flat[at] = np.random.poisson(flat_rates[at])  # noqa: NPY002
    return counts


@inlined
def _curvature(y: Any) -> Any:
    """exp(y) - 1 - y, which a large shape multiplies."""
    series = y * y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720)))))
    return where(y * y < 0.09, series, exp(y) - 1 - y)


@uncounted
def log_gamma_draw(shape: Any, stream: np.ndarray) -> Any:
    """Cheng's rejection method at one more than the shape, scaled down."""
    raised = shape + 1
    width, found, waiting = exp(-0.5 * log(2 * raised - 1)), spread(0), spread(1)
    while count(waiting > 0):
        first = uniform(stream)
        odds = log(first / (1 - first))
        height = odds - raised * _curvature(width * odds) - math.log(4)
        found = where(waiting > 0, width * odds, found)
        waiting = where(log(first * first * uniform(stream)) < height, 0, waiting)
    return found + log(raised) + log(uniform(stream)) / shape


@kernel
def log_gammas(shapes: np.ndarray, stream: np.ndarray) -> np.ndarray:
    """For float32 ``shapes`` whose last axis is padded."""
    logs = np.empty_like(shapes)
    for at in range(0, shapes.size, WIDTH):
        store(logs, at, log_gamma_draw(load(shapes, at), stream))
    return logs
