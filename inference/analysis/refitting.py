"""Fitting again, to part of a table."""

from dataclasses import replace
from typing import Any

from ppl_models import BinaryMatrix, Model

from ..fitting import run_method
from ..methods.method import Method
from ..result import Fit
from ..runtime.job import Job


def refit(model: Model, data: BinaryMatrix, method: Any, job: Job) -> Fit:
    """Fit a bound model from a fresh start. The caller warns once about all that did not converge."""
    # A checkpoint belongs to the user's own run: it must be neither resumed from nor written over.
    fresh: Method = replace(method, checkpoint=None) if getattr(method, "checkpoint", None) else method
    result = run_method(model, model, data, fresh, job)
    if result.run.interrupted:
        raise KeyboardInterrupt
    return result
