"""What columns look like, by their names and cells, so that a message can name the option that reads them."""

import re
from enum import IntEnum

import numpy as np

from ...errors import Message, Option
from ..labels import listed
from .options import message, sentences

SAY_WHAT = message("Say what a value means with {true_values}, {false_values} or {missing_values}.")
FOR_COUNTS = message(
    "For counts, cover or proportions, set {threshold} (above zero); for scores, the lowest presence.",
    threshold="any",
)
_IF_LISTS = message(
    "If each line is a record, set {layout} (and name the observation and the attribute in {columns}; for "
    "several answers in a cell, set {split}); if it lists items, {}.",
    Option("layout", "baskets"),
    layout="long",
)
_IF_CODES = message(
    "No cell is 0. If the numbers are codes, put those for present in {true_values} and those for absent in "
    "{false_values}; if they are scores, set {threshold} to the lowest presence."
)
# In fewer rows than this, a column lacks zeros by chance.
_ENOUGH_ROWS = 4
_MOST_NAMED = 20
_DESCRIPTIVE_NAME = re.compile(
    r"(?<![a-z])(year|yr|month|day|date|age|(decimal)?(lat|latitude|lon|long|lng|longitude)|easting|northing"
    r"|x|y|elev|elevation|alt|altitude|depth|area|total|totals|sum|richness|id)(?![a-z])",
    re.IGNORECASE,
)
REMARK = re.compile(r"^(remark|comment|note|annotation|description|taxonomy)s?$|timestamp", re.IGNORECASE)
_ENDS_IN_CODE = re.compile(r"((^|[ _.])(?i:id|code)|[a-z](ID|Id|Code))$")
_OBSERVATIONS = re.compile(
    r"(site|plot|station|locality|location|point|square|quadrat|transect|route|sample|visit|event|survey"
    r"|list|checklist|observation|subject|patient|participant|respondent|user|customer|basket|transaction"
    r"|invoice|document|doc|genome|isolate)s?"
)
_ATTRIBUTES = re.compile(
    r"(species|sp|genus|genera|taxon|taxa|scientific|common|otu|asv|gene|marker|feature|attribute|variable"
    r"|item|product|word|term|tag|answer|question|symptom|movie)s?"
)


