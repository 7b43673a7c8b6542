"""A fit of some of another's chains."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .methods.method import Outcome
from .packaging import packaged
from .posterior.draws import arrays_of
from .posterior.similarity import best_pairs, similarity
from .storage.contents import Contents


def of_chains(whole: Contents, chains: Any) -> Contents:
    kept, run = _checked(whole, chains), whole.run
    first_numbers = run.selected_chains or range(whole.posterior.sizes["chain"])
    run = replace(
        run,
        selected_chains=tuple(first_numbers[chain] for chain in kept),
        chains_run=run.chains_run or len(first_numbers),
    )
    draws, stats = (arrays_of(each.isel(chain=kept)) for each in (whole.posterior, whole.sample_stats))
    traces = [whole.trace[chain].to_numpy() for chain in kept]
    outcome, units = Outcome(whole._target, run, draws, traces, None, stats), whole._target._units(whole.data)
    part = packaged(outcome, whole._declared, whole.method, whole.data, units, whole.seed)
    return _with_names_of(whole, replace(part, versions=whole.versions))


def _checked(whole: Contents, chains: Any) -> list[int]:
    if whole.run.kind != "mcmc":
        raise ValueError(
            f"A fit by {type(whole.method).__name__} has no chains to select from. Fit with Gibbs or NUTS."
        )
    kept, count = list(chains) if isinstance(chains, Iterable) else [chains], whole.posterior.sizes["chain"]
    are_known = all(
        isinstance(each, Integral) and not isinstance(each, bool) and each in range(count) for each in kept
    )
    if not kept or not are_known or len(set(kept)) < len(kept):
        raise ValueError(f"chains must list different numbers from 0 to {count - 1}, not {chains!r}.")
    return list(map(int, kept))


def _with_names_of(whole: Contents, part: Contents) -> Contents:
    """Numbers are places in the new order, but a name that the user gave follows its component."""
    names = whole.params["component"].to_numpy()
    if pd.api.types.is_integer_dtype(names):
        return part
    _, places = best_pairs(np.abs(similarity(arrays_of(part.params), arrays_of(whole.params))))
    named = {
        role: getattr(part, role).assign_coords(component=names[places])
        for role in ("params", "priors", "posterior")
    }
    return replace(part, **named)
