"""Filling the template."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from ..analysis.arguments import require_fit
from ..analysis.effects import maps_of
from ..plots.appearance import check_facts
from ..result import Fit
from ..runtime.files import replacing
from ..runtime.isolation import default_settings
from . import sections, terms
from .blocks import Block, Paragraph, worded
from .methods import methods


@default_settings()
def report(
    result: Fit,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    comparison: pd.DataFrame | None = None,
    order_by: str | pd.Series | None = None,
    group_by: str | pd.Series | None = None,
) -> Path:
    """Write one HTML page that needs no other file, script or network, and return its path.

    It gives the verdict of the diagnostics, and then the data, components, memberships, fit, noise, checks
    and a methods paragraph. The fit's `performance` takes a few quick fits. A part that cannot be made for
    this fit says why.

    Parameters
    ----------
    result
        A fit of any model by any method.
    path
        The file, which is replaced in one step.
    title
        The heading. None names the model.
    comparison
        A table from `compare`, to show among the checks.
    order_by, group_by
        A metadata column or a Series (observation,), as for `plots.memberships`.
    """
    require_fit(result)
    check_facts(result.core.data, order_by=order_by, group_by=group_by)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    with replacing(path) as temporary:
        page = templates.get_template("page.html").render(
            title=title or f"{type(result.model).__name__} fit",
            headline=result.headline,
            sections=_sections(result, comparison, order_by, group_by),
        )
        temporary.write_text(page, encoding="utf-8")
    return Path(path).expanduser()


def _sections(
    result: Fit, comparison: pd.DataFrame | None, order_by: Any, group_by: Any
) -> dict[str, list[Block]]:
    try:
        checked, checks = sections.predictive_checks(result)
    except ValueError as reason:
        checked, checks = None, [_excuse(reason)]
    return {
        "Verdict": _made(sections.verdict(result, checked, comparison)),
        "Data": _made(sections.data(result)),
        "Components": _made(sections.components(result)),
        "Memberships": _made(sections.memberships(result, order_by, group_by), sections.ordination(result)),
        "Fit": _made(sections.skill(result)),
        **({"Covariates": _made(terms.covariates(result))} if result.bound.covariates else {}),
        **({"Maps": _made(terms.maps(result))} if maps_of(result) else {}),
        **({"Traits": _made(terms.traits(result))} if result.bound.community.traits else {}),
        **(
            {"Scales": _made(terms.learned_scales(result))}
            if any(term.latent() for term in result.bound.terms)
            else {}
        ),
        "Noise": _made(sections.phantom_noise(result), sections.suspects(result)),
        "Checks": checks + _made(sections.choice(comparison), sections.progress(result)),
        "Methods": _made(methods(result, comparison)),
    }


def _made(*parts: Iterator[Block]) -> list[Block]:
    blocks: list[Block] = []
    for part in parts:
        try:
            blocks.extend(part)
        except ValueError as reason:
            blocks.append(_excuse(reason))
    return blocks


def _excuse(reason: ValueError) -> Paragraph:
    """The analyses and plots refuse with a ValueError that says why, which stands in for what is left out."""
    return Paragraph(f"Not shown: {worded(reason)}", "aside")
