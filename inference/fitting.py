"""`fit`: validate, seed, run, align, package."""

import warnings
from dataclasses import replace
from typing import Any

from ppl_models import BinaryMatrix, Model
from ppl_models.bound import Bases, Bound

from .methods.choice import require_pair, usual_method
from .methods.method import Method
from .packaging import packaged
from .result import Fit, of_all_rows
from .runtime.isolation import SERIAL_BLAS, default_settings
from .runtime.job import Job


class ConvergenceWarning(UserWarning):
    """A fit ended before it had converged."""


@default_settings()
def fit(
    model: Model,
    data: Any,
    method: Method | None = None,
    *,
    seed: int | None = None,
    progress: bool = True,
    n_jobs: int | None = None,
) -> Fit:
    """Fit a model to a table of 0-1 data.

    Parameters
    ----------
    model
        Such as ``AspectBernoulli(4)``.
    data
        A table (observation, attribute): a BinaryMatrix, DataFrame, array, tensor, sparse matrix or Dask
        array. NaN is a missing cell.
    method
        `EM`, `MAP`, `SVI`, `Gibbs` or `NUTS` settings. None takes `Gibbs` where the model has it and
        the table is small enough, and else `EM`, `MAP` or `SVI`. The fit's diagnostics say which, and why.
    seed
        Fixes the result, whatever ``n_jobs`` is. None draws a seed, which the fit records.
    progress
        Show a progress bar.
    n_jobs
        The cores to use; None for all. Restarts and chains go through joblib, and so through any backend
        that is active.

    Warns
    -----
    ConvergenceWarning
        If the fit did not converge.
    """
    check_arguments(model, method)
    table, job = BinaryMatrix(data), Job.checked(seed, progress, n_jobs)
    bound = model.bind(table, method.bases() if method else Bases())
    method, reason = (method, "") if method else usual_method(bound)
    result = run_method(bound, method, job, reason)
    if not result.run.converged:
        advice = result.diagnostics().problems[0].removeprefix("Not converged: ")
        # The decorator's frame lies between this one and the user's.
        warnings.warn(
            f"The fit did not converge. {advice[0].upper()}{advice[1:]}", ConvergenceWarning, stacklevel=3
        )
    return result


def check_arguments(model: object, method: object) -> None:
    if not isinstance(model, Model):
        raise ValueError(f"model must be a model such as AspectBernoulli(4), not {_kind_of(model)}.")
    if not isinstance(method, Method | None):
        raise ValueError(f"method must be EM(), MAP(), SVI(), Gibbs() or NUTS(), not {_kind_of(method)}.")


def _kind_of(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__} itself"
    return repr(value) if isinstance(value, str) else f"a {type(value).__name__}"


@default_settings()
def run_method(bound: Bound, method: Method, job: Job, reason: str = "") -> Fit:
    """``reason`` tells why the method was chosen, if the user did not."""
    if not bound.table.n_observed:
        raise ValueError("Every cell of the table is missing, so there is nothing to fit. NaN is not a 0.")
    require_pair(bound, method)
    with SERIAL_BLAS:
        outcome = method.run(bound, job)
    run = replace(outcome.run, notes=(reason,) * bool(reason) + outcome.run.notes)
    return of_all_rows(packaged(replace(outcome, run=run), method), outcome.bound)
