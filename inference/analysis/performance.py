"""How well a fit's model predicts cells that it has not seen."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ppl_models.arguments import one_of, whole_number

from ..methods.modes import MAP
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from ..solvers.cells import column_means
from ..solvers.contract import RunsGibbs
from .arguments import require_fit
from .holdouts import cell_losses, held_out, predict_cells
from .refitting import refit
from .splits import CellFold

USUAL_FOLDS = 5
#: Folds are fitted up to this many N x T x K terms a pass in all, and one at least.
MOST_TERMS = 1e7
#: The draws of each fold's fit, with a compiled chain and without.
N_DRAWS = (100, 20)

# A fit is often scored overall, by attribute and by row in turn.
_made: WeakKeyDictionary[Fit, dict[int | None, pd.DataFrame]] = WeakKeyDictionary()


@default_settings()
def performance(result: Fit, by: str | None = None, *, folds: int | None = None) -> pd.DataFrame:
    """The deviance explained and the AUC on held-out cells, beside those of each attribute's prevalence.

    The model is fitted again by `MAP` without each part of the cells, or under `RepeatVisits` of the visits.

    Parameters
    ----------
    result
        A fit.
    by
        "attribute" or "observation" gives a row for each of those.
    folds
        The number of parts. None stands for five, of which a large table has only some scored.

    Returns
    -------
    DataFrame
        The held-out "cells" and their "ones"; "deviance_explained", the share of "baseline_log_loss" that
        "log_loss" saves; and "auc", the chance that a 1 is ranked above a 0, beside "baseline_auc". An AUC is
        NaN without both values, and within one attribute the baseline's is a half.
    """
    require_fit(result)
    if by is not None:
        one_of("by", by, ("attribute", "observation"))
    made = _made.setdefault(result, {})
    if (folds := None if folds is None else whole_number("folds", folds, 2)) not in made:
        made[folds] = _held_out_cells(result, folds)
    cells = made[folds].assign(all=0)
    groups = cells.groupby(by or "all")
    losses = groups[["log_loss", "baseline_log_loss"]].mean()
    found = pd.DataFrame({"cells": groups.size(), "ones": groups["value"].sum()})
    found["deviance_explained"] = 1 - losses["log_loss"] / losses["baseline_log_loss"]
    pairs = (found["ones"] * (found["cells"] - found["ones"])).replace(0, np.nan)
    for name, column in ("auc", "chance"), ("baseline_auc", "prevalence"):
        ranks = (groups[column].rank() * cells["value"]).groupby(cells[by or "all"]).sum()
        found[name] = (ranks - found["ones"] * (found["ones"] + 1) / 2) / pairs
    if by == "attribute":
        # A fold's prevalence is lower the more ones it holds out, which is no skill of either kind.
        found["baseline_auc"] = 0.5 * pairs / pairs
    labels = {"attribute": result.data.attributes, "observation": result.data.observations}.get(by or "")
    index = pd.Index(["all"], name="scope") if labels is None else labels[found.index].rename(by)
    return found.join(losses).set_axis(index)


def _held_out_cells(result: Fit, n_folds: int | None) -> pd.DataFrame:
    job, solver, table = Job.checked(result.seed, False, None), result.core.solver(), result.data
    parts = held_out("cells", None, [result.bound], table, n_folds or USUAL_FOLDS, job.rng("folds")).folds
    is_compiled = isinstance(solver, RunsGibbs)
    parts = parts[: n_folds or (max(1, int(MOST_TERMS / solver.terms_per_pass)) if is_compiled else 1)]
    method = MAP(1, N_DRAWS[not is_compiled], max_iterations=300)
    each = replace(job, n_jobs=job.threads_each(len(parts)), needs_intervals=False, is_one_of_many=True)

    def scored(fold: CellFold) -> pd.DataFrame:
        again = refit(result.bound.on(fold.training(table)), method, each)
        chances, prevalences = predict_cells(again, fold), column_means(again.data)[fold.columns]
        found = {"observation": fold.rows, "attribute": fold.columns, "value": fold.values.astype(int)}
        found |= {"chance": chances, "prevalence": prevalences, "log_loss": cell_losses(fold.values, chances)}
        return pd.DataFrame(found | {"baseline_log_loss": cell_losses(fold.values, prevalences)})

    return pd.concat(job.spread(scored, [(fold,) for fold in parts]), ignore_index=True)
