"""Labels that stand for no observation or attribute, such as the NA that R writes."""

from dataclasses import replace

import numpy as np

from ..labels import listed
from .cells import BLANK, Cells
from .options import Options, refusal
from .spellings import MISSING_WORDS, read_numbers

_PLACEHOLDERS = MISSING_WORDS | {"-", "--", "none", "(blank)", "unknown", "undetermined", "unidentified"}


def dropping_labels(cells: Cells, columns: list[str], options: Options) -> Options:
    """Keep in drop only what names no column, and so is a label."""
    labels = tuple(name for name in options.drop if name not in columns)
    if unknown := [label for label in labels if not any(label in text for text in cells.texts)]:
        raise refusal(
            "{drop} names {}, which is not a column or a label. Check its spelling.", listed(unknown)
        )
    return replace(options, drop=labels)


def are_left_out(
    cells: Cells, ids: np.ndarray, options: Options, values: np.ndarray | None = None
) -> np.ndarray:
    """Mark the labels (n,) that missing_values or drop name, and doubt others that look like placeholders.

    `values` (n,) are the ids in a long table's column of values, which missing_values may be meant for.
    """
    declared = set(options.missing_values)
    if values is not None:
        declared -= _meant_for_values(cells, ids, values, options)
    used = np.unique(ids)
    is_named = cells.are(declared | set(options.drop))
    if left_out := cells.texts[used[is_named[used]]].tolist():
        cells.notes.append(f"left out the labels {listed(left_out)}")
    kept = cells.texts[used[~is_named[used]]]
    doubtful = [text for text in kept if text.casefold() in _PLACEHOLDERS]
    if doubtful := [text for text in doubtful if text not in options.missing_values]:
        cells.doubt(
            "{} was read as a label. If it stands for none, set {missing_values}.",
            listed(doubtful),
            missing_values=doubtful,
        )
    return is_named[ids]


def _meant_for_values(cells: Cells, ids: np.ndarray, values: np.ndarray, options: Options) -> set[str]:
    # With missing_values=[9], site 9 is still a site.
    numbers = {text for text in options.missing_values if min(read_numbers(text, ".", None), default=-1) >= 0}
    in_both = set(cells.texts[np.setdiff1d(np.intersect1d(ids, values), BLANK)])
    unclear = in_both & set(options.missing_values) - numbers
    # Among values the usual spellings are missing anyway, so whoever names one means the labels.
    usual = {text for text in unclear if text.casefold() in MISSING_WORDS}
    if kept := sorted(unclear - usual - set(options.drop)):
        cells.doubt(
            "{} is a missing value, but was kept as a label. To leave it out, set {drop}.",
            listed(kept),
            drop=kept,
        )
    return numbers | unclear - usual
