"""Posterior and prior predictive checks, and which of their misfits matter."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix, Model
from ppl_models.arguments import whole_number
from ppl_models.bound import Bound
from ppl_models.errors import Message

from ..posterior.intervals import bounds
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from .misfits import MEANINGS, SPACE, TIME, UNIT_TOLERANCE, advice
from .neighbours import neighbour_statistics
from .places import Places, named_places, space_of, time_of
from .replicates import posterior_chances, prior_chances
from .statistics import Statistic, replicate_statistics
from .visit_checks import visit_statistics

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
    ``size`` is that of `Statistic`.
    """

    misfit: np.ndarray
    largest_z: np.ndarray
    units: pd.DataFrame
    size: float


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

    It counts row sums, column sums, pairs of columns and bins of predicted probability. Where the rows have
    places or times it compares neighbours, and under `RepeatVisits` it counts in the single visits too. Each
    count gets a z-score against the replicates. A large table shows some misfit under any model, so the
    alarm is kept for one that is both beyond chance and large enough to change a conclusion. A fit without
    draws gets some from a short chain.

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
    space, time
        The metadata columns of the rows' coordinates, and that of their time. None stands for those of a
        ``gp(x, y)``, or for columns with the usual names, such as "x" and "y", "lon" and "lat", or "year".

    Returns
    -------
    DataFrame
        Indexed by statistic. The "verdict" is in words, and "ok" is false for an alarm. "size" is the misfit
        as a share, which matters from "tolerance" on. A misfit is beyond chance if "observed" exceeds "upper"
        or "largest_z" exceeds "z_limit": 99% of the replicates keep within both, and 1% lie under "lower".
        "p_value" is the share that are as far out as the data, and "worst" names the worst fits.
        ``attrs["advice"]`` says what each size means, which conclusions it touches, and what mends it.
    """
    return checked(result, data, draws=draws, seed=seed, max_rows=max_rows, space=space, time=time)[0]


def checked(result: Fit | Model, data: Any = None, **options: Any) -> tuple[pd.DataFrame, list[Message]]:
    """The table of `check`, and the lines of its advice. The alarms' come first."""
    details = check_details(result, data, **options)
    bound = result.bound if isinstance(result, Fit) else result.bind(data)
    table = pd.DataFrame(
        [judge(*each) for each in details.items()], pd.Index(list(details), name="statistic")
    )
    places = _places(bound, options.get("space"), options.get("time"))
    lines = advice(
        table, {name: each.units for name, each in details.items()}, bound, places, data is not None
    )
    table.attrs["advice"] = "\n".join(map(str, lines))
    return table, lines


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
        SPACE: space_of([bound], metadata) if space is None else named_places("space", space, metadata),
        TIME: time_of(metadata) if time is None else named_places("time", time, metadata),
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
    if not isinstance(result, Fit):
        # A prior has no conclusions yet, by which a misfit could be weighed.
        return {name: _detail(each._replace(size=np.nan)) for name, each in statistics.items()}
    statistics |= neighbour_statistics(result.core, table, places, draws, rng)
    if not result.bound.rows_are_units and result.run.kind != "point":
        statistics |= visit_statistics(result.core, draws, rng)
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
    units |= {} if statistic.out_of is None else {"share": distance[0] / statistic.out_of.clip(1)}
    misfit = np.sqrt((z**2).sum(1) / max(z.shape[1], 1)) if statistic.misfit is None else statistic.misfit
    return Detail(
        misfit, np.abs(z).max(1, initial=0), pd.DataFrame(units, statistic.units), float(statistic.size)
    )


def _z_scores(distance: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Standard deviations, discounted for the long tail of a small count as in Bennett's inequality.

    Otherwise two stray ones in a rare column would lie farther out than a real misfit in a common one.
    """
    ratio = np.abs(distance) / variance
    return np.sign(distance) * np.sqrt(2 * variance * ((1 + ratio) * np.log1p(ratio) - ratio).clip(0))


def judge(name: str, detail: Detail) -> dict[str, Any]:
    """Make one test of the misfit and the largest z-score, by whichever is farther out on its own scale."""
    (misfit, largest_z, units, size), meaning = detail, MEANINGS[name]
    tested = np.stack([misfit, largest_z])
    middle, high = np.quantile(tested, (0.5, 0.9), axis=1, keepdims=True)
    spread = np.maximum(high - middle, LEAST_SPREAD)
    each = (tested - middle) / spread
    scores = each.max(0)
    # With few replicates, lying beyond all of them is as far out as the data can be.
    limit = np.sort(scores[1:])[-max(1, int(LEVEL * len(scores)))]
    upper, z_limit = (middle + limit * spread).ravel()
    beyond = units[units["z"].abs() > z_limit]
    at_stake = (beyond["share"].abs() > UNIT_TOLERANCE).sum() if "share" in units else 0
    is_off = scores[0] > limit
    matters = bool(is_off and (at_stake or not size < meaning.tolerance))
    if not is_off:
        verdict = "passes"
    elif each[0, 0] > limit and (not at_stake or size >= meaning.tolerance):
        verdict = "fails overall" if matters else "is slightly off"
    else:
        count = at_stake or max(1, len(beyond))
        verdict = f"{'fails' if matters else 'is off'} for {count:,} of {len(units):,} {meaning.units}"
    worst = units.iloc[np.argsort(-units["z"].abs().to_numpy(), kind="stable")[:N_WORST]]
    return {
        "observed": misfit[0],
        "lower": np.quantile(misfit[1:], LEVEL),
        "upper": upper,
        "p_value": float((scores >= scores[0]).mean()),
        "ok": not matters,
        "worst": "; ".join(f"{label} (z = {z:+.1f})" for label, z in worst["z"].items()),
        "largest_z": largest_z[0],
        "z_limit": z_limit,
        "size": size,
        "tolerance": meaning.tolerance,
        "verdict": verdict,
    }
