"""Posterior and prior predictive checks, and what a failed one means for the conclusions."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix, Model
from ppl_models.arguments import whole_number
from ppl_models.bound import Bound

from ..posterior.intervals import bounds
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from .neighbours import neighbour_statistics
from .places import Places, named_places, space_of, time_of
from .replicates import posterior_chances, prior_chances
from .statistics import Statistic, replicate_statistics

#: A statistic fails when at most this share of the replicates is as far out as the data.
LEVEL = 0.01
FEWEST_REPLICATES = 10
USUAL_CELLS = 2_000_000
FEWEST_ROWS = 500
N_WORST = 3
# Added to each count's variance, so that a count that never varies among the replicates stays finite.
VARIANCE_FLOOR = 0.25
LEAST_SPREAD = 1e-3


class Detail(NamedTuple):
    """One statistic of a check.

    ``misfit`` and ``largest_z``, each (1 + replicate,) with the data's first, are the values that are tested.
    ``units`` has a row for each row, column, pair or bin: its "observed" count, the replicates' "expected",
    "lower" and "upper" (90%), and "z"; for a bin, also its number of "cells".
    """

    misfit: np.ndarray
    largest_z: np.ndarray
    units: pd.DataFrame


# A fit is often checked, plotted and reported in turn, and the replicates of a large table take a while.
_made: WeakKeyDictionary[Fit, dict[tuple[Any, ...], dict[str, Detail]]] = WeakKeyDictionary()


def check(
    result: Fit | Model,
    data: Any = None,
    *,
    draws: int = 200,
    seed: int | None = None,
    max_rows: int | None = None,
    space: Sequence[str] | None = None,
    time: str | None = None,
) -> pd.DataFrame:
    """Compare a table with replicates from a fit, ``check(result)``, or a prior, ``check(model, data)``.

    Each row sum, column sum, pair of columns and bin of predicted probability gets a z-score against the
    replicates. A statistic fails if its overall misfit is too large, or its largest z-score. The misfit is
    the z-scores' root mean square; for a fit's pairs, the largest eigenvalue of the residuals' covariance. A
    small one is no fault: a fit lies closer to its own data than to a replicate. A fit without draws gets
    some from a short chain.

    Parameters
    ----------
    result
        A fit, or a model whose prior is to be checked: that of ``model.hierarchical(like=data)``.
    data
        With a model, the table (observation, attribute).
    draws
        The number of replicates.
    seed
        Fixes the result. None stands for the fit's own seed, or with a model for 0.
    max_rows
        Check a random sample of this many rows. None stands for two million cells, and 500 rows at least.

    Returns
    -------
    DataFrame
        Indexed by statistic: "row sums", "column sums", "pairwise co-occurrence" and "calibration". The
        "verdict" is in words, and "ok" is true if the misfit, "observed", is at most "upper", and
        "largest_z" at most "z_limit". 99% of the replicates keep within both, and 1% lie under "lower".
        "p_value" is the share that are as far out as the data, and "worst" names the worst fits.
        ``attrs["advice"]`` says which conclusions each failure touches, and what to try.
    """
    details = check_details(result, data, draws=draws, seed=seed, max_rows=max_rows, space=space, time=time)
    bound = result.bound if isinstance(result, Fit) else result.bind(data)
    judged = [judge(name, detail) for name, detail in details.items()]
    table = pd.DataFrame(judged, pd.Index(list(details), name="statistic"))
    table.attrs["advice"] = advice(
        table, {name: each.units for name, each in details.items()}, bound, data is not None
    )
    return table


@default_settings()
def check_details(
    result: Fit | Model,
    data: Any = None,
    *,
    draws: int = 200,
    seed: int | None = None,
    max_rows: int | None = None,
    space: Sequence[str] | None = None,
    time: str | None = None,
) -> dict[str, Detail]:
    """What lies behind each row of `check`, for the same arguments."""
    if not isinstance(result, Fit | Model) or isinstance(result, Fit) != (data is None):
        raise ValueError("Call check(result) with a fit alone, or check(model, data) to check a prior.")
    draws = whole_number("draws", draws, FEWEST_REPLICATES)
    checked, usual_seed = (result, result.seed) if isinstance(result, Fit) else (result.bind(data), 0)
    table = (checked.bound if isinstance(checked, Fit) else checked).data
    job = Job.checked(usual_seed if seed is None else seed, False, 1)
    usual_rows = max(FEWEST_ROWS, USUAL_CELLS // table.shape[1])
    n_rows = usual_rows if max_rows is None else whole_number("max_rows", max_rows)
    places = _places(result.bound, space, time) if isinstance(result, Fit) else {}
    made, key = (
        _made.setdefault(result, {}) if isinstance(result, Fit) else {},
        (draws, job.seed, n_rows, *places.items()),
    )
    if key not in made:
        made.clear()
        made[key] = _details(checked, table, draws, n_rows, places, job.rng("check"))
    return made[key]


def _places(bound: Bound, space: Sequence[str] | None, time: str | None) -> dict[str, Places]:
    metadata = bound.data.metadata
    found = {
        "correlation in space": space_of([bound], metadata)
        if space is None
        else named_places("space", space, metadata),
        "correlation in time": time_of(metadata) if time is None else named_places("time", time, metadata),
    }
    return {name: each for name, each in found.items() if each}


def _details(
    result: Fit | Bound,
    table: BinaryMatrix,
    draws: int,
    n_rows: int,
    places: dict[str, Places],
    rng: np.random.Generator,
) -> dict[str, Detail]:
    if n_rows < table.shape[0]:
        table = table.take(np.sort(rng.choice(table.shape[0], n_rows, replace=False)))
    if isinstance(result, Fit):
        # The draws of a chain need no allowance for a guide's error.
        kind = "mcmc" if result.run.thin else str(result.run.kind)
        source = posterior_chances(result.core, table, draws, rng)
    else:
        kind, source = "prior", prior_chances(result, table, draws, rng)
    statistics = replicate_statistics(table, source, draws, kind, rng)
    if isinstance(result, Fit):
        statistics |= neighbour_statistics(result.core, table, places, draws, rng)
    return {name: _detail(statistic) for name, statistic in statistics.items()}


def _detail(statistic: Statistic) -> Detail:
    counts = statistic.counts
    # Each table is scored against all the others, so that the data are treated exactly as a replicate is.
    n_others, centred = len(counts) - 1, counts - counts.mean(0)
    distance = centred * len(counts) / n_others
    variance = ((centred**2).sum(0) - centred * distance) / (n_others - 1)
    z = _z_scores(distance, variance + VARIANCE_FLOOR)
    z = z.clip(min=0) if statistic.is_one_sided else z
    lower, upper = bounds(counts[1:], 0.9)
    units = {"observed": counts[0], "expected": counts[1:].mean(0), "lower": lower, "upper": upper, "z": z[0]}
    units |= {} if statistic.cells is None else {"cells": statistic.cells}
    misfit = np.sqrt((z**2).sum(1) / max(z.shape[1], 1)) if statistic.misfit is None else statistic.misfit
    return Detail(misfit, np.abs(z).max(1, initial=0), pd.DataFrame(units, statistic.units))


def _z_scores(distance: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Standard deviations, discounted for the long tail of a small count as in Bennett's inequality.

    Otherwise two stray ones in a rare column would lie farther out than a real misfit in a common one.
    """
    ratio = np.abs(distance) / variance
    return np.sign(distance) * np.sqrt(2 * variance * ((1 + ratio) * np.log1p(ratio) - ratio).clip(0))