def subject_of(name: str) -> str:
    """What a column's name speaks of: "plot" for Plot, PlotID and plot_code."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold().strip()
    return re.sub(r"(?<=\w)( ?(id|code|name)| (no|nr|number|identifier))$", "", words)


def names_observations(name: str) -> bool:
    return bool(_OBSERVATIONS.fullmatch(subject_of(name).rpartition(" ")[2]))


def names_identifiers(name: str) -> bool:
    """True of plot and of farm_id, but not of a quantity such as "distance to station"."""
    return bool(_OBSERVATIONS.fullmatch(subject_of(name)) or _ENDS_IN_CODE.search(name))


def names_attributes(name: str) -> bool:
    return bool(_ATTRIBUTES.fullmatch(subject_of(name).rpartition(" ")[2]))


class Kind(IntEnum):
    BLANK = 0
    MISSING = 1
    ZERO = 2  # any spelling of absence
    MARK = 3  # any spelling of presence
    QUANTITY = 4  # any other number
    WORD = 5  # any other text


class Columns:
    """C named columns, given the `Kind` of each cell in shape (R, C)."""

    def __init__(self, kinds: np.ndarray, names: list[str]) -> None:
        self._n_rows, self._names = len(kinds), np.array(names, dtype=object)
        self._n = {kind: np.count_nonzero(kinds == kind, axis=0) for kind in Kind}

    def descriptive(self, counts_all: bool = False) -> list[str]:
        """Columns of numbers that look like years, coordinates or totals, and not like counts.

        Under a threshold that `counts_all` above zero, a column without zeros says nothing as an attribute.
        """
        return self._names[self._are_descriptive(counts_all)].tolist()

    def _are_descriptive(self, counts_all: bool = False) -> np.ndarray:
        n, has_rows = self._n, self._n_rows >= _ENOUGH_ROWS
        share, has_quantity = (n[Kind.MARK] + n[Kind.QUANTITY]) / self._n_rows, n[Kind.QUANTITY] > 0
        # In a table that writes no zeros, blanks stand for them.
        has_zero = n[Kind.ZERO] > 0 if n[Kind.ZERO].any() else n[Kind.BLANK] > 0
        is_full = ~has_zero & (share > 0.75) & has_rows
        stands_out = is_full.mean() <= 0.5 or (
            has_zero.any() and (counts_all or not has_quantity[has_zero].any())
        )
        is_named = np.array([bool(_DESCRIPTIVE_NAME.search(name)) for name in self._names], dtype=bool)
        # Rare species with counts of 0 and 1 lie among the others, not in one block that outnumbers them.
        binary = np.flatnonzero(has_zero & ~has_quantity & (n[Kind.MARK] > 0))
        is_block = has_rows and len(binary) > max(2, (has_zero & has_quantity).sum())
        is_block = is_block and not has_quantity[binary[0] : binary[-1]].any()
        return has_quantity & (is_block | is_full & stands_out | is_named & (share > 0.75))

    def remarks(self) -> list[str]:
        """Where any text is a presence, the columns that look like comments and not like ticks."""
        is_full = (self._n[Kind.MARK] == self._n_rows) & (self._n_rows >= _ENOUGH_ROWS)
        return [name for name, full in zip(self._names, is_full, strict=True) if full or REMARK.search(name)]

    def remedy(self, elsewhere: list[str], lacks_labels: bool) -> Message:
        """Advise on cells that have no meaning. `elsewhere` are descriptive lines of a transposed table."""
        n, parts = self._n, []
        is_text = 2 * n[Kind.WORD] > self._n_rows - n[Kind.BLANK] - n[Kind.MISSING]
        is_ticks = is_text & (n[Kind.BLANK] > 0)
        if 2 * is_ticks.sum() >= len(is_ticks) > 1:
            parts.append(
                message("If any text in a cell is a presence, set {true_values}.", true_values=["*"])
            )
            is_text &= ~is_ticks
        is_aside = is_text | self._are_descriptive()
        if is_text.sum() > (~is_aside).sum():
            parts.append(_IF_LISTS)
            # The numbers in a record are dates and identifiers as often as counts.
            n = {**n, Kind.QUANTITY: np.zeros_like(n[Kind.QUANTITY])}
        if lacks_labels and len(full := self._names[n[Kind.WORD] == self._n_rows]):
            parts.append(message("If {!r} holds the labels, set {row_labels}.", full[0], row_labels=full[0]))
        if (aside := [*self._names[is_aside], *elsewhere]) and not is_aside.all():
            parts.append(set_aside(aside))
        is_counts = (n[Kind.QUANTITY] > len(elsewhere)) & (~is_aside | is_aside.all())
        if is_counts.any() and not (n[Kind.ZERO] + n[Kind.BLANK])[~is_aside].any():
            parts.append(_IF_CODES)
        elif is_counts.any():
            if 2 * is_counts.sum() < len(is_counts):
                parts.append(set_aside(self._names[is_counts].tolist(), "holds other numbers than 0 and 1"))
            parts.append(FOR_COUNTS)
        return sentences([*parts, SAY_WHAT, message("Leave out lines that are not data with {skip_lines}.")])


def set_aside(names: list[str], why: str = "does not look like presences or counts") -> Message:
    how = message("set {metadata} or leave it out with {drop}", metadata=names, drop=names)
    if len(names) > _MOST_NAMED:
        how = message("set {metadata} or {drop} to those names")
    return message("What is in {} {}: if it is not an attribute, {}.", listed(names, _MOST_NAMED), why, how)
