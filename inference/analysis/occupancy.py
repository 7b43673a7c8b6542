"""What a survey missed: unseen species and true richness, with intervals."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ppl_models.arguments import share
from ppl_models.data.labels import listed
from ppl_models.errors import Option, OptionError

from ..posterior.intervals import bounds, count_bounds
from ..posterior.truth import NOISE_DRAWS, Truth
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.job import Job
from ..runtime.memory import require, work_values
from .arguments import truth_of
from .effects import tabulated


@default_settings()
def occupancy(
    result: Fit, *, by: str | None = None, interval: float = 0.9, detection: float | None = None
) -> pd.DataFrame:
    """Each site's chance of holding each species that was not recorded there.

    Parameters
    ----------
    result
        A fit of `RepeatVisits`, or one with an absence phantom.
    by
        A column that describes the sites, such as "year". The answer is then the share of each group's sites
        that hold each species, recorded or not.
    interval
        The probability between "lower" and "upper".
    detection
        As for `denoise`.

    Returns
    -------
    DataFrame
        A row for each such cell: "observation", "attribute", "probability", "lower" and "upper". With
        ``by``, for each attribute and value: "attribute", "value", "estimate", "lower", "upper", "recorded".
    """
    truth, interval, data = _with_account(result, detection), share("interval", interval), result.core.data
    if by is not None:
        return _by_group(result, truth, by, interval)
    n_cells = data.shape[0] * data.shape[1] - data.n_ones
    require(64 * n_cells, f"A table of {n_cells:,} cells", "Use suspect_cells")
    parts = []
    for block, codes, chances in _draws(truth):
        rows, columns = np.nonzero(codes != 1)
        draws = chances[:, rows, columns]
        lower, upper = bounds(draws, interval)
        labels = {"observation": data.observations[block[rows]], "attribute": data.attributes[columns]}
        parts.append(pd.DataFrame(labels | {"probability": draws.mean(0), "lower": lower, "upper": upper}))
    table = pd.concat(parts, ignore_index=True)
    table.attrs["level"] = str(truth.noise.level)
    return table


@default_settings()
def richness(result: Fit, *, interval: float = 0.9, detection: float | None = None) -> pd.DataFrame:
    """The number of the table's species that each site truly holds.

    Parameters
    ----------
    result, interval, detection
        As for `occupancy`.

    Returns
    -------
    DataFrame
        Indexed by site: the number "recorded", and the "estimate", "lower" and "upper" of the true number.
    """
    truth, interval, data = _with_account(result, detection), share("interval", interval), result.core.data
    rng, found = Job(result.seed).rng("richness"), np.empty((3, data.shape[0]))
    for block, _, chances in _draws(truth):
        # The interval is of the number itself, which varies beyond its expectation.
        counts = (rng.random(chances.shape) < chances).sum(2)
        found[:, block] = chances.sum(2).mean(0), *count_bounds(counts, interval)
    columns = dict(zip(("recorded", "estimate", "lower", "upper"), (data.row_ones, *found), strict=True))
    table = pd.DataFrame(columns, data.observations)
    table.attrs["level"] = str(truth.noise.level)
    return table


def _by_group(result: Fit, truth: Truth, by: str, interval: float) -> pd.DataFrame:
    data, rng = result.core.data, Job(result.seed).rng("occupancy")
    if not isinstance(by, str) or by not in data.metadata:
        raise ValueError(
            f"by must be a metadata column with one value for each site "
            f"({listed(data.metadata.columns, 10)}), not {by!r:.60}. If a point is surveyed in several "
            "years, fit with site=['point', 'year']."
        )
    group_of, groups = pd.factorize(data.metadata[by], sort=True)
    require(
        16 * NOISE_DRAWS * len(groups) * data.shape[1],
        f"Draws for {len(groups):,} groups",
        "Use fewer groups",
    )
    sizes, sums, recorded = np.bincount(group_of[group_of >= 0]), np.zeros(()), np.zeros(())
    for block, codes, chances in _draws(truth):
        weights = (group_of[block] == np.arange(len(groups))[:, None]) / sizes[:, None]
        # The interval is of the share itself, which varies beyond its expectation.
        drawn = rng.random(chances.shape) < chances if len(chances) > 1 else chances
        sums, recorded = sums + weights @ drawn, recorded + weights @ (codes == 1)
    table = tabulated(pd.DataFrame({"value": groups}), data.attributes.rename("attribute"), [sums], interval)
    table = table.assign(recorded=recorded.T.ravel())
    table.attrs["level"] = str(truth.noise.level)
    return table


def _with_account(result: Fit, detection: float | None) -> Truth:
    truth = truth_of(result, detection)
    if not truth.noise.explains(0):
        raise OptionError(
            "This fit has no account of missed presences. Fit RepeatVisits(model, site=...), pin a phantom "
            "with ",
            Option("phantoms", ("absence",)),
            ", or pass a known ",
            Option("detection"),
            ".",
        )
    return truth


def _draws(truth: Truth) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield positions (n,), codes (n, T) and P(truly 1) of shape (draw, n, T)."""
    for block, codes, draws in truth.blocks(cells=max(1, work_values() // NOISE_DRAWS)):
        yield block, codes, np.concatenate(list(truth.each(draws, codes)))
