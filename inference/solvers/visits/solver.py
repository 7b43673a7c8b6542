"""The solver of repeat visits around Aspect Bernoulli."""

from functools import cached_property

import numpy as np

from ppl_models import BinaryMatrix
from ppl_models.data.facts import facts_of, with_facts

from ...runtime.backend import Backend
from ..aspect import AspectSolver
from ..contract import Arrays, Ascent, Chain, Mode, PriorLearning, RowChain
from ..generic import Solver
from ..sampled_priors import ConjugatePriors
from . import em
from .chain import SiteChain, SurveyChain
from .records import Records, detection_of


class VisitsSolver(Solver):
    """The table has a row for each site. Starts are those of the species that were ever seen."""

    sweep_passes = 4
    usual_tolerance = 1e-7

    @cached_property
    def _records(self) -> Records:
        return Records(self.data)

    @cached_property
    def _community(self) -> AspectSolver:
        backend = Backend(threads=self.backend.threads)
        facts = {name: each for name, each in facts_of(self.data).items() if name in ("covariates", "labels")}
        sites = with_facts(BinaryMatrix(self.data), facts)
        return AspectSolver(self.declared.model, sites, backend, self.training_density)

    def _first_detection(self) -> Arrays:
        n_terms = self._records.effort.shape[2]
        return {"detection": self._records.rough_detection()} | (
            {"detection_effect": np.zeros(n_terms)} if n_terms else {}
        )

    def start(self, rng: np.random.Generator, attempt: int = 0) -> Arrays:
        return self._community.start(rng, attempt) | self._first_detection()

    def promising_start(self, rng: np.random.Generator, attempt: int = 0, use_prior: bool = True) -> Arrays:
        return self._community.promising_start(rng, attempt, use_prior) | self._first_detection()

    def em_mode(self, start: Arrays, ascent: Ascent) -> Mode:
        if not self.backend.compiled:
            return self._ascend(start, ascent)
        return em.find_mode(self._records, ConjugatePriors(self.model.model, self.data, start), start, ascent)

    def gibbs_chain(self, start: Arrays, rng: np.random.Generator, priors: PriorLearning) -> Chain:
        community = self._community.summed_chain(start, rng, priors)
        return SurveyChain(self._records, community, start, rng, priors != "fixed")

    def row_chain(self, start: Arrays, rng: np.random.Generator) -> RowChain:
        return SiteChain(self._records, self._community.collapsed_row_chain(start, rng), start, rng)

    def total_log_likelihood(self, params: Arrays) -> float:
        terms = self._records(params["memberships"], params["profiles"], *detection_of(params))
        return float(terms.by_column.sum())
