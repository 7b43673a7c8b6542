"""The geometry of a smooth field: its knots, and how its value anywhere follows from those nearby."""

import math
from typing import Any

import numpy as np

from .syntax import Refusal

EARTH_RADIUS_KM = 6371.0
#: A field's correlation is this share of a Matérn 3/2 one, and the rest exponential. It is 0.12 at the range.
#: The first alone gives a rough field too narrow bands, and the second a smooth field too wide ones.
SMOOTH_SHARE, DECAY = 0.85, math.sqrt(12)
#: The share of a knot's variance that is its own, which keeps close knots from being exactly collinear.
JITTER = 1e-4
#: Knots are this many times the root of the number of places, so each has ever more rows to go by.
KNOTS_PER_ROOT = 9
#: On a line, and in more dimensions.
MOST_KNOTS, N_NEIGHBOURS = (60, 500), (6, 16)
#: The ranges at which a new place's weights are tabulated, up to this multiple of the extent.
N_RANGES, WIDEST = 10, 4.0
BLOCK_PLACES = 2048


def correlation(ratios: Any, exp: Any = np.exp) -> Any:
    """At distances that are these multiples of the range."""
    scaled = DECAY * ratios
    return (1 - JITTER) * (1 + SMOOTH_SHARE * scaled) * exp(-scaled)


def on_globe(degrees: np.ndarray) -> np.ndarray:
    """Longitudes and latitudes (row, 2) as points (row, 3) in km, whose chords have no edge or pole."""
    longitude, latitude = np.radians(degrees.T)
    across = np.cos(latitude)
    return EARTH_RADIUS_KM * np.c_[across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]


def chosen_knots(name: str, points: np.ndarray) -> np.ndarray:
    """Some of the points (row, dimension), from coarse to fine. They lie closer where the points do."""
    places = np.unique(points, axis=0)
    if len(places) < 3:
        count = "a single location" if len(places) == 1 else "only two locations"
        raise Refusal(f"{name} has {count} in {len(points):,} rows, and needs three. Leave it out.")
    most = min(round(KNOTS_PER_ROOT * len(places) ** 0.5), MOST_KNOTS[places.shape[1] > 1], len(places))
    owners, squares = np.zeros(len(places), int), np.full(len(places), np.inf)
    chosen = [int(((places - places.mean(0)) ** 2).sum(1).argmin())]
    while len(chosen) < most:
        to_latest = ((places - places[chosen[-1]]) ** 2).sum(1)
        owners[to_latest < squares] = len(chosen) - 1
        squares = np.minimum(squares, to_latest)
        chosen.append(int((squares * (owners == np.bincount(owners, squares).argmax())).argmax()))
    return places[chosen]


class Knots:
    """Points (knot, dimension) at which a field has values of its own."""

    def __init__(self, points: np.ndarray) -> None:
        from scipy.spatial.distance import cdist

        self.points, self.distances = points, cdist(points, points)
        self.extent = float(self.distances.max())
        #: No shorter range could be told from the rows' own scatter.
        self.spacing = float(np.median(np.partition(self.distances, 1, 1)[:, 1]))
        self.ranges = np.geomspace(self.spacing, WIDEST * self.extent, N_RANGES)

    def weights(self, points: np.ndarray, is_new: np.ndarray) -> np.ndarray:
        """Of shape (row, 1 + range, neighbour + 1): positions of knots, and their weights under each range.

        The last position is one past the knots. Its weight is the sd of what the knots leave open at a new
        place. The rows of the table are interpolated, alike under all ranges.
        """
        distinct, kinds = np.unique(np.c_[points, is_new], axis=0, return_inverse=True)
        blocks = np.split(distinct, range(BLOCK_PLACES, len(distinct), BLOCK_PLACES))
        return np.concatenate([self._weights(block[:, :-1], block[:, -1] > 0) for block in blocks])[kinds]

    def _weights(self, points: np.ndarray, is_new: np.ndarray) -> np.ndarray:
        from scipy.spatial import KDTree

        count = min(len(self.points), N_NEIGHBOURS[points.shape[1] > 1])
        gaps, near = KDTree(self.points).query(points, count)
        found = np.zeros((len(points), 1 + N_RANGES, count + 1), np.float32)
        found[:, 0, :-1], found[:, 0, -1] = near, len(self.points)

        def kriged(rows: np.ndarray, reach: float) -> np.ndarray:
            among = correlation(self.distances[near[rows, :, None], near[rows, None]] / reach)
            across = correlation(gaps[rows] / reach)
            weights = np.linalg.solve(among + JITTER * np.eye(count), across[..., None])[..., 0]
            return np.c_[weights, np.sqrt((1 - (weights * across).sum(1)).clip(0))]

        is_knot = gaps[:, 0] == 0
        found[is_knot, 1:, 0] = 1
        between, beyond = ~is_knot & ~is_new, ~is_knot & is_new
        found[between, 1:, :-1] = kriged(between, self.extent / 2)[:, None, :-1]
        for rung, reach in enumerate(self.ranges, 1):
            found[beyond, rung] = kriged(beyond, reach)
        return found
