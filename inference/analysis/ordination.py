"""The rows on two axes, with their components and covariates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.linalg import eigh

from ppl_models import BinaryMatrix
from ppl_models.arguments import one_of

from ..posterior.draws import evenly_spaced
from ..result import Fit
from ..runtime.isolation import default_settings
from ..runtime.memory import work_values
from ..solvers.cells import column_means, filled, most_varied
from .arguments import require_fit
from .effects import covariates_of, is_stepwise

MOST_ROWS, MOST_COLUMNS = 5000, 500
MOST_COVARIATES, MOST_LEVELS = 8, 8
AXES = ["axis_1", "axis_2"]


@default_settings()
def ordination(result: Fit, covariates: Sequence[str] | None = None) -> pd.DataFrame:
    """Principal components of the table, after the Hellinger transform.

    The transform leaves what a row is made of, and takes out how full it is. The places owe nothing to the
    fit, so they show whether its components are groups or parts of a gradient. At most 5,000 evenly spaced
    rows are placed, by the 500 attributes that vary most. A missing cell counts as its column's mean.

    Parameters
    ----------
    result
        A fit.
    covariates
        Metadata columns to overlay. None stands for the model's, or else for the columns of numbers; of
        those, the eight that go most with the axes.

    Returns
    -------
    DataFrame
        "kind", "label", "axis_1", "axis_2" and "component". A "row" has its place and strongest component,
        a "covariate" its correlations with the axes, and a "level" of a category its rows' mean place. The
        line of kind "variance" has the share of it along each axis.
    """
    require_fit(result)
    data = result.core.data
    rows = np.arange(data.shape[0])[evenly_spaced(data.shape[0], MOST_ROWS)]
    places, shares = _principal(_compositions(data, rows))
    is_real = result.core.phantom_kinds == ""
    strongest = result.components[is_real][
        result.params["memberships"].to_numpy()[rows][:, is_real].argmax(1)
    ]
    points = pd.DataFrame(places, data.observations[rows], AXES).assign(component=strongest.astype(object))
    parts = {"row": points} | _overlays(result, covariates, rows, places)
    parts["variance"] = pd.DataFrame([shares], ["share"], AXES)
    found = [
        each.rename_axis("label").reset_index().assign(kind=kind) for kind, each in parts.items() if len(each)
    ]
    return pd.concat(found, ignore_index=True)[["kind", "label", *AXES, "component"]]


def _compositions(data: BinaryMatrix, rows: np.ndarray) -> np.ndarray:
    columns, means = most_varied(data, MOST_COLUMNS), column_means(data)
    blocks = np.array_split(rows, min(len(rows), 1 + len(rows) * data.shape[1] // work_values()))
    cells = np.vstack([filled(data.codes(each)[:, columns], means[columns]) for each in blocks])
    return np.sqrt(cells / cells.sum(1, keepdims=True).clip(1e-300))


def _principal(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places (row, 2) and the axes' shares of the variance. An axis points to its largest loading."""
    centred = np.pad(values - values.mean(0), ((0, 0), (0, 1)))
    variances, axes = eigh(centred.T @ centred, subset_by_index=(centred.shape[1] - 2, centred.shape[1] - 1))
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), [0, 1]])
    return centred @ axes[:, ::-1], variances[::-1].clip(0) / max((centred**2).sum(), 1e-300)


def _overlays(
    result: Fit, given: Sequence[str] | None, rows: np.ndarray, places: np.ndarray
) -> dict[str, pd.DataFrame]:
    metadata, own = result.core.data.metadata.iloc[rows], covariates_of(result)
    chosen = [given] if isinstance(given, str) else given
    names = own or metadata.select_dtypes("number").columns if chosen is None else chosen
    frame, arrows, centres = pd.DataFrame(places, metadata.index, AXES), {}, dict[str, pd.Series]()
    for name in names:
        column = metadata[one_of("Each covariate", name, list(metadata))]
        if column.nunique() < 2:
            continue
        if column.dtype.kind in "iuf" and not (name in own and is_stepwise(result, name)):
            arrows[name] = (
                frame.loc[:, frame.std() > 1e-9].corrwith(column.astype(float)).reindex(AXES).fillna(0)
            )
        elif column.nunique() <= MOST_LEVELS:
            means = frame.groupby(column, observed=True).mean()
            centres |= {f"{name}: {level}": mean for level, mean in means.iterrows()}
    found = pd.DataFrame(arrows, AXES).T
    if chosen is None:
        found = found.loc[(found**2).sum(axis=1).nlargest(MOST_COVARIATES).index]
    return {"covariate": found, "level": pd.DataFrame(centres, AXES).T}
