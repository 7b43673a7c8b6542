"""Each model's fast updates and compiled kernels: arrays in, arrays out."""

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, Model, RepeatVisits

from ..runtime.backend import Backend
from .aspect import AspectSolver
from .generic import Solver
from .mixture import MixtureSolver
from .multiple_cause import MultipleCauseSolver
from .visits import VisitsSolver

# Found by the exact types of a model and its community, so that a subclass cannot inherit a wrong sampler.
FAST_SOLVERS: dict[tuple[type[Model], type[Model]], type[Solver]] = {
    (AspectBernoulli, AspectBernoulli): AspectSolver,
    (BernoulliMixture, BernoulliMixture): MixtureSolver,
    (MCMM, MCMM): MultipleCauseSolver,
    (RepeatVisits, AspectBernoulli): VisitsSolver,
}


def solver_type(model: Model) -> type[Solver]:
    return FAST_SOLVERS.get((type(model), type(model._community)), Solver)


def solver_for(
    model: Model, data: BinaryMatrix, backend: Backend | None = None, density: float | None = None
) -> Solver:
    return solver_type(model)(model, data, backend or Backend(), density)
