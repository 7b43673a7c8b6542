"""Which methods fit which models."""

from ppl_models import Model

from ..solvers import solver_type


def methods_for(model: Model) -> list[str]:
    solver = solver_type(model)
    return ["EM"] * solver.has_em + ["MAP", "SVI"] + ["Gibbs"] * solver.has_gibbs + ["NUTS"]


def unsupported(model: Model, method: str) -> ValueError:
    name = type(model).__name__
    return ValueError(
        f"{method} cannot fit {name}. The methods for {name} are {', '.join(methods_for(model))}."
    )
