"""The chains of repeat visits.

Presence is drawn only for the aspects' sake. Detection, memberships and profiles move with it summed out.
"""

import numpy as np
from scipy.special import expit, log_expit

from ..aspect.chains import SummedChain
from ..aspect.row_chains import CollapsedRows
from ..contract import Arrays, prefixed
from ..kernels.row_generator import RowGenerator
from ..updaters import Conjugate
from .records import Records, Terms, detection_of


class SiteChain(CollapsedRows):
    """The sites' memberships, under profiles and a detection that are held fixed."""

    def __init__(self, records: Records, start: Arrays, prior: Conjugate, rng: RowGenerator) -> None:
        self._records = records
        super().__init__(records.signs(*detection_of(start)), start, prior, rng)

    def hold(self, shared: Arrays) -> None:
        super().hold(shared)
        self.see(self._records.signs(*detection_of(shared)))


class SurveyChain:
    """All parameters. ``prior`` is the detection's, and ``precisions`` are those of effort's effect."""

    def __init__(
        self,
        records: Records,
        community: SummedChain,
        start: Arrays,
        prior: Conjugate,
        precisions: np.ndarray,
    ) -> None:
        self._records, self.rng = records, community.rng
        self._logits, self._effect = detection_of(start)
        self._params = {name: start[name].astype(float) for name in ("profiles", "memberships")}
        self._community, self._prior, self._precisions = community, prior, precisions
        self._steps = 3 / np.sqrt(1 + (records.codes == 1).sum(0) / 4)
        self._trade = 1 - records.rough_detection()
        self._effect_step = 5 / np.sqrt(1 + records.hits.sum())

    def sweep(self, n_sweeps: int, *, tuning: bool = False) -> None:
        for _ in range(n_sweeps):
            self._update_detection()
            terms = self._present_terms()
            self._community.restart(self._presences(terms), self._records.signs_in(terms), self._params)
            self._community.sweep(1, tuning=tuning)
            self._params = self._community.draw()

    def draw(self) -> Arrays:
        own = {name: value.copy() for name, value in self._params.items()} | {
            "detection": expit(self._logits)
        }
        effect = {"detection_effect": self._effect.copy()} if len(self._effect) else {}
        return own | effect | self._prior.learned()

    def state(self) -> Arrays:
        own = {name: self._params[name] for name in ("profiles", "memberships")}
        own |= {"detection_logits": self._logits, "detection_effect": self._effect}
        return (
            own
            | prefixed("detection_prior", self._prior.state())
            | prefixed("community", self._community.state())
        )

    def resume(self) -> None:
        self._community.resume()

    def _terms(self, profiles: np.ndarray, logits: np.ndarray, effect: np.ndarray) -> Terms:
        return self._records(self._params["memberships"], profiles, logits, effect)

    def _present_terms(self) -> Terms:
        return self._terms(self._params["profiles"], self._logits, self._effect)

    def _presences(self, terms: Terms) -> np.ndarray:
        """A draw of what is there, as codes (site, attribute)."""
        absent = (1 - self._params["memberships"] @ self._params["profiles"]) * terms.off
        codes = self._records.codes
        return np.where(codes < 0, codes, self.rng.random(codes.shape, np.float32) >= absent)

    def _update_detection(self) -> None:
        rng, heights = self.rng, self._present_terms().by_column
        # A species that is easier to detect is rarer, so the second move lowers its profile values too.
        for trade in 0.0, self._trade * rng.uniform(0.5, 2.5, len(heights)):
            jump = self._steps * rng.standard_normal(len(heights))
            heights = self._move_columns(heights, jump, -trade * jump)
        height = heights.sum()
        for term in range(len(self._effect)):
            effect = self._effect.copy()
            effect[term] += self._effect_step * rng.standard_normal()
            trial = self._terms(self._params["profiles"], self._logits, effect).by_column.sum()
            if (
                -rng.standard_exponential()
                < trial - height + self._precisions @ (self._effect**2 - effect**2) / 2
            ):
                self._effect, height = effect, trial
        self._prior.update(self._logits[None])

    def _move_columns(self, heights: np.ndarray, jump: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """A Metropolis step of each column's log-odds: of detection by ``jump``, of profiles by ``shift``."""
        columns, n_free, old = (
            self._community.priors.columns,
            self._community.n_free,
            self._params["profiles"],
        )
        free, shift = old[:n_free], shift * columns.is_exact
        stretch = 1 - free + np.exp(shift) * free
        profiles, logits = (
            np.concatenate([np.exp(shift) * free / stretch, old[n_free:]]),
            self._logits + jump,
        )
        trial = self._terms(profiles, logits, self._effect).by_column
        logs = np.log(np.stack([free, 1 - free]).clip(min=1e-300))
        moved = logs - np.log(stretch) + np.stack([shift, 0 * shift])[:, None]
        gain = trial - heights + (columns.log_heights(moved) - columns.log_heights(logs)).sum(0)
        changes = log_expit([logits, -logits]) - log_expit([self._logits, -self._logits])
        gain += (self._prior.concentration()[:, 0] * changes).sum(0)
        wins = -self.rng.standard_exponential(len(gain)) < gain
        self._logits, self._params["profiles"] = (
            np.where(wins, logits, self._logits),
            np.where(wins, profiles, old),
        )
        return np.where(wins, trial, heights)
