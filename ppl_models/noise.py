"""What is truly there, given what was recorded.

Raising every row's noise and every profile together leaves a table's probabilities as they are. So one table
shows only the noise beyond that of its fullest rows, and those rows are taken to have none.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .errors import Message, Option
from .known import PHANTOM_PROFILES

#: Draws (draw, ...) of the parameters for n rows, with the "floor" that `Noise.floor` gives them.
Draws = dict[str, np.ndarray]
#: P(x = 1) of shape (draw, n, T) where nothing is missed, from a model's own parameters.
Chances = Callable[[Draws], np.ndarray]

#: The share of the rows that set the level.
FULLEST = 0.05
TINY = 1e-30
RELATIVE_LEVEL = Message(
    "Noise is measured against the cleanest 5% of the rows, because one table cannot show noise that all "
    "rows share. If even those rows miss some of what is there, set ",
    Option("detection"),
    ", or model repeat visits with ",
    Option("RepeatVisits"),
    ".",
)


class Noise:
    """A cell's true value is drawn as in the cleanest rows, and then a phantom may write over it.

    Parameters
    ----------
    kinds
        For each component (component,): "absence", "presence", or "" for one that is no phantom.
    detection
        The share of what is there that even the fullest rows record, if it is known.
    """

    def __init__(
        self, kinds: Sequence[str] | np.ndarray, detection: float | None = None, of_format_2: bool = False
    ) -> None:
        #: Which components write zeros and which write ones: (component, absence or presence).
        self._writers = (np.asarray(kinds)[:, None] == np.array(list(PHANTOM_PROFILES))).astype(float)
        self._detection = detection
        # The middle one of the fullest rows sets the level. Earlier fits took the last of them.
        self._quantile = FULLEST if of_format_2 else FULLEST / 2
        self.overwrites = bool(self._writers.any()) or detection is not None

    @property
    def is_plain(self) -> bool:
        """Whether there is no account of noise, so that `truly_one` is the model's own probability."""
        return not self.overwrites

    @property
    def level(self) -> Message | str:
        """A sentence on what the noise is measured against; empty where there is no account of it."""
        if self._detection is None:
            return RELATIVE_LEVEL if self.overwrites else ""
        share = f"{self._detection:.0%}"
        return f"The fullest 5% of the rows are taken to record {share} of what is there, as given."

    def explains(self, recorded: int) -> bool:
        """Whether there is an account of how this value may be wrong."""
        return bool(self._writers[:, recorded].any()) or (recorded == 0 and (self._detection or 1) < 1)

    def floor(self, memberships: np.ndarray) -> np.ndarray:
        """The phantoms' shares (draw, 2) in the cleanest rows, from memberships (draw, row, component)."""
        if not self._writers.any():
            return np.zeros((len(memberships), 2))
        step = max(1, 2**18 // memberships[0].size)
        blocks = (memberships[first : first + step] for first in range(0, len(memberships), step))
        return np.vstack(
            [np.quantile(self._writers.T @ each.swapaxes(1, 2), self._quantile, axis=2) for each in blocks]
        )

    def cleanest_profiles(self, draws: Draws) -> np.ndarray:
        """What the components (draw, component, T) give in the cleanest rows."""
        floor, profiles = draws["floor"][:, :, None], draws["profiles"]
        moved = profiles * (1 - floor.sum(1, keepdims=True)) + floor[:, 1:]
        return np.where(self._writers.any(1)[:, None], profiles, moved)

    def beyond_floor(self, draws: Draws) -> np.ndarray:
        """The memberships (draw, n, component) that go with those: the phantoms' add up to `rates`."""
        groups, rates = np.c_[self._writers, ~self._writers.any(1)], self.rates(draws)
        lifted, totals = draws["memberships"].astype(float) + TINY, np.dstack([rates, 1 - rates.sum(-1)])
        return lifted * (totals.clip(min=0) @ groups.T) / (lifted @ (groups @ groups.T))

    def rates(self, draws: Draws) -> np.ndarray:
        """The chances (draw, n, 2) that a row's true 1 is erased, and that its true 0 is written over."""
        shares, floor = draws["memberships"].astype(float) @ self._writers, draws["floor"][:, None]
        kept = (1 - shares.sum(-1, keepdims=True)) / np.maximum(1 - floor.sum(-1, keepdims=True), TINY)
        return (shares - kept * floor).clip(0, 1)

    def truly_one(self, draws: Draws, codes: np.ndarray, chances: Chances) -> np.ndarray:
        """P(truly 1) of shape (draw, n, T), for cells that were recorded as these codes (n, T)."""
        if not self.overwrites:
            return chances(draws).clip(0, 1)
        is_real = ~self._writers.any(1)
        real = renormalised(draws["memberships"][..., is_real].astype(float))
        clean = real @ self.cleanest_profiles(draws)[:, is_real]
        erased, added = np.moveaxis(self.rates(draws), -1, 0)[..., None]
        clean = clean.clip(0, 1)
        if self._detection is not None and self._detection < 1:
            raised = np.minimum(1, clean / self._detection)
            erased, clean = erased + (1 - erased - added) * (1 - clean / np.maximum(raised, TINY)), raised
        if_one = clean * np.where(codes == 1, 1 - erased, erased)
        either = if_one + (1 - clean) * np.where(codes == 1, added, 1 - added)
        # A value that the parameters rule out altogether stands as it was recorded.
        found = np.where(codes < 0, clean, codes)
        return np.divide(if_one, either, out=found, where=(either > 0) & (codes >= 0))


def renormalised(memberships: np.ndarray) -> np.ndarray:
    """Scale shares (..., component) to sum to 1. A row that is all noise gets equal ones."""
    lifted = memberships + TINY
    return lifted / lifted.sum(-1, keepdims=True)
