"""What a fit expects of rows that have given values of some covariates, and of columns with a given trait.

Each is averaged over the training table's other covariates or traits.
"""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppl_models.bound import Bound
from ppl_models.data.labels import listed
from ppl_models.noise import renormalised
from ppl_models.priors.exact import sample_exactly
from ppl_models.terms import Design, Term

from ..posterior.draws import Posterior
from ..runtime.isolation import isolated_pyro
from ..runtime.job import Job
from ..runtime.memory import require, work_values
from ..solvers.contract import as_tensors

N_VALUES = 41
# Numbers with no more distinct values than this, such as a 0-1 code, are shown at those values only.
FEW_VALUES = 5
#: The draws and the training rows that are averaged over: along one covariate, and on a larger grid.
N_DRAWS, MOST_ROWS = (500, 200), (1000, 100)
LARGE_GRID = 200
#: Where a probability is not linear in the memberships, it is averaged over at least this many drawn rows.
FEWEST_DRAWN = 32
BLOCK_VALUES = 2**19


def designs_of(bound: Bound) -> list[Design]:
    """The formulas of the covariates and of the traits. There must be one."""
    designs = [each for each in (bound.covariates, bound.community.traits) if each]
    if not designs:
        raise ValueError(
            "This fit has no covariates, so it has no effects. Fit a model such as "
            "AspectBernoulli(4, covariates='elev + C(habitat)') to a table with that metadata."
        )
    return designs


def design_with(bound: Bound, names: Sequence[Any]) -> Design:
    """The first of those that has these columns."""
    designs = designs_of(bound)
    known = [name for design in designs for name in design.variables]
    for name in names:
        if not isinstance(name, str) or name not in known:
            near = get_close_matches(str(name), known, 1)
            kinds = " and ".join(design.argument for design in designs)
            raise ValueError(
                f"{name!r:.60} is not among this fit's {kinds}, which are {listed(known, 10)}. "
                + (f"Did you mean {near[0]!r}?" if near else "Name one of those columns.")
            )
    found = next((design for design in designs if set(names) <= set(design.variables)), None)
    if found is None or not 0 < len(set(names)) == len(names):
        raise ValueError(f"Name different covariates, or else different traits, not {list(names)}.")
    return found


def is_stepwise(column: pd.Series, design: Design) -> bool:
    """Whether a column has nothing between its values, so that no line should join them."""
    return design.is_category(str(column.name)) or column.nunique() <= 2


def grid_of(metadata: pd.DataFrame, names: Sequence[str], values: Any, design: Design) -> pd.DataFrame:
    """A row for each combination of the columns' usual values, or for each of those given."""
    if values is None:
        if len(names) > 2:
            raise ValueError(
                "For more than two covariates, pass values: a DataFrame with a row for each point."
            )
        steps = [_steps(metadata[name].dropna(), design) for name in names]
        return pd.MultiIndex.from_product(steps, names=names).to_frame(index=False)
    if isinstance(values, pd.DataFrame) and len(values) and set(names) <= set(values):
        return values[list(names)].reset_index(drop=True)
    if len(names) > 1 or isinstance(values, pd.DataFrame):
        raise ValueError(f"values must be a DataFrame with the columns {listed(names, 10)}, and some rows.")
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"values must be a list of the covariate's values, not {values!r:.60}.")
    return pd.DataFrame({names[0]: pd.Index(list(values) if np.ndim(values) else [values])})


def _steps(column: pd.Series, design: Design) -> pd.Index:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Index(column.cat.remove_unused_categories().cat.categories)
    column = column.infer_objects()
    if is_stepwise(column, design) or column.nunique() <= FEW_VALUES:
        return pd.Index(sorted(column.unique(), key=None if column.dtype.kind in "biuf" else str))
    if column.dtype.kind in "biuf":
        return pd.Index(np.linspace(float(column.min()), float(column.max()), N_VALUES))
    return pd.Index(column.min() + (column.max() - column.min()) * np.linspace(0, 1, N_VALUES))


def _described(grid: pd.DataFrame) -> pd.Index:
    """Labels for messages about a value."""
    return pd.Index(grid.astype(str).radd([f"{name} = " for name in grid]).agg(", ".join, axis=1))


