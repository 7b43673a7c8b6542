"""Which methods fit a model, and which one to take when none is named."""

from ppl_models.bound import Bound

from ..solvers import solver_for, solver_type
from ..solvers.contract import RunsEM, RunsGibbs
from .gibbs import Gibbs
from .method import Method
from .modes import EM, MAP
from .nuts import NUTS
from .svi import SVI

METHODS: dict[str, type[Method]] = {method.__name__: method for method in (EM, MAP, SVI, Gibbs, NUTS)}


def methods_for(bound: Bound) -> list[str]:
    return [name for name, method in METHODS.items() if issubclass(solver_type(bound), method.needs)]


def require_pair(bound: Bound, method: Method) -> None:
    if not issubclass(solver_type(bound), method.needs):
        name = type(bound.model).__name__
        raise ValueError(
            f"{type(method).__name__} cannot fit {name}. The methods for {name} are "
            f"{', '.join(methods_for(bound))}."
        )


def usual_method(bound: Bound) -> tuple[Method, str]:
    """The best posterior that the table's size allows, and a sentence on why."""
    solver = solver_for(bound)
    if not isinstance(solver, RunsGibbs):
        return SVI(), "SVI was chosen, because this model has no compiled sampler."
    if solver.terms_per_pass <= solver.most_sampled_terms:
        # The chains go on until they agree, so they need not begin long.
        return Gibbs(tune=100, draws=200), "Gibbs was chosen, because the table is small enough for it."
    method = EM() if isinstance(solver, RunsEM) else MAP()
    return (
        method,
        f"{type(method).__name__} was chosen, because Gibbs would take long on a table of this size.",
    )
