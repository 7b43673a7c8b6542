"""The tables of every fit. Between them and `term_tables`, each number of the report is in a file."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from ..analysis.attributes import top_attributes
from ..analysis.checks import check, check_details
from ..analysis.noise import noise_share, phantoms
from ..analysis.ordination import ordination
from ..analysis.performance import performance
from ..analysis.traces import traces
from ..diagnostics.display import overview
from ..diagnostics.stability import n_runs, stability_table
from ..posterior.character import is_signed
from ..posterior.intervals import bounds, membership_table
from ..result import Fit
from .outputs import FURTHER_TABLES, TABLES, by_observation

Makers = dict[str, Callable[[], pd.DataFrame]]
INTERVAL = 0.9
BLOCK_VALUES = 2**22


def main_tables(result: Fit) -> Makers:
    data, components = result.core.data, result.components
    makers = (
        partial(_components, result),
        lambda: pd.DataFrame(result.params["profiles"].to_numpy(), components, data.attributes),
        lambda: by_observation(
            pd.DataFrame(result.params["memberships"].to_numpy(), data.observations, components)
        ),
        partial(_with_intervals, result, "profiles"),
        partial(_with_intervals, result, "memberships"),
        partial(_distinctive, result),
    )
    return dict(zip(TABLES, makers, strict=True))


def further_tables(result: Fit) -> Makers:
    """Those that some tables are too small or too large for."""
    makers = (
        partial(performance, result),
        partial(performance, result, "attribute"),
        partial(performance, result, "observation"),
        result.bound.n_components > 1 and partial(ordination, result),
        len(phantoms(result)) and partial(phantoms, result),
        len(phantoms(result)) and partial(_noise, result),
        partial(check, result),
        lambda: (
            pd.concat({name: each.units for name, each in check_details(result).items()})
            .rename_axis(["statistic", "unit"])
            .reset_index()
        ),
        (result.run.kind == "mcmc" or result.run.thin) and (lambda: traces(result).reset_index()),
        result.run.kind != "mcmc" and (lambda: result.trace.add_prefix("run ")),
    )
    return {name: maker for name, maker in zip(FURTHER_TABLES, makers, strict=True) if callable(maker)}


def _components(result: Fit) -> pd.DataFrame:
    found = overview(result.core.reported, INTERVAL)
    return (
        found.join(stability_table(result.core).drop(columns="share")) if n_runs(result.core) > 1 else found
    )


def _with_intervals(result: Fit, name: str) -> pd.DataFrame:
    found = result.params[name].to_series().to_frame("estimate")
    if name == "memberships" and not result.core.has_all_rows:
        table = membership_table(result.core, None, INTERVAL, result.components)
        return found.assign(
            **{end: table[end].to_numpy().ravel() for end in ("lower", "upper")}
        ).reset_index()
    draws = result.posterior[name].to_numpy().reshape(result.core.n_draws, -1)
    blocks = np.array_split(draws, 1 + draws.size // BLOCK_VALUES, axis=1)
    found["lower"], found["upper"] = np.hstack([bounds(each, INTERVAL) for each in blocks])
    return found.reset_index()


def _distinctive(result: Fit) -> pd.DataFrame:
    """As the report ranks them, with each one's profile value before its lead."""
    sides = {"for": False, "against": True} if is_signed(result.core) else {"for": False}
    parts = [
        top_attributes(result, by="distinctiveness", lowest=each).assign(side=name)
        for name, each in sides.items()
    ]
    leads = pd.concat(parts).rename(
        columns={"estimate": "lead", "lower": "lead_lower", "upper": "lead_upper"}
    )
    found = leads[["component", "rank", "attribute"]].reset_index(drop=True)
    at = (
        result.components.get_indexer(leads["component"]),
        result.data.attributes.get_indexer(leads["attribute"]),
    )
    draws = result.core.reported.pooled()["profiles"][:, *at]
    found["estimate"], (found["lower"], found["upper"]) = draws.mean(0, dtype=float), bounds(draws, INTERVAL)
    return found.join(leads.filter(like="lead").reset_index(drop=True)).assign(
        **leads[["side"]].to_dict("list") if len(sides) > 1 else {}
    )


def _noise(result: Fit) -> pd.DataFrame:
    shares = (
        noise_share(result, interval=INTERVAL)
        .stack(level=1, future_stack=True)
        .rename_axis(["observation", "kind"])
    )
    ones = pd.Series(
        result.core.data.row_ones, result.core.data.observations.rename("observation"), name="ones"
    )
    return shares.join(ones).reset_index()
