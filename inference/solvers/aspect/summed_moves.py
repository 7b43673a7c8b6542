"""Moves of the memberships given the profiles, and of the profiles given the memberships."""

import math
from typing import Any

import numpy as np

from ..lanes import WIDTH, aligned_zeros, exp, inlined, kernel, larger, load, log, spread, store
from .summed_lines import LEAST_LOG, chosen_odds, new_scratch, propose, score, sigmoid


@inlined
def _edge(n_cells: int) -> float:
    """The log-odds past which a share explains next to none of this many cells."""
    return max(2.0, math.log(n_cells / 2))


@inlined
def _normalise(logs: np.ndarray, row: int, start: int, stop: int, left_out: int, shares: np.ndarray) -> Any:
    """Fill in the shares of one level without one of them, and take the log of their sum from their logs."""
    height, peak, size = logs.shape[1], spread(-3e38), spread(0)
    for k in range(start, stop):
        if k != left_out:
            peak = larger(peak, load(logs, k * height + row))
    for k in range(start, stop):
        share = spread(0) if k == left_out else exp(larger(load(logs, k * height + row) - peak, LEAST_LOG))
        store(shares, k * WIDTH, share)
        size += share
    scale, excess = 1 / size, log(size)
    for k in range(start, stop):
        store(shares, k * WIDTH, load(shares, k * WIDTH) * scale)
        store(logs, k * height + row, (load(logs, k * height + row) - peak) - excess)


@kernel
def move_rows(
    signs: np.ndarray,
    logs: np.ndarray,
    prior: np.ndarray,
    n_inner: int,
    profiles: np.ndarray,
    lines: np.ndarray,
    stream: np.ndarray,
    memberships: np.ndarray,
) -> None:
    """Move the shares that ``lines`` names, and fill in ``memberships`` (component, padded row).

    Shares have two levels: the first ``n_inner`` components, and the phantoms beside the inner ones' total.
    That total is the last entry of ``prior`` and of ``logs`` (component + 1, padded row), which holds the
    logarithms of sizes that the shares are proportional to. ``signs`` is (group, padded column, lane).
    """
    (n_components, height), edge = memberships.shape, _edge(profiles.shape[1])
    size = n_components + 1
    shares, base, scratch = aligned_zeros(size * WIDTH), aligned_zeros(size * WIDTH), new_scratch()
    for group in range(len(signs)):
        row = group * WIDTH
        for index in range(len(lines) + 1):
            moved = lines[index] if index < len(lines) else -1
            _normalise(logs, row, 0, n_inner, moved, shares)
            _normalise(logs, row, n_inner, size, moved, shares)
            inside = load(shares, n_components * WIDTH)
            for k in range(n_components):
                store(base, k * WIDTH, load(shares, k * WIDTH) * (inside if k < n_inner else spread(1)))
            if moved < 0:
                break
            reach, shift, beta = spread(1), spread(0), spread(0)
            if moved < n_inner:
                reach = inside
                for k in range(n_inner, n_components):
                    shift += load(base, k * WIDTH) * profiles[k, 0]
            for k in range(0 if moved < n_inner else n_inner, n_inner if moved < n_inner else size):
                if k != moved:
                    beta += load(prior, k * height + row)
            at = moved * height + row
            propose(load(logs, at), load(prior, at), beta, edge, stream, scratch)
            score(signs[group], base, profiles, moved, (reach, shift, spread(1)), scratch)
            store(logs, at, chosen_odds(stream, scratch))
        for k in range(n_components):
            store(memberships, k * height + row, load(base, k * WIDTH))


@kernel
def move_columns(
    signs: np.ndarray,
    odds: np.ndarray,
    prior: np.ndarray,
    memberships: np.ndarray,
    lines: np.ndarray,
    stream: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Move the log-``odds`` (free component, padded column) that ``lines`` names, and fill in their chances.

    ``prior`` is (ones or zeros, free component, padded column), ``chances`` the same for all components,
    and ``signs`` (group, padded row, lane).
    """
    (n_components, width), edge = chances[0].shape, _edge(memberships.shape[1])
    base, scratch = aligned_zeros(n_components * WIDTH), new_scratch()
    for group in range(width // WIDTH):
        for k in range(len(odds)):
            _set_chances(chances, odds, k * width + group * WIDTH)
        for moved in lines:
            for k in range(n_components):
                store(base, k * WIDTH, load(chances, k * width + group * WIDTH) * (k != moved))
            at = moved * width + group * WIDTH
            propose(load(odds, at), load(prior, at), load(prior, prior[0].size + at), edge, stream, scratch)
            score(signs[group], base, memberships, moved, (spread(1), spread(0), spread(0)), scratch)
            store(odds, at, chosen_odds(stream, scratch))
            _set_chances(chances, odds, at)


@inlined
def _set_chances(chances: np.ndarray, odds: np.ndarray, at: int) -> None:
    store(chances, at, sigmoid(load(odds, at)))
    store(chances, chances[0].size + at, sigmoid(0 - load(odds, at)))
