"""Signs that a line of a long table is not one presence: it says "absent", or it packs several answers."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from .cells import Cells
from .grid import Grid
from .options import Options
from .spellings import Meaning, Spellings

_SAYS_ABSENT = re.compile(
    r"absent|absence|undetected|not[ _-]?(detected|found|seen|present|observed)", re.IGNORECASE
)
_NAMES_A_COUNT = re.compile(r"count(?!r|y)|abundance|quantity|cover|^n$", re.IGNORECASE)
_NAMES_A_STATUS = re.compile(
    r"presen[tc]|seen|detect|observed|occur|found|status|value|^(y|pa)$", re.IGNORECASE
)


def doubt_statuses(
    grid: Grid, parts: list[int], roles: list[int], options: Options, lists_every_pair: bool = False
) -> None:
    """Look in the ignored columns of the lines that were read as presences for one that denies it."""
    cells, spellings = grid.cells, Spellings(Options(decimal=options.decimal), grid.cells.separator)
    for column, name in enumerate(grid.names):
        if column in parts + roles or not name or name in options.set_aside:
            continue
        texts = cells.texts[pd.unique(grid.ids[:, column])].tolist()
        denials = list(filter(_SAYS_ABSENT.fullmatch, texts))
        # Records carry many flags, such as "reviewed", that say nothing of presence.
        is_status = (lists_every_pair or _NAMES_A_STATUS.search(name)) and all(map(spellings.is_value, texts))
        if len(roles) == 2 and (_NAMES_A_COUNT.search(name) or (is_status and len(texts) > 1)):
            denials += [text for text in texts if spellings.meaning(text) is Meaning.ABSENT]
        if denials:
            line = grid.lines[np.argmax(cells.are(denials[:1])[grid.ids[:, column]])]
            cells.doubt(
                "{}. If that column says what is present, set {columns}; if not, set {drop}.",
                f"Line {line} was read as a presence, but its {name!r} is {denials[0]!r}",
                columns=[grid.names[roles[0]], grid.names[roles[1]], name],
                drop=[name],
            )


def doubt_packed_cells(cells: Cells, attributes: pd.Index, has_a_line_each: bool) -> None:
    """A name may hold a comma too, but its parts are then not attributes, and lines repeat observations."""
    labels = attributes.astype(str).tolist()
    for mark in ",;|":
        packed = {label: [piece.strip() for piece in label.split(mark)] for label in labels if mark in label}
        known = set(labels)
        if has_a_line_each:
            counts = Counter(piece for pieces in packed.values() for piece in pieces)
            known |= {piece for piece, count in counts.items() if count > 1}
        for label, pieces in packed.items():
            if (any if has_a_line_each else all)(piece in known for piece in pieces):
                cells.doubt(
                    "{!r} was read as one attribute. If it lists several, set {split}.",
                    label[:80],
                    split=mark,
                )
                return
