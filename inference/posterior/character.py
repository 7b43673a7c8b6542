"""What sets each component apart: its attributes, its rows, and how well the attributes hang together."""

import numpy as np
from scipy import sparse

from .draws import Posterior, evenly_spaced

#: Memberships this close to one another count as tied.
TIE = 0.01
MOST_TIED_ROWS = 200
MOST_COUNTED_CELLS = 20_000_000


def contrasts(posterior: Posterior) -> np.ndarray:
    """Weights (component, component) that take from each profile the mean of the other real ones, by use."""
    is_real, own = posterior.phantom_kinds == "", np.eye(len(posterior.components))
    others = (1 - own) * is_real * np.abs(posterior.params["memberships"].to_numpy()).mean(0)
    return own - others / np.maximum(others.sum(1, keepdims=True), 1e-300)


def mean_profiles(posterior: Posterior) -> np.ndarray:
    """The mean (component, attribute) of the draws."""
    return posterior.draws["profiles"].to_numpy().mean((0, 1), dtype=float)


def is_signed(posterior: Posterior) -> bool:
    """Whether a component can speak against an attribute, as well as for it."""
    return bool(posterior.params["profiles"].min() < 0)


def distinctive(posterior: Posterior, top: int, against: bool = False) -> list[np.ndarray]:
    """For each component, the positions of up to ``top`` attributes in which it most exceeds the others.

    A signed weight must point the same way as its lead: "don't care" among causes that say "off" is no "on".
    A phantom has none, since its highest values are noise.
    """
    profiles = mean_profiles(posterior) * (-1 if against else 1)
    leads = contrasts(posterior) @ profiles
    leads = np.minimum(leads, profiles) if is_signed(posterior) else leads
    leads[posterior.phantom_kinds != ""] = 0
    orders = np.argsort(-leads, axis=1, kind="stable")[:, :top]
    return [order[lead[order] > 0] for order, lead in zip(orders, leads, strict=True)]


def typical(posterior: Posterior, top: int) -> np.ndarray:
    """Positions (component, top) of the rows with most of each component.

    Where many rows have all of it, those whose cells agree best with its profile come first.
    """
    memberships = posterior.params["memberships"].to_numpy()
    if posterior.has_all_rows:
        memberships = posterior.draws["memberships"].to_numpy().mean((0, 1), dtype=float)
    top, chosen = min(top, len(memberships)), []
    for values, profile in zip(memberships.T, mean_profiles(posterior), strict=True):
        order = np.argsort(-values, kind="stable")
        n_tied = min(int((values >= values.max() - TIE).sum()), MOST_TIED_ROWS)
        if n_tied > top:
            tied = np.sort(order[:n_tied])
            order = tied[np.argsort(-_agreement(posterior.data.codes(tied), profile), kind="stable")]
        chosen.append(order[:top])
    return np.array(chosen)


def _agreement(codes: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """Each row's correlation (n,) with a profile, up to a factor. A missing cell adds nothing."""
    ones, seen = codes == 1, codes >= 0
    centred = (ones - ones.sum(1, keepdims=True) / np.maximum(seen.sum(1, keepdims=True), 1)) * seen
    return centred @ profile / np.maximum(np.linalg.norm(centred, axis=1), 1e-12)


def coherences(posterior: Posterior, top: int) -> np.ndarray:
    """The mean normalised pointwise mutual information (component,) of pairs of distinctive attributes."""
    leading = distinctive(posterior, top)
    columns, scores = np.unique(np.concatenate(leading)), np.full(len(leading), np.nan)
    if not len(columns):
        return scores
    rows = evenly_spaced(posterior.data.shape[0], max(1, MOST_COUNTED_CELLS // len(columns)))
    held = posterior.data.stored_codes[rows][:, columns]
    codes = held.toarray() if sparse.issparse(held) else np.asarray(held)
    for place, own in enumerate(leading):
        if len(pairs := _pair_scores(codes[:, np.searchsorted(columns, own)])):
            scores[place] = pairs.mean()
    return scores


def _pair_scores(codes: np.ndarray) -> np.ndarray:
    """NPMI (pair,) among the rows that observe both. It is undefined where an attribute never occurs."""
    ones, seen = (codes == 1).astype(float), (codes >= 0).astype(float)
    first, second = np.triu_indices(codes.shape[1], 1)
    alone, n_rows = ones.T @ seen, np.maximum((seen.T @ seen)[first, second], 1)
    both = (ones.T @ ones)[first, second] / n_rows
    by_chance = alone[first, second] * alone[second, first] / n_rows**2
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.select([both == 0, both == 1], [-1.0, 0.0], np.log(by_chance) / np.log(both) - 1)
    return scores[by_chance > 0]
