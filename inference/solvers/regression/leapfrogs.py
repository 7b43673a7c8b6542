"""The linear algebra of a Hamiltonian path, for all blocks at once.

A design is the three arrays of a CSR matrix. A triangle has each row's entries up to the diagonal, one after
another, and ``starts`` says where the rows begin.
"""

from typing import Any

import numpy as np

from ..kernels.lanes import WIDTH, add_to, inlined, kernel, load, load_one, spread, store

Design = tuple[np.ndarray, np.ndarray, np.ndarray]


def entries_of(design: Any) -> Design:
    return design.indptr.astype(np.int64), design.indices.astype(np.int32), design.data.astype(np.float32)


@kernel
def predict(starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The linear predictors (row, block) of coefficients (column, block)."""
    size = values.shape[1]
    found = np.empty((len(starts) - 1, size), np.float32)
    for row in range(len(found)):
        for lane in range(0, size, WIDTH):
            running = spread(0)
            for entry in range(starts[row], starts[row + 1]):
                running += load_one(weights, entry) * load(values, columns[entry] * size + lane)
            store(found, row * size + lane, running)
    return found


@inlined
def _coloured(starts: np.ndarray, root: np.ndarray, white: np.ndarray, values: np.ndarray) -> None:
    """Add the triangle times ``white``. Two sums are kept, so that neither waits for itself."""
    size = white.shape[1]
    for row in range(len(white)):
        first, stop = starts[row], starts[row + 1]
        for lane in range(0, size, WIDTH):
            at = (row + 1 - stop) * size + lane
            even, odd = spread(0), spread(0)
            for entry in range(first, stop - 1, 2):
                even += load_one(root, entry) * load(white, at + entry * size)
                odd += load_one(root, entry + 1) * load(white, at + (entry + 1) * size)
            if (stop - first) % 2:
                even += load_one(root, stop - 1) * load(white, at + (stop - 1) * size)
            add_to(values, row * size + lane, even + odd)


@kernel
def leap(
    slopes: np.ndarray,
    white: np.ndarray,
    momenta: np.ndarray,
    kick: np.ndarray,
    drift: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    root_starts: np.ndarray,
    root: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    shape_starts: np.ndarray,
    shapes: np.ndarray,
    stretch: np.ndarray,
) -> np.ndarray:
    """Move ``momenta`` and then ``white`` (column, block) in place, and return the new predictors.

    ``slopes`` (row, block) are the log-likelihood's in the predictors, and the lengths ``kick`` and ``drift``
    are (block,). Coefficients are ``centres`` plus the triangle ``root`` times ``white``, whose prior has
    ``precisions`` like it. The triangles ``shapes`` (group of lanes, entry, lane) turn slopes into momenta,
    and transposed momenta into moves, both after the factors ``stretch``.
    """
    (n_columns, size), n_entries = white.shape, shapes.shape[1]
    by_value, by_white, moves = np.zeros_like(white), np.empty_like(white), np.zeros_like(white)
    for lane in range(0, size, WIDTH):
        for row in range(len(slopes)):
            slope = load(slopes, row * size + lane)
            for entry in range(starts[row], starts[row + 1]):
                add_to(by_value, columns[entry] * size + lane, slope * load_one(weights, entry))
        for row in range(n_columns):
            store(
                by_white,
                row * size + lane,
                0 - load(white, row * size + lane) * load(precisions, row * size + lane),
            )
            slope, at = load(by_value, row * size + lane), (row + 1 - root_starts[row + 1]) * size + lane
            for entry in range(root_starts[row], root_starts[row + 1]):
                add_to(by_white, at + entry * size, slope * load_one(root, entry))
        for row in range(n_columns):
            own, first, stop = row * size + lane, shape_starts[row], shape_starts[row + 1]
            store(by_white, own, load(by_white, own) * load(stretch, own))
            push, at, base = spread(0), (row + 1 - stop) * size + lane, lane * n_entries
            for entry in range(first, stop):
                push += load(shapes, base + entry * WIDTH) * load(by_white, at + entry * size)
            momentum = load(momenta, own) + push * load(kick, lane)
            store(momenta, own, momentum)
            for entry in range(first, stop):
                add_to(moves, at + entry * size, momentum * load(shapes, base + entry * WIDTH))
        for own in range(lane, white.size, size):
            add_to(white, own, load(moves, own) * load(stretch, own) * load(drift, lane))
            store(by_value, own, spread(centres[own // size]))
    _coloured(root_starts, root, white, by_value)
    return predict(starts, columns, weights, by_value)


@kernel
def information(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    by_row: np.ndarray,
    n_columns: int,
    n_coupled: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The design's products under weights (row, block): among the first columns, and of each with itself."""
    size = by_row.shape[1]
    among, own = np.zeros((n_coupled, n_coupled, size), np.float32), np.zeros((n_columns, size), np.float32)
    for row in range(len(by_row)):
        for lane in range(0, size, WIDTH):
            for entry in range(starts[row], starts[row + 1]):
                column, weight = columns[entry], load(by_row, row * size + lane) * weights[entry]
                add_to(own, column * size + lane, weight * weights[entry])
                for other in range(starts[row], starts[row + 1] if column < n_coupled else 0):
                    if columns[other] < n_coupled:
                        add_to(
                            among,
                            (column * n_coupled + columns[other]) * size + lane,
                            weight * weights[other],
                        )
    return among, own
