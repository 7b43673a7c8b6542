"""MCMM's parameters as two factors, whose products are the votes.

Activities are (cause, observation) and weights (cause, attribute). The leak of noisy-or is the weight of one
more cause, which is always active and so has no activities.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from ppl_models import MCMM
from ppl_models.mcmm import LEAK_PRIOR

from ..contract import Arrays

#: Past this logit a value is within 3e-7 of its boundary, and float32 arithmetic cannot follow it further.
LOGIT_LIMIT = 15.0


class Prior(NamedTuple):
    """Betas stretched over [low, 1]. ``alpha`` and ``beta`` are (cause,) or (cause, unit)."""

    alpha: np.ndarray
    beta: np.ndarray
    low: float

    def logits(self, values: np.ndarray) -> np.ndarray:
        shares = (np.asarray(values, np.float64) - self.low) / (1 - self.low)
        return logit(shares.clip(expit(-LOGIT_LIMIT), expit(LOGIT_LIMIT)))

    def stretched(self, shares: Any) -> Any:
        return self.low + (1 - self.low) * shares


def activity_prior(model: MCMM, given: Arrays) -> Prior:
    """The model's prior, or the hyperparameters in ``given``."""
    return Prior(*_concentrations(model, "membership", given), low=0.0)


def weight_prior(model: MCMM, given: Arrays) -> Prior:
    """The model's prior, or the hyperparameters in ``given``; then the leak's."""
    alpha, beta = _concentrations(model, "profile", given)
    if model.mixing == "noisy_or":
        return Prior(np.append(alpha, LEAK_PRIOR[0]), np.append(beta, LEAK_PRIOR[1]), low=0.0)
    return Prior(alpha, beta, low=-1.0)


def _concentrations(model: MCMM, subject: str, given: Arrays) -> tuple[np.ndarray, np.ndarray]:
    alpha, beta = (
        np.full(model.n_components, given.get(f"{subject}_{name}", usual), np.float64)
        for name, usual in zip(("alpha", "beta"), getattr(model, f"{subject}_prior"), strict=True)
    )
    return alpha, beta


def joined_weights(params: Mapping[str, np.ndarray]) -> np.ndarray:
    """The weights (cause, attribute) of one draw."""
    return np.vstack([params["profiles"], params["leak"]]) if "leak" in params else params["profiles"]


def named_weights(model: MCMM, weights: Any) -> dict[str, Any]:
    """The reverse of `joined_weights`, for an array or a tensor."""
    if model.mixing == "noisy_or":
        return {"profiles": weights[:-1], "leak": weights[-1]}
    return {"profiles": weights}
