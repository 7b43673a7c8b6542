"""Fit the models of `ppl_models`, and ask questions of the fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .fitting import ConvergenceWarning, fit
    from .loading import load
    from .methods.gibbs import Gibbs
    from .methods.modes import EM, MAP
    from .methods.nuts import NUTS
    from .methods.svi import SVI
    from .result import Fit

__all__ = [
    "EM",
    "MAP",
    "NUTS",
    "SVI",
    "ConvergenceWarning",
    "Fit",
    "Gibbs",
    "fit",
    "load",
]

# Names are imported on first use, because torch takes seconds to import and `ppl-models --help` needs none.
_HOMES = {
    "fit": "fitting",
    "ConvergenceWarning": "fitting",
    "load": "loading",
    "Fit": "result",
    "EM": "methods.modes",
    "MAP": "methods.modes",
    "SVI": "methods.svi",
    "Gibbs": "methods.gibbs",
    "NUTS": "methods.nuts",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(".plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
