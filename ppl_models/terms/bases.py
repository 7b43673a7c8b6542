"""A formula's splines, polynomials and scaling: learned from the training rows, evaluated on any."""

import ast
from typing import Any

import numpy as np

from .syntax import Refusal, as_written, callee, options_of

# The names, of a column or of a date's part, that say how long their cycle is.
_PERIODS = {"month": 12.0, "weekday": 7.0, "hour": 24.0} | dict.fromkeys(("dayofyear", "doy", "yday"), 365.25)


def learn_basis(call: ast.Call, x: np.ndarray, range_is_cycle: bool) -> dict[str, Any]:
    """Return plain data for `basis_at`. ``range_is_cycle`` joins the ends of x where ``cc`` has no period."""
    kind, options, distinct = callee(call), options_of(call), np.unique(x)
    period = None
    if kind == "cc" and not (range_is_cycle or {"lower_bound", "upper_bound"} <= options.keys()):
        period = options.get("period") or _evident_period(call, x)
        start = options.get("upper_bound", options.get("lower_bound", 0 if "knots" in options else x.min()))
        options |= {"lower_bound": start, "upper_bound": start + period}
        distinct = np.unique(start + (x - start) % period)
        if "knots" in options:
            options["knots"] = sorted(
                {start + (each - start) % period for each in options["knots"]} - {start}
            )
    degree = options.get("degree", 3)
    # How many more columns the basis has than inner knots.
    surplus = {"cr": 1, "cc": 0}.get(kind, degree)
    width = options.get("df", len(options.get("knots", ())) + surplus)
    if len(distinct) == 1:
        raise Refusal(f"{ast.unparse(call.args[0])} is constant over all {len(x):,} rows. Leave it out.")
    if len(distinct) <= width:
        raise Refusal(
            f"{ast.unparse(call)} needs {width + 1} distinct values, and there are {len(distinct)}. "
            "Ask for a smaller df or degree, or use C(...)."
        )
    if kind == "poly":
        return _learn_polynomials(x, degree)
    low, high = options.get("lower_bound", distinct[0]), options.get("upper_bound", distinct[-1])
    inside = distinct[(low <= distinct) & (distinct <= high)]
    inner = options.get("knots", [])
    if "df" in options and len(inside):
        # Quantiles of the distinct values, because ties would make knots coincide.
        spread = inside if period is None else np.r_[inside, high]
        inner = np.quantile(spread, np.linspace(0, 1, width - surplus + 2)[1:-1])
    knots = np.r_[low, inner, high]
    if len(inside) < 2 or (np.diff(knots) <= 0).any():
        raise Refusal(
            f"The knots of {ast.unparse(call)} must lie between its bounds, {low:g} and {high:g}, and so "
            "must some of the values. Move the knots or the bounds."
        )
    return {"degree": degree, "knots": knots.tolist()}


def _evident_period(call: ast.Call, x: np.ndarray) -> float:
    """Values alone never settle a period: 1 to 7 may be the days of a week, or the months up to July."""
    inner = call.args[0]
    name = inner.id if isinstance(inner, ast.Name) else callee(inner)
    period = _PERIODS.get(name.casefold().replace("_", ""))
    if period is None or x.min() < 0 or x.max() > period + 1:
        raise Refusal(
            f"A cyclic curve needs the length of its cycle. Write {as_written(call)[:-1]}, period=...) with "
            "12 for months, 24 for hours, 360 for degrees, or 365.25 for dates and days of the year."
        )
    return period


def _learn_polynomials(x: np.ndarray, degree: int) -> dict[str, Any]:
    """The three-term recurrence of the polynomials that are orthogonal over x."""
    mean, sd = map(float, moments(x))
    state: dict[str, Any] = {"mean": mean, "sd": sd, "centres": [], "squared_norms": [float(len(x))]}
    for _ in range(degree):
        squares = _monic_polynomials(x, state)[-1] ** 2
        state["centres"].append(float(np.sum((x - mean) / sd * squares) / np.sum(squares)))
        state["squared_norms"].append(float(np.sum(_monic_polynomials(x, state)[-1] ** 2)))
    return state


def _monic_polynomials(x: np.ndarray, state: dict[str, Any]) -> list[np.ndarray]:
    z, norms, found = (x - state["mean"]) / state["sd"], state["squared_norms"], [np.ones(len(x))]
    for k, centre in enumerate(state["centres"]):
        found.append((z - centre) * found[k] - (norms[k] / norms[k - 1] * found[k - 1] if k else 0))
    return found


def basis_at(kind: str, x: np.ndarray, state: dict[str, Any]) -> np.ndarray:
    """Return shape (row, column), without the constant."""
    from scipy.interpolate import BSpline, CubicSpline

    if kind == "poly":
        return (np.column_stack(_monic_polynomials(x, state)) / np.sqrt(state["squared_norms"]))[:, 1:]
    knots, degree = np.array(state["knots"]), state["degree"]
    if kind == "cc":
        heights = np.eye(len(knots) - 1)
        return CubicSpline(knots, np.r_[heights, heights[:1]], bc_type="periodic")(x)[:, 1:]
    if kind == "cr":
        spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    else:
        spline = BSpline(np.pad(knots, degree, mode="edge"), np.eye(len(knots) + degree - 1), degree)
    # A cubic runs away beyond the last knot, so follow its tangent there.
    nearest = np.clip(x, knots[0], knots[-1])
    return (spline(nearest) + (x - nearest)[:, None] * spline(nearest, 1))[:, 1:]


def moments(values: np.ndarray, ddof: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and sd over rows. The sd of a constant is infinite, so that it scales to zeros."""
    # Dividing first keeps the squares from overflowing.
    size = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    unit = values / size
    constant = np.ptp(unit, axis=0) < 1e-12
    return unit.mean(axis=0) * size, np.where(constant, np.inf, unit.std(axis=0, ddof=ddof) * size)
