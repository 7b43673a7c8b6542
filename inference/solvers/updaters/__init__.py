"""How a solver follows a prior. An updater is found by the prior's type, and any other gets `ByDensity`."""

from collections.abc import Callable

import numpy as np

from ppl_models.priors import Activities, Betas, ColumnBetas, Shares, TwoHumps, Weights
from ppl_models.priors.activities import Switches
from ppl_models.priors.humps import BetaPair
from ppl_models.priors.weights import Votes

from ..contract import Arrays, PriorLearning
from .activities import ActivitiesFromLogits, HeldActivities
from .by_density import ByDensity
from .columns import BetasFromCounts
from .conjugate import SWEEPS_PER_PRIOR_UPDATE, Conjugate, Place, Priors, Pseudocounts, is_conjugate
from .humps import HeldHumps, HumpsFromCounts
from .logits import BetasFromLogits
from .shares import SharesFromCounts
from .weights import HeldWeights, WeightsFromLogits

__all__ = [
    "FROM_LOGITS",
    "SWEEPS_PER_PRIOR_UPDATE",
    "Conjugate",
    "Place",
    "Priors",
    "Pseudocounts",
    "has_updater",
    "held",
    "sampled",
]

#: Made from a place, values to start at, whether all components share their values, and a generator.
Updaters = dict[type, Callable[[Place, Arrays, bool, np.random.Generator], Conjugate]]

#: For solvers that count cells by component. A subclass of one of these may be another distribution.
FROM_COUNTS: Updaters = {
    Betas: BetasFromCounts,
    ColumnBetas: BetasFromCounts,
    TwoHumps: HumpsFromCounts,
    Shares: SharesFromCounts,
}
#: For solvers that hold the values' log-odds.
FROM_LOGITS: Updaters = {Betas: BetasFromLogits, Weights: WeightsFromLogits, Activities: ActivitiesFromLogits}
HELD: dict[type, type[Conjugate]] = {BetaPair: HeldHumps, Votes: HeldWeights, Switches: HeldActivities}


def has_updater(place: Place, updaters: Updaters = FROM_COUNTS) -> bool:
    """Whether a chain can take the prior for a Beta or a Dirichlet, also while its latent values move."""
    return type(place.prior) in updaters or (not place.latent and place.is_conjugate)


def held(place: Place, given: Arrays) -> Conjugate:
    """The prior under the latent values among ``given``, for an ascent."""
    law = place.law(given)
    return HELD.get(type(law), Conjugate if is_conjugate(law) else ByDensity)(place, given)


def sampled(
    place: Place,
    start: Arrays,
    learning: PriorLearning,
    rng: np.random.Generator,
    updaters: Updaters = FROM_COUNTS,
) -> Conjugate:
    """The prior in a chain, which samples its latent values unless ``learning`` is "fixed"."""
    learns = learning != "fixed" and bool(place.latent)
    if learns and type(place.prior) in updaters:
        return updaters[type(place.prior)](place, start, learning == "shared", rng)
    if updaters is FROM_LOGITS and type(place.prior) in updaters:
        return held(place, start)
    return (
        Conjugate(place, start) if place.is_conjugate and not learns else ByDensity(place, start, rng, learns)
    )
