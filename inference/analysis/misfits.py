"""What each statistic of `check` means: how its misfit is told, when it matters, and what mends it."""

from typing import NamedTuple

import pandas as pd

from ppl_models.bound import Bound
from ppl_models.errors import Message, Option

from .places import Places
from .visit_checks import order_column

SPACE, TIME = "correlation in space", "correlation in time"
#: A unit that is surely off raises the alarm by itself if this share of its records is at stake.
UNIT_TOLERANCE = 0.15


class Meaning(NamedTuple):
    """``sized`` tells a misfit's size, which matters from ``tolerance`` on. ``worst`` tells of one unit."""

    units: str
    axis: str
    sized: str
    tolerance: float
    worst: str
    touches: str


COUNTED = "has {observed} ones, where the model expects {expected}"
NEIGHBOURS = Meaning(
    "columns",
    "products of neighbours' residuals",
    "neighbours share {:.0%} of the variation between rows in a way that no term explains",
    0.1,
    "is the most clustered",
    "The rows then say less than the fit assumes, so the covariates' intervals are too narrow, and new "
    "rows could be predicted better.",
)
MEANINGS = {
    "row sums": Meaning(
        "rows",
        "ones in a row",
        "beyond chance, a row's number of ones is off by {:.0%} of a typical row's",
        0.1,
        COUNTED,
        "Noise shares, richness and corrected cells are less sure than their intervals say.",
    ),
    "column sums": Meaning(
        "columns",
        "ones in a column",
        "beyond chance, a column's number of ones is off by {:.0%} of a typical column's",
        0.1,
        COUNTED,
        "Profile values and predictions are off by as much.",
    ),
    "pairwise co-occurrence": Meaning(
        "pairs",
        "rows with both",
        "the strongest pattern that the components leave out holds {:.0%} of the variation between rows",
        0.05,
        "are found together in {observed} rows, where the model expects {expected}",
        "The components remain a summary, but some of them mix unlike things.",
    ),
    "calibration": Meaning(
        "bins",
        "share of ones among like cells",
        "the probabilities misplace {:.0%} of the ones",
        0.05,
        COUNTED,
        "Totals summed from probabilities can be off by as much. Rankings suffer less.",
    ),
    SPACE: NEIGHBOURS,
    TIME: NEIGHBOURS,
    "detection histories": Meaning(
        "columns",
        "sites with one record",
        "the share of finds that only one visit made is off by {:.0%} of all finds",
        0.05,
        "has a single record at {observed} sites, where the model expects {expected}",
        "Those single records set how much was missed, and so occupancy and richness.",
    ),
    "order of visits": Meaning(
        "columns",
        "later less earlier records",
        "{:.0%} of the records lie earlier or later than expected",
        0.1,
        "has {observed} more records on later visits than on earlier ones; the model expects {expected}",
        "A species whose detection changes with the season is missed more, or less, than the fit assumes.",
    ),
    "withheld visits": Meaning(
        "bins",
        "share found, if no other visit did",
        "the species that one visit adds to the others are misjudged by {:.0%}",
        0.1,
        "holds {observed} finds, where the model expects {expected}",
        "The chances of unseen species, and what another visit would find, are off by as much.",
    ),
}
ALL_PASS = "The table passes all predictive checks."
NONE_MATTERS = "No predictive check finds a misfit that would change a conclusion."
OF_SET_PRIOR = "The prior seldom gives a table like this one. Widen it, or leave it unset."
OF_LEARNED_PRIOR = (
    "The prior seldom gives a table like this one, but it is learned, and so gives way to the data. Fit the "
    "model, and check the fit."
)


def advice(
    checked: pd.DataFrame,
    units: dict[str, pd.DataFrame],
    bound: Bound,
    places: dict[str, Places],
    is_prior: bool,
) -> list[Message]:
    """A line for each alarm, and then for each smaller misfit."""
    lines, off = list[Message](), checked[checked["verdict"] != "passes"].sort_values("ok", kind="stable")
    if checked["ok"].all():
        lines.append(Message(NONE_MATTERS if len(off) else ALL_PASS))
    for name, row in off.iterrows():
        meaning, worst = MEANINGS[name], units[name].iloc[units[name]["z"].abs().argmax()]
        counts = {each: f"{round(worst[each]):,}" for each in ("observed", "expected")}
        sized = f": {meaning.sized.format(row['size'])}" if row["size"] >= 0.005 else ""
        told = f"The check of {name} {row['verdict']}{sized}. "
        told += f"'{worst.name}' {meaning.worst.format(**counts)}."
        if is_prior:
            lines.append(Message(told, " ", _of_prior(bound)))
        else:
            lines.append(
                Message(told)
                if row["ok"]
                else Message(told, " ", meaning.touches, " ", _remedy(name, bound, places))
            )
    if (n_checked := len(units["row sums"])) < (n_rows := bound.data.shape[0]):
        lines.append(
            Message(
                f"Only a random {n_checked:,} of the {n_rows:,} rows were checked, so a pass says little "
                "of rare attributes. In Python, check(result, max_rows=...) takes more."
            )
        )
    return lines


def _has_set_prior(bound: Bound) -> bool:
    return any(
        getattr(bound.community.model, each, None) is not None
        for each in ("profile_prior", "membership_prior")
    )


def _of_prior(bound: Bound) -> str:
    if _has_set_prior(bound):
        return OF_SET_PRIOR
    return OF_LEARNED_PRIOR if bound.learned else OF_SET_PRIOR.replace(", or leave it unset", "")


def _with_term(option: str, formula: str | None, term: str) -> Message:
    return Message("Fit again with ", Option(option, f"{formula} + {term}" if formula else term), ".")


def _remedy(name: str, bound: Bound, places: dict[str, Places]) -> Message:
    community, size = bound.community, bound.model.n_components
    more = Message("Try ", Option("n_components", size + 1 + size // 4), ", or compare several numbers.")
    if bound.n_components < size:
        more = Message(
            "Further causes were not worth their cost. Try another ", Option("mixing"), ", or another model."
        )
    if name in places and hasattr(community.model, "covariates"):
        fields = bound.covariates.fields if bound.covariates else ()
        if all(set(each.variables) != set(places[name].columns) for each in fields):
            return _with_term("covariates", getattr(bound.covariates, "formula", None), places[name].term)
    if name == "order of visits":
        column, effort = order_column(bound.table.metadata), getattr(bound.model, "effort", None)
        if column is None:
            return Message(
                "Give each visit its date in the metadata, and name that in ", Option("effort"), "."
            )
        return _with_term("effort", effort, Places((column,)).term)
    if name in ("detection histories", "withheld visits"):
        if not getattr(bound.model, "site_detection", True):
            return Message("Fit again with ", Option("site_detection", True), ".")
        return Message(
            "Name what differs between visits in ", Option("effort"), ", such as date or observer."
        )
    if (
        name == "row sums"
        and bound.has_aspects
        and bound.rows_are_units
        and "absence" not in bound.known.phantoms
    ):
        return Message("Try ", Option("phantoms", ("absence",)), ".")
    if name in ("column sums", "calibration") and _has_set_prior(bound):
        return Message("Leave ", Option("profile_prior"), " and ", Option("membership_prior"), " unset.")
    return more
