"""Which methods fit which models."""

from ppl_models.bound import Bound

from ..solvers import solver_type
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
