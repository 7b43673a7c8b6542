"""A formula's splines, polynomials and scaling: learned from the training rows, evaluated on any."""

import ast
from typing import Any

import numpy as np

from .syntax import Refusal, callee, options_of


def learn_basis(call: ast.Call, x: np.ndarray) -> dict[str, Any]:
    from formulaic.transforms import poly

    kind, options, distinct = callee(call), options_of(call), np.unique(x)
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
        state = {"degree": degree, "moments": moments(x), "recurrence": {}}
        poly((x - state["moments"][0]) / state["moments"][1], degree, _state=state["recurrence"])
        return state
    low, high = options.get("lower_bound", distinct[0]), options.get("upper_bound", distinct[-1])
    inside = distinct[(low <= distinct) & (distinct <= high)]
    inner = options.get("knots", [])
    if "df" in options and len(inside):
        # Quantiles of the distinct values, because ties would make knots coincide.
        inner = np.quantile(inside, np.linspace(0, 1, width - surplus + 2)[1:-1])
    knots = np.r_[low, inner, high]
    if len(inside) < 2 or (np.diff(knots) <= 0).any():
        raise Refusal(
            f"The knots of {ast.unparse(call)} must lie between its bounds, {low:g} and {high:g}, and so "
            "must some of the values. Move the knots or the bounds."
        )
    return {"degree": degree, "knots": knots}


def basis_at(kind: str, x: np.ndarray, state: dict[str, Any]) -> np.ndarray:
    """Return shape (row, column), without the constant."""
    from formulaic.transforms import poly
    from scipy.interpolate import BSpline, CubicSpline

    if kind == "poly":
        mean, sd = state["moments"]
        return np.asarray(poly((x - mean) / sd, state["degree"], _state=state["recurrence"]))
    knots, degree = state["knots"], state["degree"]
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
