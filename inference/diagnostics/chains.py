"""What to tell the user of chains: that they agree, mix slowly, or lie in rival modes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from ppl_models.data.facts import facts_of
from ppl_models.errors import Message, Option
from ppl_models.statement import cells_from_codes

from ..posterior.draws import Posterior, arrays_of, evenly_spaced
from ..solvers.cells import is_nearly_empty
from ..solvers.contract import as_tensors
from .agreement import MAX_R_HAT, MIN_ESS, Agreement, chain_groups, disputed_rows
from .finding import Finding, listed
from .stability import SAME_COMPONENT, stability_table

# The longer run that is advised aims at this many effective draws, within these multiples of the work.
WANTED_ESS = 3 * MIN_ESS
LENGTHENING = (2, 8)
CHOOSE_AGAIN = Message(
    "a comparison with ", Option("goal", "interpret"), " finds a number that is reproducible."
)
SCORED_CELLS = 100_000
SCORED_DRAWS = 100
NAMED_ROWS = 3


def judge_chains(posterior: Posterior) -> Iterator[Finding]:
    run = posterior.run
    if run.kind != "mcmc":
        return
    found = Agreement(run.max_r_hat or np.nan, run.min_ess or np.nan)
    figures = f"the parameters' largest R-hat is {found.r_hat:.3f} and smallest ESS {found.ess:,.0f}"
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
        yield Finding(
            False, "One chain cannot show whether other modes exist. Use at least ", Option("chains", 2), "."
        )
    disputed = disputed_rows(posterior.draws["memberships"].to_numpy())
    if found.is_good and disputed.any():
        yield Finding(True, _dispute(posterior, disputed), _longer(posterior, MIN_ESS), ".")
    elif found.is_good:
        yield Finding(False, f"The chains agree: {figures}.")
    elif np.isnan(found.r_hat):
        yield Finding(
            True,
            "Not converged: the chains are too short to judge, or never moved. Raise ",
            Option("draws"),
            ".",
        )
    elif found.r_hat > MAX_R_HAT and len(groups := _groups(posterior)) > 1:
        yield Finding(True, _rival_modes(posterior, groups, figures))
    else:
        yield Finding(
            True,
            f"Not converged: {figures}; they should be at most {MAX_R_HAT} and at least {MIN_ESS}. The "
            f"chains mix slowly, with no sign of rival modes, so a longer run should help: fit again with ",
            _longer(posterior, found.ess),
            f". Fewer components mix faster.{narrowing(posterior)}",
        )


def _dispute(posterior: Posterior, disputed: np.ndarray) -> str:
    rows = posterior.data.observations[posterior.drawn_rows[disputed.any(1)]]
    named = [*rows[:NAMED_ROWS], *[f"{len(rows) - NAMED_ROWS} more"] * (len(rows) > NAMED_ROWS)]
    return (
        f"The chains disagree on {listed('row', named)}: some often put over half of a row in "
        f"{listed('component', posterior.components[disputed.any(0)])}, and another never does. Those "
        "intervals may leave out a second explanation. Fit again with "
    )


def narrowing(posterior: Posterior) -> str:
    """A further sentence of advice, for tables on which no affordable run may be long enough."""
    if not is_nearly_empty(posterior.data):
        return ""
    return (
        " With so many rare attributes, chains need thousands of sweeps: for intervals, give Gibbs few "
        "components, the commoner attributes, and at most about 10,000 random rows."
    )


def _groups(posterior: Posterior) -> list[list[int]]:
    return chain_groups(*(posterior.draws[name].to_numpy() for name in ("memberships", "profiles")))


def _rival_modes(posterior: Posterior, groups: list[list[int]], figures: str) -> Message:
    best, *others = scores = score_modes(posterior, groups)
    weights = " and ".join(f"{each.weight:.0%} to {each.chains}" for each in scores)
    losses = [f"{best.loss:.4f} for {best.chains}"]
    losses += [
        f"{each.loss:.4f} for {each.chains} ({_excess(each.loss - best.loss, each.se)})" for each in others
    ]
    # One chain has nothing to be checked against, so a mode that two share is preferred if it is as good.
    kept = max(
        [best, *(each for each in others if each.loss - best.loss <= 2 * each.se)],
        key=lambda each: len(each.chains),
    )
    return Message(
        f"The table has several answers, and the chains are in different modes, grouped as "
        f"{' and '.join(map(str, groups))}: {figures}. "
        f"The leave-one-out log loss, in nats a cell, is {', '.join(losses)}. The blend that predicts "
        f"left-out cells best gives {weights}. Predictions average over the "
        "chains, but pooled components mix unlike things, and a longer run is unlikely to help. "
        f"{_shared(posterior)} To keep one mode, call result.select_chains({kept.chains}). "
        "Or use fewer components: ",
        CHOOSE_AGAIN,
    )


def _shared(posterior: Posterior) -> str:
    table = stability_table(posterior)
    stable = table.index[table["stable"]]
    nearly = table.index[(table["agreement"] >= SAME_COMPONENT) & (table["disputed_rows"] > 0)]
    parts = []
    if len(stable):
        parts += [f"All chains share {listed('component', stable)}, whose intervals hold across the modes."]
    if len(nearly):
        parts += [f"All find {listed('component', nearly)}, but disagree on some of the rows that belong."]
    return " ".join(parts) or "No component is the same in all chains."


def _excess(difference: float, se: float) -> str:
    return "clearly worse" if difference > 2 * se else "about as good"


def _longer(posterior: Posterior, ess: float) -> Message:
    factor = int(2 ** np.ceil(np.log2(np.clip(WANTED_ESS / np.fmax(ess, 1), *LENGTHENING))))
    n_draws, thin = posterior.draws.sizes["draw"], posterior.run.thin
    # Thinning cannot give more effective draws than there are draws.
    if thin is None or posterior.n_draws < 2 * WANTED_ESS:
        return Message(Option("draws", factor * n_draws), ", and raise ", Option("tune"))
    return Message(Option("thin", factor * thin))


class ModeScore(NamedTuple):
    """In nats a cell: a mode's log loss, and the standard error of its excess over the best mode's.

    ``weight`` is its part in the best blend of the modes (stacking: Yao, Vehtari and Gelman, 2022).
    """

    chains: list[int]
    loss: float
    se: float
    weight: float


def score_modes(posterior: Posterior, groups: list[list[int]]) -> list[ModeScore]:
    """Best first. Each chain is scored alone, so that a larger group gains nothing from its draws."""
    data = posterior.data
    n_rows = max(2, SCORED_CELLS // data.shape[1])
    rows = np.sort(np.random.default_rng(0).permutation(len(posterior.drawn_rows))[:n_rows])
    by_cell = np.array(
        [np.mean([_cell_losses(posterior, chain, rows) for chain in group], 0) for group in groups]
    )
    losses, n_cells = by_cell.sum(2, float), max(1, int(data.row_observed[posterior.drawn_rows[rows]].sum()))
    errors = (losses - losses[losses.sum(1).argmin()]).std(1) * np.sqrt(len(rows))
    scores = map(ModeScore, groups, losses.sum(1) / n_cells, errors / n_cells, _stacked(by_cell))
    return sorted(scores, key=lambda score: score.loss)


def _stacked(losses: np.ndarray) -> np.ndarray:
    """The weights (mode,) of the mixture with the least loss, from each mode's (mode, row, column)."""
    chances = np.exp(-losses.reshape(len(losses), -1).astype(float))

    def loss(odds: np.ndarray) -> float:
        return -np.log(softmax(odds) @ chances).sum()

    return softmax(minimize(loss, np.zeros(len(chances)), method="L-BFGS-B").x)


