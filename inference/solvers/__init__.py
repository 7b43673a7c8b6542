"""Each likelihood's fast updates and compiled kernels: arrays in, arrays out."""

from collections import Counter

from torch.distributions import constraints

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, RepeatVisits
from ppl_models.bound import Bound
from ppl_models.statement import Likelihood

from ..runtime.backend import Backend
from .aspect.solver import AspectSolver
from .generic.solver import Solver
from .mixture import MixtureSolver
from .multiple_cause.solver import MultipleCauseSolver
from .visits.solver import VisitsSolver

FACTORS = frozenset({"profiles", "memberships"})
#: By the likelihoods of a model and of its community: the solver, and the parameters that it can follow.
FAST_SOLVERS: dict[tuple[Likelihood, Likelihood], tuple[type[Solver], frozenset[str]]] = {
    (Likelihood.of(model), Likelihood.of(community)): (solver, names)  # type: ignore[arg-type]
    for model, community, solver, names in [
        (AspectBernoulli, AspectBernoulli, AspectSolver, FACTORS),
        (BernoulliMixture, BernoulliMixture, MixtureSolver, frozenset({"profiles", "weights"})),
        (MCMM, MCMM, MultipleCauseSolver, FACTORS | {"leak"}),
        (RepeatVisits, AspectBernoulli, VisitsSolver, FACTORS | {"detection"}),
    ]
}


def solver_type(bound: Bound) -> type[Solver]:
    """A fast solver takes any priors, so long as no two of them share a latent value."""
    solver, names = FAST_SOLVERS.get((bound.likelihood, bound.community.likelihood), (Solver, FACTORS))
    names |= {term.coefficient for term in bound.terms}
    users = Counter(latent for name in bound.parameters for latent in bound.latent_of(name))
    users.update(bound.read.keys())
    pins = {name: each.pinned for name, each in bound.parameters.items() if each.pinned}
    is_usual = bound.parameters.keys() <= names and pins in ({}, {"profiles": bound.known.pinned})
    is_usual = is_usual and all(users[name] == 1 for name in bound.learned)
    return solver if is_usual and _has_usual_ranges(bound, solver) else Solver


def _has_usual_ranges(bound: Bound, solver: type[Solver]) -> bool:
    """The kernels take these parameters, and no others, for shares that sum to 1."""
    shares = () if solver is MultipleCauseSolver else ("memberships", "weights")
    return all(
        (bound.prior_of(name, {}).support is constraints.simplex) == (name in shares)
        for name in bound.parameters
    )


def solver_for(bound: Bound, data: BinaryMatrix | None = None, backend: Backend | None = None) -> Solver:
    """On the training units, or on others."""
    return solver_type(bound)(bound, bound.data if data is None else data, backend or Backend())
