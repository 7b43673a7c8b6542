"""How well a model finds presences that are known to have been removed."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from ppl_models import arguments

from ..fitting import ConvergenceWarning
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from ..runtime.memory import work_values
from ..solvers.cells import column_means
from .arguments import require_fit
from .refitting import refit
from .splits import hide_presences, hide_visits
from .suspects import Suspicion

Scores = Iterator[tuple[np.ndarray, np.ndarray]]


@default_settings()
def recovery_check(
    result: Fit,
    share: float = 0.1,
    *,
    seed: int | None = None,
    progress: bool = True,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Turn some known presences into zeros, fit again, and count how many come back.

    Of n hidden presences, those come back that are among the n likeliest false absences. The table's own
    false absences compete for these places, so the count errs on the low side.

    Parameters
    ----------
    result
        A fit, whose model and method are used again from a fresh start.
    share
        The share of the presences to hide, chosen evenly. Under `RepeatVisits` it is a share of the repeat
        visits, which are withheld whole, and the hidden presences are those that only they recorded.
    seed, progress, n_jobs
        As for `fit`. No seed stands for the fit's own.

    Returns
    -------
    DataFrame
        Indexed by what ranks the zeros: "model probability"; with an absence phantom, "probability of
        noise", which looks for uneven losses and so does worse on these even ones; then "column means" and
        "chance" to compare with. The columns are "hidden", "recovered" (ties count in part),
        "share_recovered", and "auc": the chance that a hidden presence outranks another zero.
    """
    require_fit(result)
    data, job = result.data, Job.checked(result.seed if seed is None else seed, progress, n_jobs)
    share, bound = arguments.share("share", share), result.model.bind(data, result.bound.bases)
    if not 0 < data.n_ones < data.n_observed:
        raise ValueError(
            f"The table needs both ones and zeros, but has {data.n_ones} and {data.n_observed - data.n_ones}."
        )
    if bound.rows_are_units:
        reduced, hidden = hide_presences(
            data, max(1, round(share * data.n_ones)), job.rng("hidden presences")
        )
    else:
        reduced = hide_visits(data, pd.factorize(bound.unit_labels(data))[0], share, job.rng("hidden visits"))
        hidden = np.flatnonzero((result.core.data.codes() == 1) & (bound.units(reduced).codes() == 0))
        if not len(hidden):
            raise ValueError("The withheld visits found nothing that the others missed. Raise share.")
    again = refit(bound.on(reduced), result.method, job)
    thinned, count = again.core.data, len(hidden)
    n_zeros = thinned.n_observed - thinned.n_ones - count
    if not again.run.converged:
        advice = again.diagnostics().problems[0]
        warnings.warn(f"The fit to the thinned table did not converge. {advice}", ConvergenceWarning, 3)

    def by_column() -> Scores:
        for rows in thinned.row_blocks(work_values()):
            places = rows.start * data.shape[1] + np.flatnonzero(thinned.codes(rows) == 0)
            yield places, column_means(thinned)[places % data.shape[1]]

    suspicions = (Suspicion(again, "false absence", use_phantoms) for use_phantoms in (False, True))
    rankings = {each.ranked_by: each.scores for each in suspicions} | {"column means": by_column}
    found = {name: recovered_and_auc(scores, hidden) for name, scores in rankings.items()}
    found["chance"] = (count**2 / (count + n_zeros), 0.5)
    recovered, auc = np.array(list(found.values())).T
    columns = {"hidden": count, "recovered": recovered, "share_recovered": recovered / count, "auc": auc}
    return pd.DataFrame(columns, pd.Index(list(found), name="ranked_by"))


def recovered_and_auc(scores: Callable[[], Scores], hidden: np.ndarray) -> tuple[float, float]:
    """Rank the hidden cells among all the scored ones, in two passes that never hold all the scores."""
    own = np.sort(np.concatenate([values[np.isin(places, hidden)] for places, values in scores()]))
    count, n_cells = len(own), 0
    above, tied = np.zeros(count), np.zeros(count)
    for _, values in scores():
        ordered = np.sort(values)
        first, last = np.searchsorted(ordered, own, "left"), np.searchsorted(ordered, own, "right")
        above += len(ordered) - last
        tied += last - first
        n_cells += len(ordered)
    # Each hidden cell ties with itself, and all pairs of hidden cells together make count ** 2 / 2.
    outranked = (above + tied / 2).sum() - count**2 / 2
    return float(((count - above) / tied).clip(0, 1).sum()), float(1 - outranked / count / (n_cells - count))
