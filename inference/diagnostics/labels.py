"""Whether a component still resembles the rows that gave it its name."""

from collections.abc import Iterator

import numpy as np

from ppl_models.data.facts import facts_of, with_facts, without_labels
from ppl_models.data.labels import listed

from ..posterior.draws import Posterior
from ..posterior.prediction import fold_in
from ..posterior.similarity import are_shares
from .finding import Finding

MOST_ROWS_OF_A_LABEL = 200
LEAST_RECOGNISED = 0.5


def judge_labels(posterior: Posterior) -> Iterator[Finding]:
    """The free rows outnumber the labelled ones, and can pull a component to a grouping of their own."""
    if (labels := facts_of(posterior.data).get("labels")) is None or not labels.any():
        return
    rows = np.concatenate([np.flatnonzero(members)[:MOST_ROWS_OF_A_LABEL] for members in labels.T])
    some = posterior.data.take(np.sort(rows))
    facts = facts_of(some)
    shares = fold_in(posterior, with_facts(some, without_labels(facts)))["memberships"]
    places = np.array(posterior.bound.known.label_places)
    given = facts["labels"][:, places].argmax(1)
    # Causes that add up do not compete with those that no label names.
    competes = (posterior.phantom_kinds == "") & (
        are_shares(shares) | np.isin(np.arange(shares.shape[1]), places)
    )
    is_own = np.where(competes, shares, -1).argmax(1) == places[given]
    lost = np.bincount(given, is_own, len(places)) < LEAST_RECOGNISED * np.bincount(given, None, len(places))
    if lost.any():
        yield Finding(
            True,
            f"Without their labels, most rows of {listed(posterior.components[places[lost]])} would go to "
            "another component, so that name may mislead. "
            "The cells may not follow these labels: check them, label more rows, or merge labels that the "
            "cells cannot tell apart.",
        )
    else:
        yield Finding(
            False,
            f"Without their labels, {is_own.mean():.0%} of the labelled rows would still go to their own "
            "component. Expect less of the free rows.",
        )
