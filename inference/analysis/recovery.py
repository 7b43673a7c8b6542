"""How well a model finds presences that are known to have been removed."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ppl_models import BinaryMatrix, arguments

from ..fitting import ConvergenceWarning
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from ..solvers.cells import column_means, is_kept_as_entries
from .arguments import require_fit
from .refitting import refit
from .splits import hide_presences, hide_visits
from .suspects import Suspicion

#: The scores (hidden cell,); and parts of the other zeros', with how many cells each score stands for.
Ranking = tuple[np.ndarray, Iterable[tuple[np.ndarray, np.ndarray | float]]]
#: On a large and nearly empty table, so many random cells stand for the zeros below the top.
SAMPLED_CELLS = 1_000_000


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
        "share_recovered", and "auc": the chance that a hidden presence outranks another zero. On a large and
        nearly empty table that chance is estimated from a million zeros.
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

    suspicions = (Suspicion(again, "false absence", use_phantoms) for use_phantoms in (False, True))
    rankings = {
        name: _sampled(each, thinned, hidden, job.rng("zeros"))
        if each.skips_zeros and is_kept_as_entries(thinned)
        else _of_every_zero(each, hidden)
        for name, each in {each.ranked_by: each for each in suspicions}.items()
    } | {"column means": _by_column(thinned, hidden)}
    found = {name: recovered_and_auc(*ranking) for name, ranking in rankings.items()}
    found["chance"] = (count**2 / (count + n_zeros), 0.5)
    recovered, auc = np.array(list(found.values())).T
    columns = {"hidden": count, "recovered": recovered, "share_recovered": recovered / count, "auc": auc}
    return pd.DataFrame(columns, pd.Index(list(found), name="ranked_by"))


def _of_every_zero(suspicion: Suspicion, hidden: np.ndarray) -> Ranking:
    """In two passes that never hold all the scores."""
    own = np.concatenate([values[np.isin(places, hidden)] for places, values in suspicion.scores()])
    return own, ((values[~np.isin(places, hidden)], 1.0) for places, values in suspicion.scores())


def _sampled(
    suspicion: Suspicion, data: BinaryMatrix, hidden: np.ndarray, rng: np.random.Generator
) -> Ranking:
    """The top, which decides what is recovered, is still found exactly."""
    top, stored = np.setdiff1d(suspicion.highest(len(hidden)), hidden), data._sparse_codes().tocoo()
    known = np.r_[stored.row.astype(np.int64) * data.shape[1] + stored.col, top, hidden]
    n_cells = data.shape[0] * data.shape[1]
    some = np.setdiff1d(rng.integers(n_cells, size=SAMPLED_CELLS), known)
    others = (suspicion.at(top), 1.0), (suspicion.at(some), (n_cells - len(known)) / len(some))
    return suspicion.at(hidden), others


def _by_column(data: BinaryMatrix, hidden: np.ndarray) -> Ranking:
    means, columns = column_means(data), hidden % data.shape[1]
    n_others = data.column_observed - data.column_ones - np.bincount(columns, minlength=len(means))
    return means[columns], [(means, n_others)]


def recovered_and_auc(
    own: np.ndarray, others: Iterable[tuple[np.ndarray, np.ndarray | float]]
) -> tuple[float, float]:
    """From a `Ranking`."""
    own, count = np.sort(own), len(own)

    def beside(values: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
        """The cells above each hidden one, level with it, and in all: (3, hidden cell)."""
        order = np.argsort(values)
        below = np.r_[0, np.cumsum(np.broadcast_to(weights, values.shape)[order], dtype=float)]
        first, last = (below[np.searchsorted(values[order], own, side)] for side in ("left", "right"))
        return np.array([below[-1] - last, last - first, np.full(count, below[-1])])

    above, tied, n_others = sum((beside(*part) for part in others), np.zeros((3, count)))
    own_above, own_tied, _ = beside(own, 1.0)
    recovered = ((count - above - own_above) / (tied + own_tied)).clip(0, 1).sum()
    return float(recovered), float(1 - ((above + tied / 2) / n_others).mean())
