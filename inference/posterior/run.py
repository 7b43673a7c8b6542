"""The record of how a fit went."""

from dataclasses import dataclass
from typing import Literal

DrawKind = Literal["mcmc", "variational", "around_mode", "point", "given"]


@dataclass(frozen=True)
class Run:
    """How a fit went.

    Attributes
    ----------
    kind
        What the draws are: "mcmc", "variational", "around_mode", "point" for the estimate alone, or "given"
        for those of `Fit.from_draws` that are no chains.
    objective
        What the fit's trace measures.
    converged
        Whether the optimiser met its stopping rule. For chains, whether they agree, learned priors too.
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
    restart_similarities
        For each restart and component, how like the best restart's its nearest component is.
    priors_r_hat, priors_ess
        For chains, the worst R-hat and bulk effective sample size of the learned priors.
    thin
        The sweeps between the draws of a chain.
    selected_chains, chains_run
        After `Fit.select_chains`, the first numbers of the chains that were kept, and how many there were.
    estimate
        What `Fit.transform` gives a new row: the "mean" of its draws, or without any its "mode".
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
    restart_similarities: tuple[tuple[float, ...], ...] = ()
    priors_r_hat: float | None = None
    priors_ess: float | None = None
    thin: int | None = None
    selected_chains: tuple[int, ...] = ()
    chains_run: int | None = None
    estimate: Literal["mode", "mean"] = "mode"