class Expected:
    """For the points of a ``grid`` (point, column) of covariates. Components not ``kept`` are left out."""

    def __init__(self, posterior: Posterior, grid: pd.DataFrame, kept: np.ndarray) -> None:
        self._posterior, self._bound, self._kept, self.grid = posterior, posterior.bound.community, kept, grid
        terms, is_large = [term for term in self._bound.terms if term.is_of_rows], len(grid) > LARGE_GRID
        read = sorted({name for term in terms for name in term.variables} - set(grid))
        others, self._weights = _distinct_rows(
            posterior.data.metadata[read], MOST_ROWS[is_large], posterior.seed
        )
        self._limit = N_DRAWS[is_large]
        draws = posterior.axes.shared(posterior.pooled(self._limit))
        self._draws = as_tensors({name: draws[name] for name in self._bound.variables if name in draws})
        self.n_draws = len(draws["profiles"])
        self._facts = as_tensors({term.fact: _crossed(term, grid, others) for term in terms})

    def _blocks(self, width: int) -> Iterator[tuple[slice, slice, dict[str, Tensor], dict[str, Tensor]]]:
        """Some draws and points, with the former as (draw, 1, ...) and their facts as (point, row, ...)."""
        n_points = max(1, min(len(self.grid), BLOCK_VALUES // width))
        n_draws = max(1, BLOCK_VALUES // (width * n_points))
        for points in (slice(first, first + n_points) for first in range(0, len(self.grid), n_points)):
            facts = {name: each[points] if len(each) > 1 else each for name, each in self._facts.items()}
            for draws in (slice(first, first + n_draws) for first in range(0, self.n_draws, n_draws)):
                yield draws, points, {name: each[draws, None] for name, each in self._draws.items()}, facts

    @torch.no_grad()
    def shares(self, as_reported: bool = True) -> np.ndarray:
        """The mean memberships (draw, point, kept component)."""
        posterior, size = self._posterior, self._bound.n_components
        require(8 * self.n_draws * len(self.grid) * size, f"{len(self.grid):,} points", "Pass fewer values")
        found = np.empty((self.n_draws, len(self.grid), self._kept.sum()))
        for draws, points, shared, facts in self._blocks(len(self._weights) * size):
            shares = self._bound.expected_memberships(shared, facts).numpy()
            if as_reported:
                flat = {
                    "memberships": shares.reshape(len(shares), -1, size),
                    "floor": posterior.floors(self._limit)[draws],
                }
                shares = posterior.as_reported(flat).reshape(shares.shape)
            found[draws, points] = self._weights @ (
                shares if self._kept.all() else renormalised(shares[..., self._kept])
            )
        return found

    def chances(self, columns: np.ndarray | None) -> Iterator[np.ndarray]:
        """Yield P(x = 1) of shape (draw, point, n) for these columns in turn, or with None for their sum."""
        step = max(1, work_values() // (self.n_draws * len(self.grid)))
        parts = [None] if columns is None else np.split(columns, range(step, len(columns), step))
        if not (self._bound.has_aspects or self._bound.likelihood.derives):
            yield from map(self._drawn_chances, parts)
            return
        shares, profiles = self.shares(as_reported=False), self._draws["profiles"].numpy()
        if not self._kept.all():
            floor = self._posterior.floors(self._limit)
            profiles = self._posterior.noise().cleanest_profiles({"profiles": profiles, "floor": floor})[
                :, self._kept
            ]
        for part in parts:
            yield shares @ (profiles.sum(2, keepdims=True) if part is None else profiles[..., part])

    @torch.no_grad()
    def _drawn_chances(self, columns: np.ndarray | None) -> np.ndarray:
        bound, n_copies = self._bound, -(-FEWEST_DRAWN // len(self._weights))
        n_columns = bound.n_attributes if columns is None else len(columns)
        found = np.empty((self.n_draws, len(self.grid), 1 if columns is None else n_columns))
        with isolated_pyro(Job(self._posterior.seed).rng("responses")):
            for draws, points, shared, facts in self._blocks(n_copies * len(self._weights) * n_columns):
                prior = bound.site_prior("memberships", bound.over_rows(shared) | facts)
                if columns is not None:
                    shared |= {
                        name: shared[name][..., columns]
                        for name, each in bound.parameters.items()
                        if "attribute" in each.dims
                    }
                chances = bound.probability(shared | {"memberships": sample_exactly(prior, (n_copies,))})
                mean = self._weights @ chances.mean(0).numpy()
                found[draws, points] = mean.sum(-1, keepdims=True) if columns is None else mean
        return found


def _crossed(term: Term, grid: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """A term's facts (point, row, ...), with an axis of length 1 where it reads none of the columns."""
    read, labels = set(term.variables), _described(grid)
    if read <= set(grid):
        return term.facts(grid.set_axis(labels))[:, None]
    if not read & set(grid):
        return term.facts(others)[None]
    table = grid.merge(others, "cross").set_axis(labels.repeat(len(others)))
    return (facts := term.facts(table)).reshape(len(grid), len(others), *facts.shape[1:])


def _distinct_rows(metadata: pd.DataFrame, most: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows that stand for all of them, and their weights (n,), which sum to 1."""
    codes = np.column_stack(
        [np.zeros(len(metadata)), *(pd.factorize(each)[0] for _, each in metadata.items())]
    )
    _, rows, counts = np.unique(codes, axis=0, return_index=True, return_counts=True)
    if len(rows) > most:
        rows, counts = Job(seed).rng("effects").choice(len(codes), most, replace=False), np.ones(most, int)
    return metadata.iloc[rows], counts / counts.sum()


@torch.no_grad()
def mean_profiles(posterior: Posterior, grid: pd.DataFrame, kept: np.ndarray) -> np.ndarray:
    """The mean profile value (draw, point, kept component) of columns with a grid's traits."""
    bound, limit = posterior.bound.community, N_DRAWS[1]
    draws, traits = posterior.pooled(limit), bound.table.attribute_metadata
    given, found = (
        as_tensors({name: draws[name] for name in bound.latent_of("profiles") if name in draws}),
        [],
    )
    for point, label in zip(grid.to_dict("records"), _described(grid), strict=True):
        table = traits.assign(**point).set_axis([label] * len(traits))
        facts = as_tensors({term.fact: term.facts(table) for term in bound.terms if not term.is_of_rows})
        found.append(bound.prior_of("profiles", given | facts).mean.mean(-1).numpy())
    profiles = np.concatenate(
        [
            np.stack(found, 2),
            draws["profiles"][:, bound.known.n_free :].mean(2, keepdims=True).repeat(len(grid), 2),
        ],
        1,
    )
    if posterior.has_floor:
        profiles = posterior.noise().cleanest_profiles(
            {"profiles": profiles, "floor": posterior.floors(limit)}
        )
    return profiles[:, kept].swapaxes(1, 2)
