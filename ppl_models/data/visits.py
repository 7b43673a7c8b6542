"""A table of visits as a table of sites."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import Option, OptionError
from .facts import Facts, TableWithFacts, digest
from .labels import listed, make_labels, positions_of, widened
from .levels import level_names
from .matrix import BinaryMatrix

#: The most values of (site, visit, attribute), which is what the model computes on.
MOST_VALUES = 200_000_000


#: The metadata column that names a visit's site, or several that do so together.
Site = str | tuple[str, ...]


def site_columns(site: Site) -> tuple[str, ...]:
    return (site,) if isinstance(site, str) else site


def sites_of(visits: BinaryMatrix, site: Site) -> pd.Index:
    """The label (visit,) of each visit's site."""
    parts = [_names_in(visits, name) for name in site_columns(site)]
    if len(parts) == 1:
        return parts[0]
    places, combinations = pd.MultiIndex.from_arrays(parts).factorize()
    names = [" ".join(map(str, each)) for each in combinations]
    return make_labels(names, len(names), "site")[places].rename(" ".join(site))


def _names_in(visits: BinaryMatrix, site: str) -> pd.Index:
    metadata = visits.metadata
    if site not in metadata:
        known = f"it has {listed(metadata.columns, 10)}" if len(metadata.columns) else "there is none"
        raise OptionError(
            Option("site", site),
            f" must name a column of the table's metadata, but {known}. Give the table ",
            Option("metadata"),
            " with a row for each visit.",
        )
    column = widened(metadata[site])
    if (nameless := (column.isna() | (column.astype(str).str.strip() == "")).to_numpy()).any():
        raise ValueError(
            f"{site!r} is missing for the visits {listed(visits.observations[nameless])}. Name their sites, "
            "or leave them out of the table."
        )
    # A spreadsheet or a join turns whole numbers into floats, which must stay the same sites.
    if pd.api.types.is_float_dtype(column) and (column % 1 == 0).all():
        column = column.astype(np.int64)
    places, names = pd.factorize(column)
    return make_labels(list(names), len(names), "row")[places].rename(site)


def by_site(
    visits: BinaryMatrix, site: Site, of_visits: Facts, has_slots: bool, needed: Sequence[str] = ()
) -> TableWithFacts:
    """A row for each site, in order of first appearance: 1 if any visit recorded it, missing if none tried.

    Its facts "hits" and "tries" (site, slot, attribute) count the visits. If it ``has_slots``, each has its
    own, and otherwise they share one. Facts ``of_visits`` (visit, ...) become (site, slot, ...). The metadata
    keeps the columns on which each site's visits agree, and these must include the ``needed`` ones.
    """
    places, names = pd.factorize(labels := sites_of(visits, site))
    slots = pd.Series(places).groupby(places).cumcount().to_numpy() * has_slots
    shape = (len(names), int(slots.max()) + 1, visits.shape[1])
    if np.prod(shape, dtype=float) > MOST_VALUES or np.bincount(places).max() > np.iinfo(np.int16).max:
        raise ValueError(
            f"{shape[0]:,} sites with up to {np.bincount(places).max():,} visits and {shape[2]:,} attributes "
            f"are too many for RepeatVisits, which holds at most {MOST_VALUES:,} values. Keep fewer visits "
            "of the most visited sites, or fewer sites."
        )
    hits, tries = np.zeros((2, shape[0] * shape[1], shape[2]), np.int16)
    ones = np.ones(len(places), np.int16)
    gather = sparse.csc_array(
        (ones, (places * shape[1] + slots, np.arange(len(places)))), (len(hits), len(places))
    )
    for rows in visits.row_blocks(MOST_VALUES // 8):
        codes = visits.codes(rows)
        hits += gather[:, rows] @ (codes == 1)
        tries += gather[:, rows] @ (codes >= 0)
    facts: Facts = {"hits": hits.reshape(shape), "tries": tries.reshape(shape)}
    for name, values in of_visits.items():
        facts[name] = np.zeros((*shape[:2], *values.shape[1:]), values.dtype)
        facts[name][places, slots] = values
    # A blank visit says nothing, so it must not make a site of the fit look like a new one.
    keys = [
        digest(np.sort([digest(*(each[slot] for each in own)) for slot in np.flatnonzero(own[1].any(1))]))
        for own in zip(*facts.values(), strict=True)
    ]
    codes = np.where(facts["tries"].any(1), facts["hits"].any(1), -1).astype(np.int8)
    described = visits.metadata.reset_index(drop=True)
    needed = [name for name in needed if name in described]
    for name in needed:
        # A blank label on one visit does not contradict the label on another.
        described[name] = described[name].mask(described[name].astype(str).str.strip() == "")
    grouped = described.groupby(places)
    for name in needed:
        if (differs := grouped[name].nunique().to_numpy() > 1).any():
            raise OptionError(
                f"{name!r} differs between the visits to the sites {listed(names[differs])}, but the "
                "community's covariates and labels describe sites. Give each site one value; what belongs "
                "to a visit goes in the survey's ",
                Option("effort"),
                ".",
            )
    metadata = grouped.first().loc[:, grouped.nunique().max() <= 1].set_axis(names.rename(labels.name))
    sites = BinaryMatrix.from_codes(
        codes,
        observations=metadata.index,
        attributes=visits.attributes,
        metadata=metadata,
        attribute_metadata=visits.attribute_metadata,
        image_shape=visits.image_shape,
    )
    return TableWithFacts(sites, facts, np.array(keys, "S20"))


def with_earlier_visits(new: BinaryMatrix, training: BinaryMatrix, site: Site) -> BinaryMatrix:
    """The training visits to the new visits' sites, and the new visits that are not among them.

    A visit is known by its site, its cells and its metadata, and never by its label.
    A site's visits come in an order that follows from those.
    """
    wanted, known = sites_of(new, site), sites_of(training, site)
    at_site = positions_of(known, wanted.unique())
    earlier = np.flatnonzero(at_site >= 0)
    facts = new.metadata.columns.intersection(training.metadata.columns)
    metadata = pd.concat([training.metadata.iloc[earlier][facts], new.metadata[facts]], ignore_index=True)
    places, codes = (
        np.r_[at_site[earlier], pd.factorize(wanted)[0]],
        np.vstack([training.codes(earlier), new.codes()]),
    )
    for name in site_columns(site):
        metadata[name] = _names_in(new, name)[~wanted.duplicated()][places]
    visits = pd.DataFrame({"place": places, "cells": list(map(digest, codes))})
    for number, name in enumerate(facts.drop(list(site_columns(site)))):
        # A file may hand a number back with fewer digits, and a date as text.
        is_number = metadata[name].dtype.kind == "f"
        visits[number] = level_names(
            (metadata[name].astype("float32") if is_number else metadata[name]).astype(object)
        )
    # Two visits can be just alike, so the nth of a kind among the new ones stands for the nth earlier one.
    visits["turn"] = visits.groupby([*visits, visits.index >= len(earlier)]).cumcount()
    kept = visits.drop_duplicates().sort_values(list(visits)).index
    return BinaryMatrix.from_codes(
        codes[kept],
        attributes=training.attributes,
        metadata=metadata.iloc[kept].reset_index(drop=True),
        image_shape=training.image_shape,
    )
