"""Figures of a fit. Each plot draws on the matplotlib axes ``ax``, or on new ones, and returns them."""

from .appearance import component_colors
from .assessment import checks, comparison, trace
from .components import profile_images, profiles, top_attributes
from .covariates import effects, importance, responses
from .maps import map
from .noise import corrections, noise_share
from .overviews import chains, ordination, performance
from .rows import memberships
from .splitting import splits
from .surveys import detectability, occupancy

__all__ = [
    "chains",
    "checks",
    "comparison",
    "component_colors",
    "corrections",
    "detectability",
    "effects",
    "importance",
    "map",
    "memberships",
    "noise_share",
    "occupancy",
    "ordination",
    "performance",
    "profile_images",
    "profiles",
    "responses",
    "splits",
    "top_attributes",
    "trace",
]
