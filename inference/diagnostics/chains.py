"""What to tell the user of chains: that they agree, mix slowly, or lie in rival modes."""

from collections.abc import Iterator

import numpy as np

from ..posterior.draws import Posterior
from ..solvers.entries import is_nearly_empty
from .agreement import MAX_R_HAT, MIN_ESS, Agreement, chain_groups
from .finding import Finding, listed
from .rivals import score_modes
from .stability import stable_components

# The longer run that is advised aims at this many effective draws, within these multiples of the work.
WANTED_ESS = 3 * MIN_ESS
LENGTHENING = (2, 8)
CHOOSE_AGAIN = 'compare(models, data, goal="interpret") finds a number of components that is reproducible.'


def judge_chains(posterior: Posterior) -> Iterator[Finding]:
    run = posterior.run
    if run.kind != "mcmc":
        return
    found = Agreement(run.max_r_hat or np.nan, run.min_ess or np.nan)
    figures = f"the parameters' largest aligned R-hat is {found.r_hat:.3f} and smallest ESS {found.ess:,.0f}"
    if run.priors_r_hat is not None and run.priors_ess is not None:
        figures += f", and the learned priors' are {run.priors_r_hat:.3f} and {run.priors_ess:,.0f}"
        found = Agreement(np.maximum(found.r_hat, run.priors_r_hat), np.minimum(found.ess, run.priors_ess))
    if run.selected_chains:
        yield Finding(
            False,
            f"Chains {list(run.selected_chains)} were selected from {run.chains_run}. The intervals and "
            "diagnostics hold for these alone, and leave out any other mode: say so when you publish them.",
        )
    elif posterior.draws.sizes["chain"] == 1:
        yield Finding(False, "One chain cannot show whether other modes exist. Use at least chains=2.")
    if found.is_good:
        yield Finding(False, f"The chains agree: {figures}.")
    elif np.isnan(found.r_hat):
        yield Finding(True, "Not converged: the chains are too short to judge, or never moved. Raise draws.")
    elif found.r_hat > MAX_R_HAT and len(groups := _groups(posterior)) > 1:
        yield Finding(True, _rival_modes(posterior, groups, figures))
    else:
        yield Finding(
            True,
            f"Not converged: {figures}; they should be at most {MAX_R_HAT} and at least {MIN_ESS}. The "
            f"chains mix slowly, with no sign of rival modes, so a longer run should help: "
            f"{_longer(posterior, found.ess)}. Fewer components mix faster.{narrowing(posterior)}",
        )


def narrowing(posterior: Posterior) -> str:
    """A further sentence of advice, for tables on which no affordable run may be long enough."""
    if not is_nearly_empty(posterior.data):
        return ""
    return (
        " With so many rare attributes, even a long run may fall short: for intervals, give Gibbs only the "
        "hundred or so commonest attributes, and at most a few thousand random rows."
    )


def _groups(posterior: Posterior) -> list[list[int]]:
    return chain_groups(*(posterior.draws[name].to_numpy() for name in ("memberships", "profiles")))


def _rival_modes(posterior: Posterior, groups: list[list[int]], figures: str) -> str:
    best, *others = score_modes(posterior, groups)
    losses = [f"{best.loss:.4f} for {best.chains}"]
    losses += [
        f"{each.loss:.4f} for {each.chains} ({_excess(each.loss - best.loss, each.se)})" for each in others
    ]
    # One chain has nothing to be checked against, so a mode that two share is preferred if it is as good.
    kept = max(
        [best, *(each for each in others if each.loss - best.loss <= 2 * each.se)],
        key=lambda each: len(each.chains),
    )
    stable = stable_components(posterior)
    shared = (
        f"All chains share {listed('component', posterior.components[stable])}: "
        "result.summary(stable_only=True) gives intervals that hold across the modes."
        if stable is not None and stable.any()
        else "No component is the same in all chains."
    )
    return (
        f"The chains are in different modes, grouped as {' and '.join(map(str, groups))}: {figures}. "
        f"The leave-one-out log loss, in nats a cell, is {', '.join(losses)}. Predictions average over the "
        f"modes, but pooled components mix unlike things, and a longer run is unlikely to help. {shared} "
        f"To keep one mode, call result.select_chains({kept.chains}). Or use fewer components: {CHOOSE_AGAIN}"
    )


def _excess(difference: float, se: float) -> str:
    return "clearly worse" if difference > 2 * se else "about as good"


def _longer(posterior: Posterior, ess: float) -> str:
    factor = int(2 ** np.ceil(np.log2(np.clip(WANTED_ESS / np.fmax(ess, 1), *LENGTHENING))))
    n_draws, thin = posterior.draws.sizes["draw"], posterior.run.thin
    # Thinning cannot give more effective draws than there are draws.
    if thin is None or posterior.n_draws < 2 * WANTED_ESS:
        return f"fit again with draws={factor * n_draws}, and raise tune"
    return f"fit again with thin={factor * thin}"
