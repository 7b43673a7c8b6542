"""Which components all chains or restarts share."""

from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..posterior.draws import Posterior
from ..posterior.roles import empty_components
from ..posterior.similarity import similarity
from .agreement import disputed_rows
from .structure import columns_are_related

#: Two components are the same one when their similarity is at least this.
SAME_COMPONENT = 0.9

_STRUCTURE = WeakKeyDictionary[Posterior, bool]()


def has_structure(posterior: Posterior) -> bool:
    """Whether the table is more than noise. Several checks ask, and the answer takes a pass over it."""
    if posterior not in _STRUCTURE:
        _STRUCTURE[posterior] = columns_are_related(posterior.data)
    return _STRUCTURE[posterior]


def duplicates(posterior: Posterior) -> list[tuple[int, int]]:
    """The places of pairs of components in use whose profiles are all but equal."""
    if posterior.bound.model.symmetry == "rotation":
        return []
    profiles, in_use = posterior.params["profiles"].to_numpy(), ~empty_components(posterior.estimate())
    alike = 0.1 * np.sqrt((profiles[in_use] ** 2).sum() / max(1, in_use.sum()))
    pairs = combinations(np.flatnonzero(in_use).tolist(), 2)
    return [pair for pair in pairs if np.linalg.norm(profiles[pair[0]] - profiles[pair[1]]) <= alike]


def says_nothing(posterior: Posterior) -> np.ndarray:
    """A mask (component,) of those that are empty or duplicates."""
    places = np.arange(posterior.bound.n_components)
    return empty_components(posterior.estimate()) | np.isin(places, duplicates(posterior))


def n_runs(posterior: Posterior) -> int:
    """How many chains or restarts there are to compare."""
    is_sampled = posterior.run.kind == "mcmc"
    return posterior.draws.sizes["chain"] if is_sampled else len(posterior.run.restart_similarities)


def stability_table(posterior: Posterior) -> pd.DataFrame:
    if n_runs(posterior) < 2:
        raise ValueError(
            "Stability compares chains or restarts, and this fit has no record of more than one. Fit again "
            "with Gibbs(), or EM() or MAP(), keeping at least two chains or restarts."
        )
    is_sampled = posterior.run.kind == "mcmc"
    agreement, n_sharing = _of_chains(posterior) if is_sampled else _of_restarts(posterior)
    n_disputed = disputed_rows(posterior.draws["memberships"].to_numpy()).sum(0)
    stable = (agreement >= SAME_COMPONENT) & (n_disputed == 0) & ~says_nothing(posterior)
    # Restarts agree on the strongest accident of a table of noise as readily as on a pattern.
    if posterior.bound.n_components > 1 and not has_structure(posterior):
        stable[:] = False
    columns = {
        "share": np.abs(posterior.params["memberships"].to_numpy()).mean(0),
        "agreement": agreement,
        "found_in": n_sharing,
        "runs": n_runs(posterior),
        "stable": stable,
        "disputed_rows": n_disputed,
    }
    return pd.DataFrame(columns, posterior.components)


def stable_components(posterior: Posterior) -> np.ndarray | None:
    """A mask (component,), or None if there is nothing to compare."""
    return stability_table(posterior)["stable"].to_numpy() if n_runs(posterior) > 1 else None


def _of_chains(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Components are compared under the labels that they have, since those are what the intervals pool."""
    n_chains = posterior.draws.sizes["chain"]
    means = [
        {name: posterior.draws[name].to_numpy()[chain].mean(0, float) for name in ("profiles", "memberships")}
        for chain in range(n_chains)
    ]
    alike = np.ones((n_chains, n_chains, posterior.bound.n_components))
    for first, second in combinations(range(n_chains), 2):
        alike[first, second] = alike[second, first] = similarity(means[first], means[second]).diagonal()
    return alike.min((0, 1)), np.array([_n_all_alike(each) for each in (alike >= SAME_COMPONENT).T])


def _n_all_alike(links: np.ndarray) -> int:
    """The size of a group in which every pair is linked, left by dropping the least linked in turn."""
    while not links.all():
        kept = np.arange(len(links)) != links.sum(1).argmin()
        links = links[kept][:, kept]
    return len(links)


def _of_restarts(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    alike = np.array(posterior.run.restart_similarities)
    return alike.min(0), (alike >= SAME_COMPONENT).sum(0)
