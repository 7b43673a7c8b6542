"""What a failed check means for the conclusions that are drawn from a fit."""

from typing import NamedTuple

import pandas as pd


class Meaning(NamedTuple):
    """``few`` is what follows if only some units misfit, and ``overall`` if the whole statistic does."""

    units: str
    counted: str
    few: str
    overall: str


MEANINGS = {
    "row sums": Meaning(
        "rows",
        "ones",
        "Distrust those rows' memberships and corrected cells, and look at how they were recorded.",
        "Rows differ in their number of ones more than the model allows, so noise shares, richness and "
        "corrected cells are less sure than their intervals say. Try more components, or under Aspect "
        "Bernoulli a phantom.",
    ),
    "column sums": Meaning(
        "columns",
        "ones",
        "Distrust those attributes' profile values, predictions and corrected cells.",
        "The attributes' frequencies are off, and so are profile values and predictions. Leave the priors "
        "unset, and read the diagnostics.",
    ),
    "pairwise co-occurrence": Meaning(
        "pairs",
        "co-occurrences beyond chance",
        "Those attributes are tied to each other directly, as duplicates are. Do not predict one from the "
        "other; if they lead a component, see whether it outlasts dropping one.",
        "The table has structure that the components leave out, as most real tables do. They remain a "
        "summary of it, but their number is not the number of causes, and intervals may be too narrow. More "
        "components would take up more of it.",
    ),
    "calibration": Meaning(
        "bins",
        "ones",
        "Probabilities in that range are off, and so are totals summed from them. Rankings suffer less.",
        "Probabilities, and totals summed from them, can be off by as much. Rankings suffer less. Try Gibbs, "
        "or another model.",
    ),
}
ALL_PASS = "The table passes all predictive checks: its totals, co-occurrence and calibration."
OF_PRIOR = "The prior seldom gives a table like this one. Widen it, or leave it unset."


def advice(checked: pd.DataFrame, units: dict[str, pd.DataFrame], n_rows: int, is_prior: bool) -> str:
    """A line for each statistic that fails: its worst count, and what follows."""
    lines = []
    for name, verdict in checked.loc[~checked["ok"], "verdict"].items():
        meaning, worst = MEANINGS[name], units[name].iloc[units[name]["z"].abs().argmax()]
        follows = OF_PRIOR if is_prior else meaning.overall if verdict == "fails overall" else meaning.few
        lines.append(
            f"The check of {name} {verdict}. The worst is '{worst.name}', with {round(worst['observed']):,} "
            f"{meaning.counted} against {round(worst['expected']):,} expected. {follows}"
        )
    text = "\n".join(lines) or ALL_PASS
    if (n_checked := len(units["row sums"])) < n_rows:
        text += (
            f" Only a random {n_checked:,} of the {n_rows:,} rows were checked, so a pass says little of "
            "rare attributes; check(result, max_rows=...) takes more."
        )
    return text
