"""The record of how a fit went."""

from dataclasses import dataclass
from typing import Literal

DrawKind = Literal["mcmc", "variational", "around_mode", "point"]


@dataclass(frozen=True)
class Run:
    """How a fit went.

    Attributes
    ----------
    kind
        What the draws are: "mcmc", "variational", "around_mode", or "point" for the estimate alone.
    objective
        What the fit's trace measures.
    converged
        Whether the optimiser met its stopping rule. For chains, whether they agree.
    interrupted
        Whether the run was stopped early by its user.
    restart_objectives, restart_distances
        For each restart, best first: its final objective, and how far its components lie from the best
        one's, from 0 for the same to 1 for unrelated.
    max_r_hat, min_ess
        For chains, the worst aligned R-hat and bulk effective sample size.
    notes
        Sentences on anything unusual that happened on the way.
    priors
        A sentence on how the learned priors were set; empty if the model has none.
    """

    kind: DrawKind
    objective: str
    converged: bool = True
    interrupted: bool = False
    restart_objectives: tuple[float, ...] = ()
    restart_distances: tuple[float, ...] = ()
    max_r_hat: float | None = None
    min_ess: float | None = None
    notes: tuple[str, ...] = ()
    priors: str = ""
