"""Among compared models, the richest whose components are reproducible."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_models.bound import Bound
from ppl_models.errors import Message, Option

from ..diagnostics.stability import SAME_COMPONENT
from ..runtime.files import remembered
from ..runtime.job import Job
from ..solvers import solver_type
from ..solvers.contract import DropsIdle
from .candidates import described
from .refitting import AGREE, DISAGREE, NOT_RUN, Solution, affords_chains, reproducibility, try_chains

FOR_INTERPRETATION = (
    " is recommended for interpretation: it is the richest model whose components are reproducible. "
)
EVIDENCE = {
    AGREE: "The chains of Gibbs agree on them in the whole table. ",
    NOT_RUN: "Every fold finds them. Chains were not tried, so read the diagnostics of the final fit. ",
}
NOT_REPRODUCIBLE = (
    "No model has components that are all reproducible, and {} only comes nearest. Interpret just those that "
    "the fit calls stable."
)


def for_interpretation(
    table: pd.DataFrame, bounds: list[Bound], solutions: list[list[Solution]], job: Job, kept: Path | None
) -> tuple[pd.DataFrame, Message]:
    """The table with another recommendation, and its advice. Chains are tried from the richest model down."""
    predictor = table[table["recommended"]].iloc[0]
    table = table.drop(columns="recommended").assign(
        reproducibility=list(map(reproducibility, bounds, solutions)), chains=NOT_RUN
    )
    names = [described(each.model, [other.model for other in bounds]) for each in bounds]
    # Folds share most of their cells, so they also agree on accidents. Those do not predict.
    supported = table[table["n_components"] <= predictor["n_components"]]
    explains = (supported["gain"] > 0) | (supported["n_components"] == 1)
    # A search for causes settles close calls by luck, and only chains tell whether they matter.
    by_chains = pd.Series(
        [issubclass(solver_type(each), DropsIdle) and affords_chains(each) for each in bounds]
    )
    contenders = supported[
        explains & ((supported["reproducibility"] >= SAME_COMPONENT) | by_chains[supported.index])
    ]
    order = ["log_loss"] if by_chains.all() else ["n_components", "log_loss"]
    for place in contenders.sort_values(order, ascending=[each == "log_loss" for each in order]).index:
        tried = remembered(kept, f"chains-{place}", partial(_chains_outcome, bounds[place], job))
        table.loc[place, "chains"] = chains = str(tried["chains"])
        if chains != DISAGREE:
            other = Message(
                "With ",
                Option("goal", "predict"),
                " it is ",
                names[predictor.name],
                ", which predicts better.",
            )
            other = Message("It is also the choice for prediction.") if place == predictor.name else other
            advice = Message(names[place], FOR_INTERPRETATION, EVIDENCE[chains], other)
            return table.assign(recommended=table.index == place), advice
    place = supported["reproducibility"].idxmax()
    return table.assign(recommended=table.index == place), Message(
        NOT_REPRODUCIBLE.format(table["model"][place])
    )


def _chains_outcome(bound: Bound, job: Job) -> dict[str, Any]:
    return {"chains": try_chains(bound, job)}


def is_reproducible(row: pd.Series) -> bool:
    """Of a model in that table."""
    is_found = row["chains"] == AGREE or (
        row["chains"] == NOT_RUN and row["reproducibility"] >= SAME_COMPONENT
    )
    return bool(is_found and (row["gain"] > 0 or row["n_components"] == 1))
