"""The priors that the models learn. Each is one class: its latent values, and its distribution given them."""

from .activities import Activities
from .betas import Betas, ColumnBetas
from .concentrations import Adaptive, Setting
from .humps import TwoHumps
from .shares import NestedDirichlet, Shares
from .weights import Weights

__all__ = [
    "Activities",
    "Adaptive",
    "Betas",
    "ColumnBetas",
    "NestedDirichlet",
    "Setting",
    "Shares",
    "TwoHumps",
    "Weights",
]
