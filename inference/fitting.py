"""`fit`: validate, seed, run, align, package."""

import warnings
from typing import Any

from ppl_models import BinaryMatrix, Model
from ppl_models.bound import Bound

from .methods.method import Method
from .methods.pairing import require_pair
from .methods.svi import SVI
from .packaging import packaged
from .result import Fit
from .runtime.isolation import default_settings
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
        `EM`, `MAP`, `SVI`, `Gibbs` or `NUTS` settings. None stands for ``SVI()``.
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
    method = SVI() if method is None else method
    check_arguments(model, method)
    table, job = BinaryMatrix(data), Job.checked(seed, progress, n_jobs)
    if not table.n_observed:
        raise ValueError("Every cell of the table is missing, so there is nothing to fit. NaN is not a 0.")
    result = run_method(model.bind(table, method.bases()), method, job)
    if not result.run.converged:
        advice = result.diagnostics().problems[0]
        warnings.warn(f"The fit did not converge. {advice}", ConvergenceWarning, stacklevel=2)
    return result


def check_arguments(model: object, method: object) -> None:
    if not isinstance(model, Model):
        raise ValueError(f"model must be a model such as AspectBernoulli(4), not {_kind_of(model)}.")
    if not isinstance(method, Method):
        raise ValueError(f"method must be EM(), MAP(), SVI(), Gibbs() or NUTS(), not {_kind_of(method)}.")


def _kind_of(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__} itself"
    return repr(value) if isinstance(value, str) else f"a {type(value).__name__}"


def run_method(bound: Bound, method: Method, job: Job) -> Fit:
    require_pair(bound, method)
    return Fit(**vars(packaged(method.run(bound, job), method)))
