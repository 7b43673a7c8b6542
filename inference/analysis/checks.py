"""Posterior and prior predictive checks."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix, Model
from ppl_models.arguments import whole_number

from ..posterior.intervals import bounds
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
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


class Detail(NamedTuple):
    """One statistic of a check.

    ``misfit`` (1 + replicate,) is the value that is tested, the data's first. ``units``
    has a row for each row, column, pair or bin: its "observed" count, the replicates' "expected", "lower"
    and "upper" (90%), and "z".
    """

    misfit: np.ndarray
    units: pd.DataFrame


def check(
    result: Fit | Model,
    data: Any = None,
    *,
    draws: int = 200,
    seed: int | None = None,
    max_rows: int | None = None,
) -> pd.DataFrame:
    """Compare a table with replicates from a fit, ``check(result)``, or a prior, ``check(model, data)``.

    Each row sum, column sum, pair of columns and bin of predicted probability gets a z-score against the
    replicates. A statistic is the root mean square of its z-scores; for a fit's pairs, it is the largest
    eigenvalue of the residuals' covariance. It fails if the data's is too large. A small one is no fault: a
    fit lies closer to its own data than to a replicate. A fit without draws gets some from a short chain.

    Parameters
    ----------
    result
        A fit, or a model whose prior is to be checked. Unset priors follow the table's density.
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
        columns are "observed"; "lower" and "upper", the replicates' 1% and 99% points; "p_value", the share
        of replicates that are at least as large; "ok"; and "worst", which names the worst fits.
    """
    return verdicts(check_details(result, data, draws=draws, seed=seed, max_rows=max_rows))


def verdicts(details: dict[str, Detail]) -> pd.DataFrame:
    return pd.DataFrame(map(judge, details.values()), pd.Index(list(details), name="statistic"))


@default_settings()
def check_details(
    result: Fit | Model,
    data: Any = None,
    *,
    draws: int = 200,
    seed: int | None = None,
    max_rows: int | None = None,
) -> dict[str, Detail]:
    """What lies behind each row of `check`, for the same arguments."""
    if not isinstance(result, Fit | Model) or isinstance(result, Fit) != (data is None):
        raise ValueError("Call check(result) with a fit alone, or check(model, data) to check a prior.")
    draws = whole_number("draws", draws, FEWEST_REPLICATES)
    if isinstance(result, Fit):
        table, usual_seed = result._core.data, result.seed
    else:
        result = result._bound_to(recorded := BinaryMatrix(data))
        table, usual_seed = result._units(recorded), 0
    rng = Job.checked(usual_seed if seed is None else seed, False, 1).rng("check")
    usual_rows = max(FEWEST_ROWS, USUAL_CELLS // table.shape[1])
    n_rows = usual_rows if max_rows is None else whole_number("max_rows", max_rows)
    if n_rows < table.shape[0]:
        table = table.take(np.sort(rng.choice(table.shape[0], n_rows, replace=False)))
    if isinstance(result, Fit):
        kind, source = str(result.run.kind), posterior_chances(result._core, table, draws, rng)
    else:
        kind, source = "prior", prior_chances(result.with_priors(table.density), table, draws, rng)
    statistics = replicate_statistics(table, source, draws, kind, rng)
    return {name: _detail(statistic) for name, statistic in statistics.items()}


def _detail(statistic: Statistic) -> Detail:
    counts = statistic.counts
    # Each table is scored against all the others, so that the data are treated exactly as a replicate is.
    n_others, centred = len(counts) - 1, counts - counts.mean(0)
    distance = centred * len(counts) / n_others
    variance = ((centred**2).sum(0) - centred * distance) / (n_others - 1)
    z = distance / np.sqrt(variance + VARIANCE_FLOOR)
    lower, upper = bounds(counts[1:], 0.9)
    units = {"observed": counts[0], "expected": counts[1:].mean(0), "lower": lower, "upper": upper, "z": z[0]}
    misfit = np.sqrt((z**2).sum(1) / max(z.shape[1], 1)) if statistic.misfit is None else statistic.misfit
    return Detail(misfit, pd.DataFrame(units, statistic.units))


def judge(detail: Detail) -> dict[str, Any]:
    misfit, units = detail
    lower, upper = bounds(misfit[1:], 1 - 2 * LEVEL)
    p_value = float((misfit >= misfit[0]).mean())
    worst = units.iloc[np.argsort(-units["z"].abs().to_numpy(), kind="stable")[:N_WORST]]
    return {
        "observed": misfit[0],
        "lower": lower,
        "upper": upper,
        "p_value": p_value,
        # With few replicates, lying beyond all of them is as far out as the data can be.
        "ok": p_value > max(LEVEL, 1 / len(misfit)),
        "worst": "; ".join(f"{name} (z = {z:+.1f})" for name, z in worst["z"].items()),
    }
