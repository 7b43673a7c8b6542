"""The things that `check` counts in a survey's single visits, and in their replicates."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_models import BinaryMatrix
from ppl_models.data.labels import positions_of

from ..posterior.axes import with_facts_of
from ..posterior.draws import Posterior
from ..posterior.visits import site_draws, survey_of
from ..solvers.contract import as_tensors
from .statistics import Statistic

#: In lower case, the columns that put a site's visits in order. Without one the table's order holds.
ORDERS = ("date", "day", "dayofyear", "doy", "yday", "visit")
EDGES = np.array([0, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 1])
MOST_CELLS = 300_000


def order_column(metadata: pd.DataFrame) -> str | None:
    known = {str(name).casefold(): name for name in metadata if metadata[name].dtype.kind in "iufM"}
    return next((known[name] for name in ORDERS if name in known), None)


class _Visits:
    """The visits to some of the sites that had several."""

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        survey, table = survey_of(posterior), posterior.bound.table
        site_of = positions_of(survey.unit_labels(table), posterior.data.observations)
        counts = np.bincount(site_of, table.row_observed > 0, posterior.data.shape[0])
        sites = rng.permutation(np.flatnonzero(counts > 1))
        self.sites = np.sort(
            sites[: 1 + np.searchsorted(counts[sites].cumsum() * table.shape[1], MOST_CELLS)]
        )
        rows = np.flatnonzero(np.isin(site_of, self.sites) & (table.row_observed > 0))
        self.table: BinaryMatrix = table.take(rows)
        self.among, self.made = np.searchsorted(self.sites, site_of[rows]), self.table.codes() >= 0
        self._gather = sparse.csr_array((np.ones(len(rows)), (self.among, np.arange(len(rows)))))
        self.tries, column = self.by_site(self.made), order_column(table.metadata)
        times = pd.Series(rows if column is None else self.table.metadata[column].to_numpy())
        ranks = times.groupby(self.among).rank().fillna(0)
        #: -1 in the first half of a site's visits, and 1 in the second.
        self.halves = np.sign(ranks - ranks.groupby(self.among).transform("mean")).to_numpy()

    def by_site(self, values: np.ndarray) -> np.ndarray:
        return self._gather @ values

    def histories(self, ones: np.ndarray) -> np.ndarray:
        """Of shape (2, attribute): the sites with a single record, and the later visits' lead."""
        return np.stack(
            [
                ((self.by_site(ones) == 1) & (self.tries > 1)).sum(0),
                (self.halves > 0) @ ones.astype(float) - (self.halves < 0) @ ones.astype(float),
            ]
        )

    def withheld(self, ones: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """By forecast (3, bin): the cells that no other visit recorded, their expected and found ones."""
        cells = self.made & (self.by_site(ones)[self.among] == ones) & (self.tries[self.among] > 1)
        bins = np.searchsorted(EDGES[1:-1], forecast[cells])
        return np.stack(
            [np.bincount(bins, each, len(EDGES) - 1) for each in (None, forecast[cells], ones[cells])]
        )

    def forecast(self, states: np.ndarray, detection: np.ndarray) -> np.ndarray:
        """P(a visit records it | no other visit did), of shape (visit, attribute)."""
        missed = np.log1p(-detection.clip(max=1 - 1e-12)) * self.made
        by_others = np.stack([self.by_site(each)[self.among] for each in missed]) - missed
        present = states[1:, self.among] * np.exp(by_others)
        return (present * detection).sum(0) / (present.sum(0) + states[0, self.among]).clip(1e-300)


def visit_statistics(
    posterior: Posterior, n_replicates: int, rng: np.random.Generator
) -> dict[str, Statistic]:
    """Each replicate draws what is there afresh, and visits it with the survey's own efforts."""
    survey, visits = survey_of(posterior), _Visits(posterior, rng)
    facts = as_tensors({name: each[:, None] for name, each in survey.visit_facts(visits.table).items()})
    draws, recorded = (
        posterior.axes.at_rows(posterior.pooled(n_replicates), visits.sites),
        visits.table.codes() == 1,
    )
    draws = {name: each[np.arange(n_replicates) % len(each)] for name, each in draws.items()}
    histories, of_data, of_replicates = [visits.histories(recorded)], [], []
    for draw in site_draws(posterior, with_facts_of(draws, posterior.data, visits.sites)):
        chances = draw.chances.numpy()
        states = np.stack([1 - chances, chances * (1 - chances), chances**2])
        detection = np.broadcast_to(draw.detection(facts, visits.among)[:, :, 0], (2, *recorded.shape))
        is_present, is_plentiful = (rng.random((2, *chances.shape)) < chances)[:, visits.among]
        ones = (
            is_present
            & visits.made
            & (rng.random(recorded.shape) < np.where(is_plentiful, detection[1], detection[0]))
        )
        forecast = visits.forecast(states, detection)
        histories.append(visits.histories(ones))
        of_data.append(visits.withheld(recorded, forecast))
        of_replicates.append(visits.withheld(ones, forecast))
    (singles, leads), (cells, expected, found) = np.stack(histories, 1), np.mean(of_data, 0)
    _, own_expected, own_found = np.stack(of_replicates, 1)
    counts, used = np.vstack([found, own_found - own_expected + expected]), cells > 0
    bins = pd.Index([f"P {low:.2f} to {high:.2f}" for low, high in pairwise(EDGES)])
    n_records, names = recorded.sum(0), visits.table.attributes
    return {
        "detection histories": Statistic(
            names,
            singles,
            size=abs(singles[0].sum() - singles[1:].sum(1).mean())
            / max((visits.by_site(recorded) > 0).sum(), 1),
        ),
        "order of visits": Statistic(
            names,
            leads,
            size=np.abs(leads[0] - leads[1:].mean(0)).sum() / max(n_records.sum(), 1) / 2,
            out_of=n_records,
        ),
        "withheld visits": Statistic(
            bins[used],
            counts[:, used],
            cells=cells[used],
            size=np.abs(found - expected).sum() / max(found.sum(), expected.sum(), 1),
        ),
    }
