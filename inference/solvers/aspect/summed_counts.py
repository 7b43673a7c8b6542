"""Drawing every cell's aspect given the parameters, and keeping only the counts."""

import numpy as np

from ..lanes import WIDTH, add_to, aligned_zeros, kernel, load, load_one, spread, store, total, uniform, where


@kernel
def count_aspects(
    codes: np.ndarray,
    memberships: np.ndarray,
    chances: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    stream: np.ndarray,
) -> None:
    """Fill ``by_row`` and ``by_column`` for the ``codes`` (row, padded column).

    ``memberships`` and ``by_row`` are (component, padded row). The ``chances`` of a one and of a zero, and
    ``by_column``, are (2, component, padded column).
    """
    (n_components, height), width, zeros = memberships.shape, codes.shape[1], chances[0].size
    cumulative, tally = aligned_zeros(n_components * WIDTH), aligned_zeros(n_components * WIDTH)
    by_column[:] = 0
    for row in range(len(codes)):
        for column in range(0, width, WIDTH):
            x, running = load(codes, row * width + column), spread(0)
            for k in range(n_components):
                at = k * width + column
                chance = where(x > 0, load(chances, at), load(chances, zeros + at))
                running += load_one(memberships, k * height + row) * chance
                store(cumulative, k * WIDTH, running)
            # A cell that no aspect can explain in float32 goes to the last one.
            target, waiting = running * uniform(stream), where(x < 0, 0, 1)
            for k in range(n_components):
                taken = waiting
                if k < n_components - 1:
                    taken = where(load(cumulative, k * WIDTH) > target, waiting, 0)
                waiting -= taken
                add_to(tally, k * WIDTH, taken)
                add_to(by_column, k * width + column, taken * x)
                add_to(by_column, zeros + k * width + column, taken - taken * x)
        for k in range(n_components):
            by_row[k, row] = total(load(tally, k * WIDTH))
            store(tally, k * WIDTH, spread(0))
