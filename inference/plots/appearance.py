"""How every plot shows a fit: each component's colour and name, and the order of rows and attributes."""

import re
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize

from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA
from ppl_models.data.labels import join_metadata, listed
from ppl_models.errors import Option, OptionError

from ..analysis.noise import phantom_kinds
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
    if isinstance(result.bound.community.model, AspectBernoulli):
        return Terms("Probability of a 1", "Membership")
    if isinstance(result.bound.community.model, BernoulliMixture):
        return Terms("Probability of a 1", "Class probability")
    if isinstance(result.bound.community.model, MCMM):
        return Terms("Weight", "Activity")
    return (
        Terms("Loading", "Score")
        if isinstance(result.bound.community.model, LogisticPCA)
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


def by_strongest(values: np.ndarray) -> np.ndarray:
    """An order (n,) for items (n, component): by their strongest component, and then by its strength."""
    return np.lexsort((-values.max(1), values.argmax(1)))


def distinctive_attributes(profiles: np.ndarray, count: int) -> np.ndarray:
    """Positions (count,) of attributes, which components take turns to pick by their lead over the rest."""
    lead = profiles - (profiles.mean(0) if len(profiles) > 1 else 0)
    ranks = np.argsort(np.argsort(-lead, axis=1, kind="stable"), axis=1)
    # A component picks only among the attributes in which it is the strongest.
    turn = np.take_along_axis(ranks, lead.argmax(0)[None], 0)[0]
    return np.argsort(turn, kind="stable")[:count]


def is_phantom(result: Fit) -> np.ndarray:
    """A mask of shape (component,)."""
    return phantom_kinds(result) != ""


def row_order(result: Fit, order_by: Any = None) -> np.ndarray:
    """Positions (observation,) sorted by a fact about the rows, or else by their strongest real component."""
    order = by_strongest(result.params["memberships"].to_numpy()[:, ~is_phantom(result)])
    return order if order_by is None else sorted_by(row_facts(result.core.data, order_by, "order_by"), order)


def sorted_by(facts: pd.Series, order: np.ndarray) -> np.ndarray:
    """Sort positions by their facts. Ties keep their order, and rows without a value come last."""
    codes, values = pd.factorize(facts, sort=True)
    ranks = np.arange(len(values) + 1)
    if values.inferred_type == "string":
        ranks[sorted(ranks[:-1], key=lambda place: _natural(values[place]))] = np.arange(len(values))
    return order[np.argsort(ranks[codes[order]], kind="stable")]


def _natural(text: str) -> list[Any]:
    """A key that puts "MN2" before "MN10"."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", text))]


def row_facts(data: BinaryMatrix, source: Any, argument: str) -> pd.Series:
    """A metadata column (observation,), given by its name or as a Series that is joined by label."""
    if isinstance(source, pd.Series):
        return join_metadata(source, data.observations).iloc[:, 0].rename(source.name)
    metadata = data.metadata
    if not isinstance(source, str) or source not in metadata:
        raise OptionError(
            Option(argument),
            f" must be a metadata column ({listed(metadata.columns, 10) or 'the data have none'}), "
            f"or in Python a Series indexed by the row labels, not {source!r:.60}.",
        )
    return metadata[source]


def check_facts(data: BinaryMatrix, **sources: Any) -> None:
    for argument, source in sources.items():
        if source is not None:
            row_facts(data, source, argument)
