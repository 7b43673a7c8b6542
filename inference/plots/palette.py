"""One colour and one name for each component, and what a model's numbers are called."""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, LogisticPCA

from ..analysis.phantom import phantom_kinds
from ..result import Fit

# Okabe and Ito's seven hues. Each later colour is the farthest from all before it and from the greys, in
# CIELAB, under the worst of normal vision, protanopia, deuteranopia and tritanopia.
COLORS = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#f0e442", "#772200", "#661166"),
    *("#99dd77", "#223399", "#55eeaa", "#9988ff", "#aa5533", "#77aa66", "#885588", "#774433", "#bb9944"),
    *("#99ddff", "#ccdd55", "#993399", "#553355", "#ff7799", "#aa4400", "#996655", "#7788dd", "#5555bb"),
    *("#77aacc", "#ffbb99", "#662233"),
)
PHANTOM_COLORS = {"absence": "#b3b3b3", "presence": "#4d4d4d"}
#: For what belongs to no component.
INK = "#1a1a1a"
REFERENCE = "#c9d3dc"
ALERT = "#b2182b"


def component_colors(result: Fit) -> pd.Series:
    """The colour that every plot gives each component, for use in figures of your own.

    Returns
    -------
    Series of shape (component,)
        Hexadecimal colours. Absence phantoms are light grey and presence phantoms dark grey. After 30 other
        components the colours repeat.
    """
    return component_key(result)["color"]


def component_key(result: Fit) -> pd.DataFrame:
    """Each component's "color", "is_phantom" and "name", which gives the kind of a phantom left unnamed."""
    kinds, hues = phantom_kinds(result), cycle(COLORS)
    names = [
        f"{label} ({kind} phantom)" if kind and str(label).isdigit() else str(label)
        for label, kind in zip(result.components, kinds, strict=True)
    ]
    colors = [PHANTOM_COLORS[kind] if kind else next(hues) for kind in kinds]
    return pd.DataFrame({"name": names, "color": colors, "is_phantom": kinds != ""}, result.components)


class Terms(NamedTuple):
    profile: str
    membership: str


def terms(result: Fit) -> Terms:
    if isinstance(result.model._community, AspectBernoulli):
        return Terms("Probability of a 1", "Membership")
    if isinstance(result.model._community, BernoulliMixture):
        return Terms("Probability of a 1", "Class probability")
    if isinstance(result.model._community, MCMM):
        return Terms("Weight", "Activity")
    return (
        Terms("Loading", "Score")
        if isinstance(result.model._community, LogisticPCA)
        else Terms("Profile", "Membership")
    )


def shading(values: np.ndarray) -> dict[str, Any]:
    """Arguments of ``imshow`` that show 0 as white, and negative values, if any, in another hue."""
    largest = float(np.abs(values).max()) or 1.0
    if values.min() < 0:
        colors, scale = "RdBu_r", Normalize(-max(largest, 1), max(largest, 1))
    else:
        colors, scale = "Greys", Normalize(0, 1 if 0.5 < largest < 1 else largest)
    return {"cmap": colors, "norm": scale, "interpolation": "nearest"}
