"""The priors of a solver whose profiles are Beta and whose shares of components are Dirichlet."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of
from ppl_models.priors import EFFECT_SD, MEMBER_CONCENTRATION

from .accelerated_em import log_normaliser
from .column_priors import update_column_priors
from .concentrations import draw_shares, resampled
from .contract import Arrays, PriorLearning
from .entries import is_nearly_empty
from .generic import Solver
from .known import members_of
from .lanes import padded, random_stream
from .regression import DirichletRegression, concentrations_at, effect_precisions

# Updating the concentrations can cost more than a sweep, and they move little faster than the counts do.
SWEEPS_PER_PRIOR_UPDATE = 4
# The columns' priors are the slowest values until they get several rounds of steps for each set of counts.
# A round costs as much as a sweep of a few dozen rows.
ROWS_PER_ROUND, MOST_ROUNDS = 40, 6
SIDES = ("alpha", "beta")


class ConjugatePriors:
    """The model's fixed priors as arrays, or in their place the learned values among ``given``."""

    def __init__(self, model: Any, data: BinaryMatrix, given: Arrays) -> None:
        self.n_columns, facts = data.shape[1], facts_of(data)
        #: The first ``n_free`` components have sampled profiles, and the first ``n_real`` are no phantoms.
        self.n_free, self.n_real = model._n_free, model._n_real
        self.log_betas = np.repeat(np.log(model.profile_prior)[:, None], self.n_free, 1)
        self.log_weights = padded(np.zeros((2, self.n_columns)), 0)
        self.gamma = np.full(model.n_components, model.membership_prior)
        #: Which rows are known members of which components (real component, row), or None.
        self.members = members_of(model, data)
        #: The concentration of the real components' total share. None leaves it to the sum of theirs.
        self.signal: float | None = None
        if model._phantoms and facts.keys() & {"covariates", "labels"}:
            self.signal = float(self.gamma[: self.n_real].sum())
        widths = {"covariates": len(model._covariates()), "effort": len(model._terms())}
        #: The effects (component, term) on log gamma: of the covariates, and then of effort.
        self.effects = np.zeros((model.n_components, sum(widths.values())))
        #: The rows' terms (row, term), or None.
        self.terms: np.ndarray | None = None
        if any(width and name in facts for name, width in widths.items()):
            self.terms = np.hstack([facts[name] for name, width in widths.items() if width])
        self._n_covariates = widths["covariates"]
        self._absence = self.n_real + model.phantoms.index("absence") if widths["effort"] else -1
        self._predicts_labels = bool(given.keys() & {"membership_alpha", "covariate_effect"})
        self.adopt(given)

    @property
    def by_row(self) -> bool:
        """Whether the rows differ in their priors."""
        return self.terms is not None or self.members is not None

    def adopt(self, given: Arrays) -> None:
        if "profile_alpha" in given:
            self.log_betas[:] = np.log([given[f"profile_{side}"][: self.n_free] for side in SIDES])
        if "attribute_alpha" in given:
            self.log_weights[:, : self.n_columns] = np.log([given[f"attribute_{side}"] for side in SIDES])
        if "membership_alpha" in given:
            self.gamma = given["membership_alpha"].astype(np.float64)
        if "signal_alpha" in given:
            self.signal = float(given["signal_alpha"])
        if "effort_effect" in given:
            self.effects[self._absence, self._n_covariates :] = given["effort_effect"]
        if "covariate_effect" in given:
            self.effects[:, : self._n_covariates] = given["covariate_effect"]

    def of_columns(self) -> np.ndarray:
        """The concentrations (ones or zeros, free component, attribute)."""
        return np.exp(self.log_betas)[:, :, None] * np.exp(self.log_weights[:, None, : self.n_columns])

    def of_rows(self) -> np.ndarray:
        """The concentrations (component, row or 1)."""
        gamma = self.gamma[:, None]
        if self.terms is not None:
            gamma = concentrations_at(np.log(gamma) + self.effects @ self.terms.T)
        if self.members is None:
            return gamma
        gamma = np.array(np.broadcast_to(gamma, (len(gamma), self.members.shape[1])))
        labelled = self.members.any(0)
        gamma[: self.n_real, labelled] = np.where(self.members[:, labelled], MEMBER_CONCENTRATION, 1.0)
        return gamma

    def log_normaliser_of_rows(self, n_rows: int) -> float:
        """With the log probability of any labels."""
        gamma = self.of_rows()
        inner, outer = gamma[: self.n_real], gamma[self.n_real :]
        total = inner.sum(0) if self.signal is None else np.full(gamma.shape[1], self.signal)
        both = (log_normaliser(inner) + log_normaliser(np.vstack([total, outer]))) * n_rows / gamma.shape[1]
        if self.members is None or not self._predicts_labels:
            return both
        usual = np.log(self.gamma[:, None]) + (0 if self.terms is None else self.effects @ self.terms.T)
        usual = concentrations_at(usual[: self.n_real])
        return both + float((self.members * np.log(usual / usual.sum(0))).sum())

    def draw_memberships(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Shares (component, row), given the cells' counts of that shape."""
        posterior = counts + self.of_rows()
        if self.signal is None:
            return draw_shares(posterior, rng)
        total = counts[: self.n_real].sum(0, dtype=np.float64) + self.signal
        outer = draw_shares(np.vstack([total, posterior[self.n_real :]]), rng)
        return np.vstack([outer[0] * draw_shares(posterior[: self.n_real], rng), outer[1:]])


class SampledPriors(ConjugatePriors):
    """Those named in ``moving`` are sampled. ``tied`` keeps one value for all real components."""

    def __init__(
        self,
        model: Any,
        data: BinaryMatrix,
        given: Arrays,
        moving: Collection[str],
        tied: bool,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(model, data, given)
        self.moving, self._tied, self._rng, self._stream = tuple(moving), tied, rng, random_stream(rng)
        if "signal_alpha" in moving and self.signal is None:
            self.signal = float(self.gamma[: self.n_real].sum())
        self._regressions = self._regressions_to_run()
        n_rounds = np.clip(data.shape[0] // ROWS_PER_ROUND, 1, MOST_ROUNDS)
        self._n_rounds = 1 if is_nearly_empty(data) else int(n_rounds)

    def _regressions_to_run(self) -> dict[str, DirichletRegression]:
        """Those of the "inner" and the "outer" Dirichlet, or of the "whole" one, in which effects move."""
        if self.terms is None:
            return {}
        moves = np.zeros((len(self.gamma), 1 + self.terms.shape[1]), bool)
        # Values that are alike for all components leave no room for covariates.
        moves[:, 1 : 1 + self._n_covariates] = "covariate_effect" in self.moving and not self._tied
        moves[self._absence, 1 + self._n_covariates :] = "effort_effect" in self.moving
        moves[:, 0] = "membership_alpha" in self.moving
        of_signal = (np.arange(moves.shape[1]) == 0) & ("signal_alpha" in self.moving)
        levels = {"whole": moves}
        if self.signal is not None:
            levels = {"inner": moves[: self.n_real], "outer": np.vstack([of_signal, moves[self.n_real :]])}
        return {
            level: DirichletRegression(self.terms, each, self._rng)
            for level, each in levels.items()
            if each[:, 1:].any()
        }

    def update(self, row_counts: np.ndarray, column_counts: np.ndarray) -> None:
        """Given counts of shape (component, group) and, in float32, (2, component, padded attribute)."""
        self.update_rows(row_counts)
        self.update_columns(column_counts)

    def update_rows(self, row_counts: np.ndarray, unsplit: Any = 0) -> None:
        """``unsplit`` (group,) are further counts of the real components' total, where that is nested."""
        real, rest = slice(self.n_real), slice(self.n_real, None)
        inner, outer = row_counts[real], np.vstack([row_counts[real].sum(0) + unsplit, row_counts[rest]])
        if self.members is not None:
            # A labelled row's cells say nothing of gamma, and its label is one draw.
            inner = np.where(self.members.any(0), self.members, inner[:, : self.members.shape[1]])
        precisions = np.full(self.effects.shape[1], EFFECT_SD**-2)
        if self._regressions:
            precisions[: self._n_covariates] = effect_precisions(
                self.effects[:, : self._n_covariates], self._rng
            )
        if "whole" in self._regressions:
            counts = np.vstack([inner, row_counts[rest, : inner.shape[1]]])
            self.gamma, self.effects = self._regressions["whole"](
                self.gamma, self.effects, counts, precisions
            )
        elif "inner" in self._regressions:
            found = self._regressions["inner"](self.gamma[real], self.effects[real], inner, precisions)
            self.gamma[real], self.effects[real] = found
        elif "membership_alpha" in self.moving:
            self.gamma[real] = resampled(self.gamma[real], inner, self._tied, self._rng)
        if "outer" in self._regressions or "signal_alpha" in self.moving:
            gamma = np.r_[self.signal, self.gamma[rest]]
            if "outer" in self._regressions:
                effects = np.vstack([np.zeros(self.effects.shape[1]), self.effects[rest]])
                gamma, effects = self._regressions["outer"](gamma, effects, outer, precisions)
                self.effects[rest] = effects[1:]
            else:
                gamma = resampled(gamma, outer, False, self._rng)
            self.signal, self.gamma[rest] = float(gamma[0]), gamma[1:]

    def update_columns(self, column_counts: np.ndarray) -> None:
        if "profile_alpha" in self.moving:
            n_weighted = self.n_columns * ("attribute_alpha" in self.moving)
            state, sources = (self.log_betas, self.log_weights, column_counts), (self._stream, self._rng)
            update_column_priors(*state, n_weighted, self._tied, self._n_rounds, *sources)

    def draw(self) -> Arrays:
        betas = np.ones((2, len(self.gamma)))
        betas[:, : self.n_free] = np.exp(self.log_betas)
        weights = np.exp(self.log_weights[:, : self.n_columns], dtype=np.float64)
        values = {
            "membership_alpha": self.gamma.copy(),
            "signal_alpha": np.array(self.signal),
            "covariate_effect": self.effects[:, : self._n_covariates].copy(),
            "effort_effect": self.effects[self._absence, self._n_covariates :].copy(),
        }
        for side, of_components, of_columns in zip(SIDES, betas, weights, strict=True):
            values |= {f"profile_{side}": of_components, f"attribute_{side}": of_columns}
        return {name: values[name] for name in self.moving}


def sampled_priors(
    solver: Solver, start: Arrays, learning: PriorLearning, rng: np.random.Generator
) -> SampledPriors:
    moving = () if learning == "fixed" else solver.learned_names
    return SampledPriors(solver.model, solver.data, start, moving, learning == "shared", rng)
