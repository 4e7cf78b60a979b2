"""Splines and polynomials of one number. Each is fixed by a few knots or constants."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure.rounding import rounded_range
from poolboost.data.disclosure.terms import shared_rank
from poolboost.models.regression.formula.syntax import Request, refusal

MAX_DEGREE = 10
MAX_DF = 100
_KINDS = ("bs", "cr", "cc", "poly", "powers")


@dataclass(frozen=True)
class Basis:
    """A basis that leaves out the constant.

    For a spline, ``constants`` are its knots from the lower bound to the upper. For orthogonal
    polynomials they are the centres and then the squared norms of the three-term recurrence.
    Its fields are written to model files as they stand.
    """

    kind: str
    degree: int
    constants: Floats

    @property
    def width(self) -> int:
        inner = len(self.constants) - 2
        return {"bs": inner + self.degree, "cr": inner + 1, "cc": inner}.get(self.kind, self.degree)

    @property
    def valid(self) -> bool:
        if self.kind not in _KINDS or not 1 <= self.degree <= MAX_DEGREE:
            return False
        if self.kind == "powers":
            return not len(self.constants)
        if self.kind == "poly":
            norms = self.constants[self.degree :]
            return len(norms) == self.degree + 1 and bool((norms > 0).all())
        enough = len(self.constants) >= 2 and self.width >= 1
        return enough and bool(
            np.isfinite(self.constants).all() and (np.diff(self.constants) > 0).all()
        )

    def columns(self, x: Floats) -> Floats:
        """(rows, width), with NaN where ``x`` is not finite."""
        known = np.isfinite(x)
        basis = np.full((len(x), self.width), np.nan)
        if known.any():
            with np.errstate(over="ignore", invalid="ignore"):
                basis[known] = self._basis(x[known])
        return basis

    def _basis(self, x: Floats) -> Any:
        if self.kind == "powers":
            return x[:, None] ** np.arange(1, self.degree + 1)
        if self.kind == "poly":
            return self._orthogonal(x)
        from scipy.interpolate import BSpline, CubicSpline

        knots = self.constants
        if self.kind == "cc":
            at_knots = np.eye(len(knots))[:, 1:-1]
            return CubicSpline(knots, at_knots, bc_type="periodic")(x)
        within = np.clip(x, knots[0], knots[-1])
        if self.kind == "cr":
            spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
            return spline(within) + (x - within)[:, None] * spline(within, 1)
        padded = np.pad(knots, self.degree, mode="edge")
        return BSpline(padded, np.eye(self.width + 1)[:, 1:], self.degree)(within)

    def _orthogonal(self, x: Floats) -> Floats:
        centres, norms = self.constants[: self.degree], self.constants[self.degree :]
        powers = [np.zeros(len(x)), np.ones(len(x))]
        for order, centre in enumerate(centres):
            powers.append((x - centre) * powers[-1] - norms[order] / norms[order - 1] * powers[-2])
        return np.asarray(np.column_stack(powers[2:]) / np.sqrt(norms[1:]))


def learn_basis(request: Request, x: Floats, repeats: Ints) -> Basis:
    """Place the knots, or find the recurrence, from the training values."""
    kind = str(request.expansion)
    degree = _whole(request, "degree", 1 if kind == "poly" else 3, 1, MAX_DEGREE)
    if kind != "poly":
        curve = Basis(kind, degree, _knots(request, x, repeats, degree))
    elif request.options.get("raw"):
        curve = Basis("powers", degree, np.empty(0))
    else:
        possible = degree if len(np.unique(x)) > degree else 0
        curve = Basis(kind, degree, _recurrence(x, repeats, possible))
    if not curve.valid:
        raise refusal(
            request.name,
            "needs more distinct values than the data have, or has a knot that is repeated or "
            "not within its bounds. Lower df or the degree, or state other knots",
        )
    return curve


def _whole(request: Request, name: str, default: int, least: int, most: int) -> int:
    value = request.options.get(name, default)
    if type(value) is not int or not least <= value <= most:
        raise refusal(request.name, f"needs a whole number from {least} to {most} for {name}")
    return value


def _knots(request: Request, x: Floats, repeats: Ints, degree: int) -> Floats:
    options, kind, order = request.options, request.expansion, np.argsort(x)
    x, repeats = x[order], repeats[order]
    if "df" in options and "knots" in options:
        raise refusal(request.name, "has both df and knots. Give one")
    if kind == "cc" and not {"lower_bound", "upper_bound"} <= set(options):
        raise refusal(
            request.name,
            "needs the ends of its cycle, as in lower_bound=0, upper_bound=52. The data's own "
            "range would join the first week sampled to the last",
        )
    lower, upper = _bounds(x, repeats, str(kind))
    try:
        lower = float(options.get("lower_bound", lower))
        upper = float(options.get("upper_bound", upper))
        stated = np.sort(np.array(options.get("knots", []), dtype=np.float64).reshape(-1))
    except (TypeError, ValueError, OverflowError):
        raise refusal(request.name, "needs numbers for its knots and bounds") from None
    if "knots" not in options:
        without_knots = {"bs": degree, "cr": 1, "cc": 0}[str(kind)]
        default = degree if kind == "bs" else 3
        count = _whole(request, "df", default, max(without_knots, 1), MAX_DF) - without_knots
        inside = x >= (lower if "lower_bound" in options else -np.inf)
        inside &= x <= (upper if "upper_bound" in options else np.inf)
        within, repeats = x[inside], repeats[inside]
        shares = np.linspace(0, 1, count + 2)[1:-1]
        if inside.any():
            stated = _at_ranks(within, repeats, shares * (repeats.sum() - 1))
        # Where many rows share a value, their quantiles coincide.
        if not inside.any() or (np.diff([lower, *stated, upper]) <= 0).any():
            stated = np.quantile(np.unique(np.clip([lower, *within, upper], lower, upper)), shares)
    return np.array([lower, *stated, upper])


def _at_ranks(ordered: Floats, repeats: Ints, ranks: Floats) -> Floats:
    """The values at these ranks, were every repeat written out."""
    ends = np.cumsum(repeats)
    below, above = ordered[np.searchsorted(ends, [np.floor(ranks), np.ceil(ranks)], "right")]
    return np.asarray(below + (above - below) * (ranks % 1))


def _bounds(ordered: Floats, repeats: Ints, kind: str) -> tuple[float, float]:
    """The extremes, unless they are a few rows' own values, which a saved model must not hold.

    Wider bounds leave a B-spline's fit as it is. A natural spline's fit depends on its bounds, so
    they move in by rank, which no change of units affects.
    """
    count = int(repeats.sum())
    rank = shared_rank(count)
    low, high = _at_ranks(ordered, repeats, np.array([rank, count - 1.0 - rank])).tolist()
    if kind != "bs":
        return low, high
    wide = rounded_range(float(ordered[0]), float(ordered[-1]))
    return low if low == ordered[0] else wide[0], high if high == ordered[-1] else wide[1]


def _recurrence(x: Floats, repeats: Ints, degree: int) -> Floats:
    before, power = np.zeros(len(x)), np.ones(len(x))
    centres, norms = [], [float(repeats.sum())]
    for order in range(degree):
        centres.append(float(repeats * x @ power**2) / norms[-1])
        before, power = power, (x - centres[-1]) * power - norms[-1] / norms[order - 1] * before
        norms.append(float(repeats @ power**2))
    return np.array([*centres, *norms])
