"""Whether the one chain that starts at a mode is long enough for its intervals to cover."""

import numpy as np

from .agreement import WATCHED_VALUES
from .convergence import ess_bulk

# A 90% interval from n effective draws covers about 0.9 (n - 1) / (n + 1): 80% with this many.
FEWEST_EFFECTIVE = 16
# Fewer draws than this were asked for to save time, and say too little of their own worth.
FEWEST_JUDGED = 100
LEADING = 10


def effective_draws(profiles: np.ndarray) -> float:
    """What three quarters of the values reach, in draws (draw, component, attribute). NaN if too few.

    Each component's leading values are judged apart, since they are few, slow and the ones that get quoted.
    """
    if len(profiles) < FEWEST_JUDGED:
        return np.nan
    leading = np.argsort(-np.abs(profiles.mean(0)), axis=1)[None, :, :LEADING]
    quoted = np.take_along_axis(profiles, leading, 2).reshape(len(profiles), -1)
    flat = profiles.reshape(len(profiles), -1)
    spread = flat[:, :: 1 + flat.shape[1] // (2 * WATCHED_VALUES)]
    sizes = [size[~np.isnan(size)] for size in (ess_bulk(values[None]) for values in (quoted, spread))]
    return min((float(np.quantile(size, 0.25)) for size in sizes if len(size)), default=np.nan)
