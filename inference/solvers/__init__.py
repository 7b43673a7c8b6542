"""Each model's fast updates and compiled kernels: arrays in, arrays out."""

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, Model

from ..runtime.backend import Backend
from .aspect import AspectSolver
from .generic import Solver
from .mixture import MixtureSolver
from .multiple_cause import MultipleCauseSolver

# Found by exact type, so that a subclass with another prior cannot inherit a wrong sampler.
FAST_SOLVERS: dict[type[Model], type[Solver]] = {
    AspectBernoulli: AspectSolver,
    BernoulliMixture: MixtureSolver,
    MCMM: MultipleCauseSolver,
}


def solver_type(model: Model) -> type[Solver]:
    return FAST_SOLVERS.get(type(model), Solver)


def solver_for(
    model: Model, data: BinaryMatrix, backend: Backend | None = None, density: float | None = None
) -> Solver:
    return solver_type(model)(model, data, backend or Backend(), density)
