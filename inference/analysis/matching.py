"""Components across chains, restarts and fits."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from ..diagnostics.stability import stability_table
from ..posterior.similarity import best_pairs, profile_similarity
from ..result import Fit
from ..solvers.contract import Arrays
from .arguments import require_fit


def stability(result: Fit) -> pd.DataFrame:
    """Say which components all of a fit's chains, or all of its restarts, share.

    Returns
    -------
    DataFrame
        A row for each component. "share" is its mean membership. "agreement" is its least similarity, in
        profile and in memberships, between two chains or between the best restart and another. It was
        "found_in" so many of the "runs". "disputed_rows" counts the rows that sit in it (over half) in a
        tenth of the other chains' draws, and never in one chain's. It is "stable" if the agreement is at
        least 0.9, no row is disputed, it is neither empty nor a duplicate, and the table is not mere noise.
    """
    require_fit(result)
    return stability_table(result.core)


def match_components(result_a: Fit, result_b: Fit) -> pd.DataFrame:
    """Pair the components of two fits by their profiles, over the attributes that both have.

    The fits may differ in their rows, their method and their number of components.

    Returns
    -------
    DataFrame
        "component_a", "component_b" and their "similarity": the cosine between what the two profiles add to
        the average row, where 0.9 or more marks the same component. The best one-to-one pairs come first.
        Then each component that the larger fit has left over follows, with its nearest in the other.
    """
    require_fit(result_a)
    require_fit(result_b)
    alike = similarities_of(result_a, result_b)
    pairs = list(zip(*best_pairs(alike), strict=True))
    ours, theirs = map(set, zip(*pairs, strict=True))
    pairs += [(a, alike[a].argmax()) for a in range(alike.shape[0]) if a not in ours]
    pairs += [(alike[:, b].argmax(), b) for b in range(alike.shape[1]) if b not in theirs]
    in_a, in_b = np.array(pairs).T
    columns = {
        "component_a": result_a.components[in_a],
        "component_b": result_b.components[in_b],
        "similarity": alike[in_a, in_b],
    }
    return pd.DataFrame(columns)


def similarities_of(first: Fit, second: Fit) -> np.ndarray:
    """Of the profiles: (component of first, component of second)."""
    common = first.data.attributes.intersection(second.data.attributes, sort=False)
    if len(common) < min(2, first.data.shape[1], second.data.shape[1]):
        raise ValueError(
            f"The two fits have {len(common)} attributes in common, which is too few to compare profiles. "
            "Attributes are matched by label: see result.data.attributes."
        )
    alike = profile_similarity(_estimate(first, common), _estimate(second, common))
    # A component that may be rotated may also change its sign.
    return np.abs(alike) if "rotation" in (first.model.symmetry, second.model.symmetry) else alike


def _estimate(result: Fit, attributes: pd.Index) -> Arrays:
    places = result.data.attributes.get_indexer(attributes)
    return {
        "profiles": result.params["profiles"].to_numpy()[:, places],
        "memberships": result.params["memberships"].to_numpy(),
    }


def descent(coarse: Fit, fine: Fit) -> np.ndarray:
    """The share (coarse component, fine component) of each of the second fit's that each of the first held.

    Each coarse component's memberships are regressed on the fine ones, with no negative weights. Plain
    overlap would also link all components that merely share rows.
    """
    rows = [each.core.data.observations for each in (coarse, fine)]
    common = rows[0].intersection(rows[1], sort=False)
    if len(common) < len(fine.components):
        raise ValueError(
            f"Two of the fits have only {len(common)} rows in common. Components are followed by their "
            "rows, so pass fits of one table."
        )
    parents, children = (
        np.abs(each.params["memberships"].to_numpy()[labels.get_indexer(common)])
        for each, labels in zip((coarse, fine), rows, strict=True)
    )
    weights = np.array([nnls(children, parent, maxiter=100 * children.shape[1])[0] for parent in parents.T])
    return weights / np.maximum(weights.sum(0), 1e-12)
