"""Redrawing every cell's aspect, WIDTH cells at a time.

Cells that share neither a row nor a column are independent given the rest, so a diagonal of a square tile
can be redrawn at once and the sampler stays exact. Codes and aspects are stored diagonal by diagonal:
entry (group, shift, column) belongs to row ``group * WIDTH + (column + shift) % WIDTH``.
"""

import numpy as np

from ..kernels.lanes import (
    WIDTH,
    add_to,
    aligned_zeros,
    kernel,
    load,
    load_one,
    spread,
    store,
    total,
    uniform,
    where,
)

NO_ASPECT = -1


@kernel
def skewed(codes: np.ndarray) -> np.ndarray:
    """Codes (n, T) by diagonals, filled up to whole tiles with missing cells."""
    n_rows, n_columns = codes.shape
    result = np.full((-(-n_rows // WIDTH), WIDTH, -(-n_columns // WIDTH) * WIDTH), -1, np.int8)
    for row in range(n_rows):
        for column in range(n_columns):
            result[row // WIDTH, (row - column) & (WIDTH - 1), column] = codes[row, column]
    return result


@kernel
def redraw(
    codes: np.ndarray,
    aspects: np.ndarray,
    row_counts: np.ndarray,
    column_counts: np.ndarray,
    row_prior: np.ndarray,
    column_prior: np.ndarray,
    collapsed: int,
    n_sweeps: int,
    nesting: tuple[int, float],
    stream: np.ndarray,
) -> None:
    """Redraw the aspects in place, keeping the counts of cells by aspect up to date.

    Row arrays are (component, row) and column arrays (ones or zeros, component, column), both padded. If
    ``collapsed`` is 1, memberships and profiles are integrated out and the priors hold their concentrations.
    If it is 0, the priors hold the memberships and profiles themselves. ``nesting`` is the number of leading
    aspects whose total share has a concentration of its own, and that concentration: (0, 0.0) for none.
    """
    n_groups, _, width = codes.shape
    (n_components, height), zeros = row_counts.shape, column_counts[0].size
    # A group's row counts and priors, twice over, so that a load at an offset rotates them.
    counts, priors = aligned_zeros(2 * n_components * WIDTH), aligned_zeros(2 * n_components * WIDTH)
    cumulative = aligned_zeros(n_components * WIDTH)
    counted, (n_inner, signal) = spread(collapsed), nesting
    for group in range(n_sweeps * n_groups):
        group %= n_groups
        for k in range(n_components):
            store(counts, 2 * k * WIDTH, load(row_counts, k * height + group * WIDTH))
            store(priors, 2 * k * WIDTH, load(row_prior, k * height + group * WIDTH))
            store(priors, (2 * k + 1) * WIDTH, load(row_prior, k * height + group * WIDTH))
        for shift in range(WIDTH):
            for column in range(0, width, WIDTH):
                cell = (group * WIDTH + shift) * width + column
                x, old = load(codes, cell), load(aspects, cell)
                running, label = spread(0), spread(0)
                inner_weight = spread(1)
                if n_inner:
                    n_cells, inner_prior = where(old < n_inner, -1, 0), spread(0)
                    for k in range(n_inner):
                        n_cells += load(counts, 2 * k * WIDTH)
                        inner_prior += load(priors, 2 * k * WIDTH + shift)
                    inner_weight = (n_cells + signal) / (n_cells + inner_prior)
                for k in range(n_components):
                    at, own = k * width + column, where(old == label, 1, 0)
                    n_ones, n_zeros = load(column_counts, at), load(column_counts, zeros + at)
                    alpha, beta = load(column_prior, at), load(column_prior, zeros + at)
                    share = counted * (load(counts, 2 * k * WIDTH) - own) + load(
                        priors, 2 * k * WIDTH + shift
                    )
                    alike = counted * (where(x > 0, n_ones, n_zeros) - own) + where(x > 0, alpha, beta)
                    if k < n_inner:
                        share *= inner_weight
                    running += share * alike / (counted * (n_ones + n_zeros - own) + (alpha + beta))
                    store(cumulative, k * WIDTH, running)
                    label += 1
                target, new = running * uniform(stream), spread(0)
                for k in range(n_components - 1):
                    new += where(load(cumulative, k * WIDTH) < target, 1, 0)
                new = where(x < 0, NO_ASPECT, new)
                store(aspects, cell, new)
                label = spread(0)
                for k in range(n_components):
                    at, change = k * width + column, where(new == label, 1, 0) - where(old == label, 1, 0)
                    add_to(counts, 2 * k * WIDTH, change)
                    add_to(column_counts, at, change * x)
                    add_to(column_counts, zeros + at, change - change * x)
                    label += 1
            for k in range(n_components):
                counts[(2 * k + 1) * WIDTH] = counts[2 * k * WIDTH]
                store(counts, 2 * k * WIDTH, load(counts, 2 * k * WIDTH + 1))
        for k in range(n_components):
            store(row_counts, k * height + group * WIDTH, load(counts, 2 * k * WIDTH))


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
