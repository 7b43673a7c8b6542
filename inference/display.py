"""How a fit shows itself in a terminal and a notebook."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .roles import find_phantoms

if TYPE_CHECKING:
    from .result import Fit

LEADING_ATTRIBUTES = 5


def headline(result: "Fit") -> str:
    (n_rows, n_columns), sizes = result.data.shape, result.posterior.sizes
    draws = {
        "mcmc": f"{sizes['chain']} x {sizes['draw']:,} draws",
        "variational": f"{sizes['draw']:,} draws from the guide",
        "around_mode": f"{sizes['draw']:,} draws around the mode",
        "point": "no draws",
    }[result.run.kind]
    return (
        f"{type(result.model).__name__} with {result.model.n_components} components, fitted to "
        f"{n_rows:,} x {n_columns:,} cells by {type(result.method).__name__} ({draws}, seed {result.seed})"
    )


def overview(result: "Fit") -> pd.DataFrame:
    profiles = result.params["profiles"].to_numpy()
    attributes = result.data.attributes
    leading = np.argsort(-profiles, axis=1, kind="stable")[:, :LEADING_ATTRIBUTES]
    # A phantom's highest values are noise, and naming them would make it look like a topic.
    descriptions = [
        f"({kind} phantom)" if kind else ", ".join(map(str, attributes[places]))
        for kind, places in zip(find_phantoms(result), leading, strict=True)
    ]
    columns = {
        "mean membership": result.params["memberships"].to_numpy().mean(0),
        "mean profile": profiles.mean(1),
        "leading attributes": descriptions,
    }
    return pd.DataFrame(columns, result.components)


def as_text(result: "Fit") -> str:
    table = overview(result).round(3).to_string(max_colwidth=70)
    return f"{headline(result)}\n\n{table}\n\n{result.diagnostics()}"


def as_html(result: "Fit") -> str:
    verdict = result.diagnostics()
    items = [f"<li><b>Problem:</b> {escape(text)}</li>" for text in verdict.problems]
    items += ["<li><b>No problems found.</b></li>"] * verdict.ok
    items += [f"<li>{escape(text)}</li>" for text in verdict.notes]
    # These classes stop Jupyter from reading dollar signs in labels as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(headline(result))}</b></p>'
        f"{overview(result).round(3).to_html(border=0)}<ul>{''.join(items)}</ul></div>"
    )