@torch.no_grad()
def _cell_losses(posterior: Posterior, chain: int, rows: np.ndarray) -> np.ndarray:
    """The loss (row, column) of predicting each cell from all others, by truncated importance sampling.

    ``rows`` count among those that the draws have. The log-likelihood itself would favour the mode that
    overfits most.
    """
    kept = evenly_spaced(posterior.draws.sizes["draw"], SCORED_DRAWS)
    draws = {name: value[chain, kept] for name, value in arrays_of(posterior.draws).items()}
    draws, rows = posterior.axes.at_rows(draws, rows), posterior.drawn_rows[rows]
    codes, facts = posterior.data.codes(rows), facts_of(posterior.data, rows)
    x, n_draws = cells_from_codes(codes), len(draws["profiles"])
    scores = np.empty((n_draws, *codes.shape), np.float32)
    for index in range(n_draws):
        params = as_tensors({name: value[index] for name, value in draws.items()} | facts)
        scores[index] = np.where(codes < 0, 0, posterior.bound.cell_log_likelihood(params, x).numpy())
    scores = scores.clip(min=-50)
    weights = np.minimum(-scores, logsumexp(-scores, 0) - np.float32(np.log(n_draws) / 2))
    return logsumexp(weights, 0) - logsumexp(weights + scores, 0)
