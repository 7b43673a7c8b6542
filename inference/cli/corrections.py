"""The suspect cells and the corrected table of a fit, and a sentence on each."""

import shlex
from pathlib import Path

import pandas as pd

from ..analysis.arguments import truth_of
from ..analysis.suspects import ERRORS, surprising_cells, suspect_cells
from ..result import Fit
from .outputs import CORRECTED, SUSPECTS

REBUILT = (
    "value as the components rebuild it. A value far from the record is no sign that the record is wrong"
)
LIKELY = 0.5
#: `fit` lists this many suspect cells at least, likely or not, and leaves longer lists to `suspects`.
FEWEST_LISTED, MOST_LISTED = 200, 100_000
FIRST_TRY, GROWTH = 5_000, 20
MOST_CORRECTED_CELLS = 2_000_000


def cells_above(
    result: Fit, bound: float, detection: float | None = None, fewest: int = 0, most: int | None = None
) -> pd.DataFrame:
    """The suspect cells whose probability is at least ``bound``, likeliest first."""
    truth, parts = truth_of(result, detection), []
    for kind in [name for name, recorded in ERRORS.items() if truth.noise.explains(recorded)] or ERRORS:
        top = FIRST_TRY
        found = suspect_cells(result, top, kind=kind, detection=detection)
        while len(found) == top != most and found["probability"].iloc[-1] >= bound:
            top = min(top * GROWTH, most or top * GROWTH)
            found = suspect_cells(result, top, kind=kind, detection=detection)
        parts.append(found)
    cells = pd.concat(parts).sort_values("probability", ascending=False, kind="stable", ignore_index=True)
    return cells.head(max(fewest, (cells["probability"] >= bound).sum())).iloc[:most]


def listed_cells(result: Fit) -> pd.DataFrame:
    if not result.bound.is_noisy:
        return surprising_cells(result, FEWEST_LISTED)
    return cells_above(result, LIKELY, fewest=FEWEST_LISTED, most=MOST_LISTED)


def _corrects(result: Fit) -> bool:
    return result.bound.is_noisy or not result.bound.has_aspects


def writes_corrected(result: Fit) -> bool:
    n_rows, n_columns = result.core.data.shape
    return _corrects(result) and n_rows * n_columns <= MOST_CORRECTED_CELLS


def account(result: Fit, listed: pd.DataFrame, out: Path) -> str:
    """How many cells are suspect, and where all of them and the corrected table are to be had."""
    folder = shlex.quote(str(out))
    if not (result.bound.is_noisy or result.core.noise().is_plain):
        return (
            f"Rows differ in how full they are, which need not be an error, so {SUSPECTS} only ranks the "
            "cells that surprise the fit most.\nIf the difference is noise, these correct it: "
            f"ppl-models suspects {folder}; ppl-models denoise {folder} --out {CORRECTED}"
        )
    if result.core.noise().is_plain:
        cells = f"This fit has no account of noise, so {SUSPECTS} only ranks the cells that surprise it most."
    else:
        count = int((listed["probability"] >= LIKELY).sum())
        cells = (
            f"Recorded cells that are more likely wrong than right: {'at least ' * (count == MOST_LISTED)}"
            f"{count:,}. {SUSPECTS} lists the {len(listed):,} likeliest."
        )
    cells += f"\nFor all cells down to some probability: ppl-models suspects {folder} --above 0.2"
    if writes_corrected(result):
        what = "probability of being truly a 1" if result.bound.is_noisy else REBUILT
        return f"{cells}\n{CORRECTED} has each cell's {what}."
    if _corrects(result):
        return f"{cells}\nThe corrected table is large. For it: ppl-models denoise {folder} --out {CORRECTED}"
    return cells
