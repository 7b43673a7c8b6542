"""The chains of repeat visits.

Presence and abundance are drawn only for the aspects' sake. All else moves with them summed out.
"""

import numpy as np
from scipy.special import expit

from ..aspect.chains import SummedChain, signs_of
from ..aspect.row_chains import CollapsedRows
from ..contract import Arrays, prefixed
from ..kernels.lanes import padded
from ..kernels.row_generator import RowGenerator
from ..updaters import Conjugate
from .detection import Detection, DetectionMoves, log_beta
from .records import Odds, Records, chances_of

#: For each update of detection's terms, which costs more and mixes faster.
COMMUNITY_SWEEPS = 2


class SiteChain(CollapsedRows):
    """The sites' memberships, under profiles and a detection that are held fixed."""

    def __init__(
        self, records: Records, detection: Detection, start: Arrays, prior: Conjugate, rng: RowGenerator
    ) -> None:
        self._records, self._detection = records, detection
        super().__init__(signs_of(records.codes).astype(np.float32), start, prior, rng)

    def hold(self, shared: Arrays) -> None:
        super().hold(shared)
        self._detection.hold(shared)
        self._odds, self._columns = self._detection.odds(), self._profiles[: self._records.n_columns]

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            shares = self.draw()["memberships"]
            # Not BLAS, whose rounding of a row depends on the rows that come with it.
            chances = padded(np.einsum("nk,tk->nt", shares, self._columns).clip(0, 1), 0)
            signs = self._records.drawn(chances, self._odds, self._rng)[1]
            # Other sites may add empty layers, which must not shift a site's later random numbers.
            self._profiles, self._streams = np.tile(self._columns, (len(signs), 1)), self._rng.streams()
            self.restart(np.hstack(list(signs)), shares.T)
            self._streams = self._rng.streams()
            super().sweep(1)


class SurveyChain:
    """All parameters. ``prior`` is the detection's, and ``learned`` names the further values that move."""

    def __init__(
        self,
        records: Records,
        detection: Detection,
        community: SummedChain,
        start: Arrays,
        prior: Conjugate,
        learned: set[str],
    ) -> None:
        self._records, self._detection, self.rng = records, detection, community.rng
        self._params = {name: start[name].astype(float) for name in ("profiles", "memberships")}
        self._community, self._prior = community, prior
        self._moves = DetectionMoves(records, detection, prior, learned, self.rng)
        self._steps = 3 / np.sqrt(1 + (records.codes == 1).sum(0) / 4)
        self._trade = 1 - records.rough_detection()

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            self._moves.update(self._chances(), tuning)
            for _ in range(COMMUNITY_SWEEPS):
                self._move_columns()
                self._prior.update(self._detection.logits[None], tuning)
                rng = RowGenerator.fresh(len(self._records.codes), self.rng)
                cells = self._records.drawn(self._chances(), self._detection.odds(), rng)
                self._community.restart(*cells, self._params)
                self._community.sweep(1, tuning=tuning)
                self._params = self._community.draw()

    def draw(self) -> Arrays:
        own = {name: value.copy() for name, value in self._params.items()}
        return (
            own | {"detection": expit(self._detection.logits)} | self._moves.learned() | self._prior.learned()
        )

    def state(self) -> Arrays:
        own = {name: self._params[name] for name in ("profiles", "memberships")}
        own |= prefixed("detection", self._moves.state()) | prefixed("detection_prior", self._prior.state())
        return own | prefixed("community", self._community.state())

    def resume(self) -> None:
        self._community.resume()

    def _chances(self) -> np.ndarray:
        return chances_of(self._params["memberships"], self._params["profiles"])

    def _move_columns(self) -> None:
        rng, odds = self.rng, self._detection.odds()
        heights = self._records(self._chances(), odds)[0]
        # A species that is easier to detect is rarer, so the second move lowers its profile values too.
        for trade in 0.0, self._trade * rng.uniform(0.5, 2.5, len(heights)):
            jump = self._steps * rng.standard_normal(len(heights))
            heights, odds = self._moved(heights, odds, jump, -trade * jump)

    def _moved(
        self, heights: np.ndarray, odds: Odds, jump: np.ndarray, shift: np.ndarray
    ) -> tuple[np.ndarray, Odds]:
        """A Metropolis step of each column's log-odds: of detection by ``jump``, of profiles by ``shift``."""
        columns, n_free, old = (
            self._community.priors.columns,
            self._community.n_free,
            self._params["profiles"],
        )
        free, shift, logits = old[:n_free], shift * columns.is_exact, self._detection.logits
        stretch = 1 - free + np.exp(shift) * free
        profiles = np.concatenate([np.exp(shift) * free / stretch, old[n_free:]])
        raised = odds._replace(by_species=odds.by_species + padded(jump, 0))
        trial = self._records(chances_of(self._params["memberships"], profiles), raised)[0]
        logs = np.log(np.stack([free, 1 - free]).clip(min=1e-300))
        moved = logs - np.log(stretch) + np.stack([shift, 0 * shift])[:, None]
        gain = trial - heights + (columns.log_heights(moved) - columns.log_heights(logs)).sum(0)
        betas = self._prior.concentration()[:, 0]
        wins = -self.rng.standard_exponential(len(gain)) < gain + log_beta(betas, logits + jump) - log_beta(
            betas, logits
        )
        logits += jump * wins
        self._params["profiles"] = np.where(wins, profiles, old)
        return np.where(wins, trial, heights), odds._replace(
            by_species=odds.by_species + padded(jump * wins, 0)
        )