def judge(name: str, detail: Detail) -> dict[str, Any]:
    """Make one test of the misfit and the largest z-score, by whichever is farther out on its own scale."""
    misfit, largest_z, units = detail
    tested = np.stack([misfit, largest_z])
    middle, high = np.quantile(tested, (0.5, 0.9), axis=1, keepdims=True)
    spread = np.maximum(high - middle, LEAST_SPREAD)
    each = (tested - middle) / spread
    scores = each.max(0)
    # With few replicates, lying beyond all of them is as far out as the data can be.
    limit = np.sort(scores[1:])[-max(1, int(LEVEL * len(scores)))]
    upper, z_limit = (middle + limit * spread).ravel()
    if each[0, 0] > limit:
        verdict = "fails overall"
    elif each[1, 0] > limit:
        n_beyond = max(1, (units["z"].abs() > z_limit).sum())
        verdict = f"fails for {n_beyond:,} of {len(units):,} {MEANINGS[name].units}"
    else:
        verdict = "passes"
    worst = units.iloc[np.argsort(-units["z"].abs().to_numpy(), kind="stable")[:N_WORST]]
    return {
        "observed": misfit[0],
        "lower": np.quantile(misfit[1:], LEVEL),
        "upper": upper,
        "p_value": float((scores >= scores[0]).mean()),
        "ok": verdict == "passes",
        "worst": "; ".join(f"{label} (z = {z:+.1f})" for label, z in worst["z"].items()),
        "largest_z": largest_z[0],
        "z_limit": z_limit,
        "verdict": verdict,
    }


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
    "correlation in space": Meaning("columns", "", "", ""),
    "correlation in time": Meaning("columns", "", "", ""),
}
ALL_PASS = "The table passes all predictive checks: its totals, co-occurrence and calibration."
OF_SET_PRIOR = "The prior seldom gives a table like this one. Widen it, or leave it unset."
OF_LEARNED_PRIOR = (
    "The prior seldom gives a table like this one, but it is learned, and so gives way to the data. Fit the "
    "model, and check the fit."
)


def advice(checked: pd.DataFrame, units: dict[str, pd.DataFrame], bound: Bound, is_prior: bool) -> str:
    """A line for each statistic that fails: its worst count, and what follows."""
    lines, n_rows = [], bound.data.shape[0]
    is_set = any(
        getattr(bound.community.model, each, None) is not None
        for each in ("profile_prior", "membership_prior")
    )
    of_prior = (
        OF_SET_PRIOR
        if is_set
        else OF_LEARNED_PRIOR
        if bound.learned
        else OF_SET_PRIOR.replace(", or leave it unset", "")
    )
    for name, verdict in checked.loc[~checked["ok"], "verdict"].items():
        meaning, worst = MEANINGS[name], units[name].iloc[units[name]["z"].abs().argmax()]
        follows = of_prior if is_prior else meaning.overall if verdict == "fails overall" else meaning.few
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
