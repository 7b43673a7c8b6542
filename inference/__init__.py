"""Fit the models of `ppl_models`, and ask questions of the fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import plots
    from .analysis.attributes import coherence, expand_query, top_attributes, typical_rows
    from .analysis.checks import check
    from .analysis.comparison import compare
    from .analysis.detection import detectability, next_visit, visits_needed
    from .analysis.effects import contrasts, effects, responses
    from .analysis.explanation import explain_cell
    from .analysis.importance import importance
    from .analysis.matching import match_components, stability
    from .analysis.noise import clean_memberships, denoise, noise_share, phantoms
    from .analysis.occupancy import occupancy, richness
    from .analysis.ordination import ordination
    from .analysis.performance import performance
    from .analysis.recovery import recovery_check
    from .analysis.suspects import suspect_cells
    from .analysis.unseen import top_unseen
    from .estimator import BinaryDecomposition
    from .fitting import ConvergenceWarning, fit
    from .methods.gibbs import Gibbs
    from .methods.modes import EM, MAP
    from .methods.nuts import NUTS
    from .methods.svi import SVI
    from .reporting import report
    from .result import Fit, load

__all__ = [
    "EM",
    "MAP",
    "NUTS",
    "SVI",
    "BinaryDecomposition",
    "ConvergenceWarning",
    "Fit",
    "Gibbs",
    "check",
    "clean_memberships",
    "coherence",
    "compare",
    "contrasts",
    "denoise",
    "detectability",
    "effects",
    "expand_query",
    "explain_cell",
    "fit",
    "importance",
    "load",
    "match_components",
    "next_visit",
    "noise_share",
    "occupancy",
    "ordination",
    "performance",
    "phantoms",
    "plots",
    "recovery_check",
    "report",
    "responses",
    "richness",
    "stability",
    "suspect_cells",
    "top_attributes",
    "top_unseen",
    "typical_rows",
    "visits_needed",
]

# Names are imported on first use, because torch takes seconds to import and `ppl-models --help` needs none.
_HOMES = {
    "expand_query": "analysis.attributes",
    "top_attributes": "analysis.attributes",
    "top_unseen": "analysis.unseen",
    "typical_rows": "analysis.attributes",
    "coherence": "analysis.attributes",
    "explain_cell": "analysis.explanation",
    "check": "analysis.checks",
    "compare": "analysis.comparison",
    "effects": "analysis.effects",
    "contrasts": "analysis.effects",
    "responses": "analysis.effects",
    "importance": "analysis.importance",
    "match_components": "analysis.matching",
    "stability": "analysis.matching",
    "denoise": "analysis.noise",
    "detectability": "analysis.detection",
    "next_visit": "analysis.detection",
    "visits_needed": "analysis.detection",
    "occupancy": "analysis.occupancy",
    "richness": "analysis.occupancy",
    "clean_memberships": "analysis.noise",
    "noise_share": "analysis.noise",
    "phantoms": "analysis.noise",
    "ordination": "analysis.ordination",
    "performance": "analysis.performance",
    "recovery_check": "analysis.recovery",
    "suspect_cells": "analysis.suspects",
    "fit": "fitting",
    "ConvergenceWarning": "fitting",
    "load": "result",
    "Fit": "result",
    "report": "reporting",
    "BinaryDecomposition": "estimator",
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
    from ppl_models.collection import paused_collection

    with paused_collection():
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
