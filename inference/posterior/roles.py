"""Which of a fit's components are empty, and which are phantoms."""

import numpy as np

from ppl_models import AspectBernoulli, BinaryMatrix
from ppl_models.bound import Bound
from ppl_models.joint import Joint
from ppl_models.known import PHANTOM_PROFILES, Known
from ppl_models.statement import Likelihood

from ..solvers.contract import Arrays

# An absence phantom has under this share of the table's density; a presence phantom, of its share of zeros.
MOST_DENSITY = 0.4
# What it adds to the column means is under this share of what a typical aspect adds.
MOST_CHARACTER = 0.15


def empty_components(params: Arrays) -> np.ndarray:
    """A mask (component,) of those that one row at most uses, or that say nothing of any attribute."""
    memberships = np.abs(params["memberships"])
    use, n_users = memberships.mean(0), (memberships > 0.3 * memberships.max()).sum(0)
    empty = (use <= 0.1 * use.mean()) & (n_users <= 1)
    # Where memberships sum to 1, a profile of zeros is a phantom, which says a great deal.
    if not np.allclose(memberships.sum(1), 1, atol=1e-3):
        strength = np.abs(params["profiles"]).max(1)
        empty |= strength <= 0.1 * strength.max()
    return empty


def find_phantoms(bound: Bound, data: BinaryMatrix, params: Arrays) -> np.ndarray:
    """For each component (component,): "absence", "presence", or "" for one that is no phantom."""
    kinds, known = np.full(bound.n_components, "", dtype=object), bound.known
    if not bound.has_aspects:
        return kinds
    seen = data.column_observed > 0
    # Where repeat visits account for what was missed, a blank aspect stands for sites that are truly poor.
    if seen.any() and bound.rows_are_units:
        profiles = params["profiles"][:, seen]
        means = data.column_ones[seen] / data.column_observed[seen]
        shares, in_use = params["memberships"].mean(0), ~empty_components(params)
        kinds[in_use & _is_blank(profiles, means, shares)] = "absence"
        kinds[in_use & _is_blank(1 - profiles, 1 - means, shares)] = "presence"
    kinds[list(known.names)] = ""
    if (kinds[: known.n_real] != "").all():
        # Noise needs something to be the noise of.
        kinds[:] = ""
    kinds[known.n_real :] = known.phantoms
    return kinds


def may_pin_phantoms(bound: Bound) -> bool:
    """A prior that the user sets is used as given."""
    if bound.likelihood != Likelihood.of(AspectBernoulli):
        return False
    usual = Joint(
        AspectBernoulli(bound.n_components),
        bound.shape,
        bound.density,
        bound.known,
        bound.terms,
        bound.of_format_2,
    )
    return bound.parameters == usual.parameters


def with_found_phantoms(bound: Bound, data: BinaryMatrix, params: Arrays) -> tuple[Bound, Arrays]:
    """The model with an aspect pinned for each new kind of phantom in a mode, and the mode to match."""
    kinds, use = find_phantoms(bound, data, params), params["memberships"].mean(0)
    new = [kind for kind in PHANTOM_PROFILES if kind in kinds and kind not in bound.known.phantoms]
    return with_pinned(bound, params, {kind: int(np.argmax(use * (kinds == kind))) for kind in new})


def faintest_aspect(known: Known, data: BinaryMatrix, params: Arrays, kind: str) -> tuple[int, int] | None:
    """The aspect in use that is faint enough for a phantom of this kind, if any, and its free values.

    Those are the columns in which it explains a cell that a phantom could not.
    """
    blank = PHANTOM_PROFILES[kind]
    marks = np.abs(params["profiles"][:, data.column_observed > 0] - blank)
    levels = np.where(empty_components(params), np.inf, marks.mean(1))[: known.n_real]
    levels[list(known.names)] = np.inf
    aspect = int(levels.argmin())
    if (
        kind in known.phantoms
        or known.n_real < 2
        or levels[aspect] >= MOST_DENSITY * abs(data.density - blank)
    ):
        return None
    return aspect, int((marks[aspect] * params["memberships"][:, aspect].sum() >= 1).sum())


def with_pinned(bound: Bound, params: Arrays, aspects: dict[str, int]) -> tuple[Bound, Arrays]:
    """The model and its mode, with these aspects as phantoms of these kinds."""
    found, n_real = list(aspects.values()), bound.known.n_real
    order = [*np.delete(np.arange(n_real), found), *found, *range(n_real, bound.n_components)]
    profiles = params["profiles"].copy()
    profiles[found] = np.reshape([PHANTOM_PROFILES[kind] for kind in aspects], (-1, 1))
    mode = {"profiles": profiles[order], "memberships": params["memberships"][:, order]}
    return bound.with_found(tuple(aspects)), mode


def _is_blank(profiles: np.ndarray, column_means: np.ndarray, shares: np.ndarray) -> np.ndarray:
    is_faint = profiles.mean(1) < MOST_DENSITY * column_means.mean()
    if is_faint.all():
        return ~is_faint
    character = np.linalg.norm(np.maximum(profiles - column_means, 0), axis=1)
    typical = np.average(character[~is_faint], weights=shares[~is_faint] + 1e-30)
    return is_faint & (character <= MOST_CHARACTER * typical)
