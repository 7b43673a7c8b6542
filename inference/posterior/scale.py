"""The scale on which a fit is reported, where the table leaves that of the model's own values open."""

import numpy as np

from ppl_models.bound import Bound
from ppl_models.noise import Noise

from ..runtime.memory import work_values
from ..solvers.contract import Arrays
from .similarity import are_shares


def reported(bound: Bound, noise: Noise | None, draws: Arrays) -> Arrays:
    """Those of the draws (draw, ...) that are reported otherwise than the model has them.

    Under ``noise``, profiles are those of the cleanest rows. Where components share a row out, only
    differences between their effects move it, so effects are measured from their mean, weighted by use.
    """
    found, memberships, real = Arrays(), draws["memberships"], slice(bound.known.n_real)
    if bound.of_format_2:
        # Its checkpoint's draws come back as they were.
        return found
    if noise and noise.overwrites:
        found = {name: np.empty_like(draws[name]) for name in ("profiles", "memberships")}
        step = max(1, work_values() // (4 * memberships[0].size))
        for first in range(0, len(memberships), step):
            part = {name: draws[name][first : first + step] for name in found}
            part["floor"] = noise.floor(part["memberships"])
            found["profiles"][first : first + step] = noise.cleanest_profiles(part)
            found["memberships"][first : first + step] = noise.beyond_floor(part)
    use = memberships[..., real].mean(1, dtype=float)
    for term in bound.terms if are_shares(memberships[0]) else ():
        if term.use.axis == "component" and term.is_of_rows and term.coefficient in draws:
            effects = found[term.coefficient] = draws[term.coefficient].copy()
            effects[:, real] -= (use / use.sum(1, keepdims=True))[:, None] @ effects[:, real]
    return found
