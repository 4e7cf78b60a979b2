"""The course of risk over time: a season that all years share, and each year's departures from it.

The departures are a slow one for the year, an anomaly that decays over some weeks, and an effect
for each day. All of them fade beyond the data, which leaves the season and any steady trend.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from poolboost.arrays import Floats
from poolboost.data.encoding import YEAR_DAYS, time_of_year
from poolboost.likelihood.compiling import kernel
from poolboost.models.additive.axes import (
    OFF_SEASON,
    BinCodes,
    BinnedAxis,
    off_season,
    round_the_year,
)
from poolboost.models.additive.candidates import EffectCandidate, Proposal
from poolboost.models.additive.histogram import Histogram
from poolboost.models.additive.quadratic import LocalQuadratic
from poolboost.models.ensemble.terms import CurveTerm, EnsembleTerm

HARMONICS = np.arange(1, 13)
ANOMALY_DAYS = 35.0
# The width of the radial basis functions that draw a year's departure, and the most of them.
BASIS_DAYS, MOST_BASIS_FUNCTIONS = 160.0, 100
# Over a shorter span no time of year is seen twice, so departures pass for the season.
MORE_THAN_A_YEAR = 400
# Over fewer seasons, one bad year would pass for a trend.
YEARS_FOR_TREND = 6
# What choosing the prior's settings costs, and what a trend, which never fades, adds to that.
SETTINGS_PENALTY, TREND_PENALTY = 2.0, 1.0
_RETUNED_AT = (1, 4, 12, 36)
_OFF = 1e-3
_LEVEL_VARIANCE, _BLANK_VARIANCE = 100.0, 0.25


class DatePrior(NamedTuple):
    """The standard deviation of each part in log-odds, and the season's length scale in years."""

    season: float = 0.8
    length: float = 0.12
    trend: float = _OFF
    year: float = _OFF
    anomaly: float = _OFF
    day: float = _OFF


_SIZES = (_OFF, 0.12, 0.25, 0.5, 1.0)
_CHOICES = {
    "season": (_OFF, 0.2, 0.4, 0.8, 1.6, 3.2),
    "length": (0.3, 0.19, 0.12, 0.075, 0.045, 0.025),
    "trend": (_OFF, 0.25, 1.0),
    "year": _SIZES,
    "anomaly": _SIZES,
    "day": _SIZES,
}


@dataclass(frozen=True, eq=False)
class Calendar:
    """The bins of a date, and the columns that draw its level, blanks, trend, season and years."""

    axis: BinnedAxis

    @property
    def days(self) -> Floats:
        return self.axis.knots

    @cached_property
    def several_years(self) -> bool:
        return bool(np.ptp(self.days) > MORE_THAN_A_YEAR)

    @cached_property
    def tuned(self) -> list[str]:
        """The settings that these dates can tell apart."""
        year_round = off_season(time_of_year(self.days))[1] < OFF_SEASON
        trend = (
            year_round or len(np.unique((self.days - self.days[0]) // YEAR_DAYS)) >= YEARS_FOR_TREND
        )
        return [
            "season",
            "length",
            "day",
            *["trend"] * trend,
            *["year", "anomaly"] * self.several_years,
        ]

    @cached_property
    def _year_basis(self) -> tuple[Floats, float]:
        """The centres of the basis functions, and their width."""
        spacing = 0.75 * BASIS_DAYS
        centres = np.unique(np.round(self.days / spacing)[:, None] + [-1, 0, 1])
        coarser = math.ceil(len(centres) / MOST_BASIS_FUNCTIONS)
        centres = np.unique(np.round(centres / coarser)) * coarser * spacing
        return centres[: len(centres) * self.several_years], coarser * BASIS_DAYS

    def lasting(self, days: Floats) -> Floats:
        """The columns of the trend, which is held beyond the data, and of the years' basis."""
        mean = self.axis.filled @ self.days
        spread = math.sqrt(self.axis.filled @ (self.days - mean) ** 2)
        trend = (np.clip(days, self.days[0], self.days[-1]) - mean) / spread
        centres, width = self._year_basis
        distance = np.minimum(np.abs(days[:, None] - centres) / width, 10)
        return np.column_stack([trend, np.exp(-(distance**2)) / 1.3])

    @cached_property
    def columns(self) -> Floats:
        """Level, blank, waves, trend and years, by bin."""
        filled = np.hstack([waves(time_of_year(self.days)), self.lasting(self.days)])
        columns = np.pad(filled, ((0, 1), (2, 0)))
        columns[:, 0] = columns[-1, 1] = 1
        return columns

    def variances(self, prior: DatePrior) -> Floats:
        spectrum = np.exp(-2 * (np.pi * prior.length) ** 2 * (HARMONICS**2 - 1)) + 1e-12
        season = np.tile(prior.season**2 * spectrum / spectrum.sum(), 2)
        years = np.full(len(self._year_basis[0]), prior.year**2)
        return np.concatenate([[_LEVEL_VARIANCE, _BLANK_VARIANCE], season, [prior.trend**2], years])

    @cached_property
    def anomaly_precision(self) -> tuple[Floats, Floats, float]:
        """At unit variance: its diagonal, its off-diagonal and its log-determinant."""
        correlation = np.append(np.exp(-np.diff(self.days) / ANOMALY_DAYS), 0)
        fresh = 1 - correlation**2
        diagonal = np.r_[1, 1 / fresh] + np.r_[correlation**2 / fresh, 0]
        return diagonal, -correlation / fresh, float(-np.log(fresh).sum())


def waves(times: Floats) -> Floats:
    angles = 2 * np.pi * times[:, None] * HARMONICS
    return np.hstack([np.cos(angles), np.sin(angles)])


class DatePosterior:
    """The Gaussian algebra for one histogram. The chain of anomalies is eliminated first."""

    def __init__(self, calendar: Calendar, bins: Histogram) -> None:
        self._calendar, self._bins = calendar, bins
        self._chains: dict[tuple[float, float], tuple[float, Floats, Floats]] = {}
        self._found: dict[DatePrior, tuple[float, Floats]] = {}

    def _chain(self, prior: DatePrior) -> tuple[float, Floats, Floats]:
        """The evidence for days and anomalies, the columns' normal equations, and the anomalies
        that each column, and then the gradient, would call for."""
        if (key := (prior.anomaly, prior.day)) not in self._chains:
            gradient, information = self._bins.gradient, self._bins.information
            spread = 1 + prior.day**2 * information
            columns = self._calendar.columns
            right = np.column_stack([columns * information[:, None], gradient]) / spread[:, None]
            diagonal, beside, log_determinant = self._calendar.anomaly_precision
            scale = prior.anomaly**2
            pivots, solved = diagonal + scale * information / spread, scale * right
            _solve_tridiagonal(pivots, beside, solved)
            log_evidence = (
                prior.day**2 * gradient @ (gradient / spread) + right[:, -1] @ solved[:, -1]
            )
            log_evidence += log_determinant - np.log(pivots * spread).sum()
            equations = (columns - solved[:, :-1]).T @ right
            self._chains[key] = log_evidence / 2, equations, solved
        return self._chains[key]

    def solve(self, prior: DatePrior) -> tuple[float, Floats]:
        """The log Bayes factor against a constant, and the columns' coefficients."""
        if prior not in self._found:
            log_evidence, equations, _ = self._chain(prior)
            root = np.sqrt(self._calendar.variances(prior))
            precision = equations[:, :-1] * root * root[:, None] + np.eye(len(root))
            factor, scaled, _ = lapack.dposv(precision, root * equations[:, -1])
            log_evidence += scaled @ (root * equations[:, -1]) / 2 - np.log(factor.diagonal()).sum()
            log_evidence += math.log1p(_LEVEL_VARIANCE * self._bins.information.sum()) / 2
            log_evidence -= SETTINGS_PENALTY + TREND_PENALTY * (prior.trend > _OFF)
            self._found[prior] = log_evidence, root * scaled
        return self._found[prior]

    def best_prior(self, prior: DatePrior) -> DatePrior:
        """Climb the grid of settings, one setting at a time."""
        while True:
            before = prior
            for name in self._calendar.tuned:
                at = _CHOICES[name].index(getattr(prior, name))
                near = _CHOICES[name][max(at - 1, 0) : at + 2 + (at == 0)]
                rivals = [prior, *(prior._replace(**{name: value}) for value in near)]
                prior = max(rivals, key=lambda rival: self.solve(rival)[0])
            if prior == before:
                return prior

    def values(self, prior: DatePrior) -> Floats:
        coefficients, solved = self.solve(prior)[1], self._chain(prior)[2]
        anomalies = solved[:, -1] - solved[:, :-1] @ coefficients
        smooth = self._calendar.columns @ coefficients + anomalies
        left = self._bins.gradient - self._bins.information * smooth
        days = prior.day**2 * left / (1 + prior.day**2 * self._bins.information)
        return np.concatenate([anomalies, days, coefficients])


@kernel
def _solve_tridiagonal(diagonal: Floats, beside: Floats, right: Floats) -> None:
    """In place, leaving the pivots on the diagonal. LAPACK would take one column at a time."""
    n_rows, n_columns = right.shape
    for row in range(1, n_rows):
        factor = beside[row - 1] / diagonal[row - 1]
        diagonal[row] -= factor * beside[row - 1]
        for column in range(n_columns):
            right[row, column] -= factor * right[row - 1, column]
    for row in range(n_rows - 1, -1, -1):
        inverse = 1 / diagonal[row]
        for column in range(n_columns):
            below = beside[row] * right[row + 1, column] if row + 1 < n_rows else 0.0
            right[row, column] = (right[row, column] - below) * inverse


@dataclass(frozen=True, eq=False)
class DateEffect(EffectCandidate):
    """Its values are each bin's anomaly, each bin's own effect, and the columns' coefficients."""

    calendar: Calendar
    codes: BinCodes
    prior: DatePrior = DatePrior()  # noqa: RUF009
    n_proposals: int = 0

    log_prior_odds = 0.0

    @property
    def size(self) -> int:
        return 2 * len(self.calendar.axis) + int(self.calendar.columns.shape[1])

    @property
    def design_effects(self) -> tuple[float, float]:
        """Whatever clusters share with the date, the effects of days and anomalies absorb."""
        return super().design_effects[0], 1.0

    def propose(self, quadratic: LocalQuadratic, current: Floats) -> Proposal:
        shape = (len(self.calendar.axis),)
        bins = quadratic.histogram(self.codes, shape, self.design_effects)
        bins = bins.without(self._by_bin(current))
        posterior, count = DatePosterior(self.calendar, bins), self.n_proposals + 1
        # The settings soon settle, so they are revisited ever less often.
        prior = posterior.best_prior(self.prior) if count in _RETUNED_AT else self.prior
        values = posterior.values(prior)
        return Proposal(
            replace(self, prior=prior, n_proposals=count),
            posterior.solve(prior)[0],
            values,
            *bins.slope_and_curvature(self._by_bin(values)),
        )

    def _parts(self, values: Floats) -> list[Floats]:
        return np.split(values, [len(self.calendar.axis), 2 * len(self.calendar.axis)])

    def _by_bin(self, values: Floats) -> Floats:
        anomalies, days, coefficients = self._parts(values)
        return anomalies + days + self.calendar.columns @ coefficients

    def scores(self, values: Floats) -> Floats:
        return self._by_bin(values).take(self.codes)

    def terms(self, values: Floats) -> list[EnsembleTerm]:
        anomalies, own, coefficients = self._parts(values)
        level, of_waves, lasting = np.split(coefficients, [2, 2 + 2 * len(HARMONICS)])
        days, by_bin = self.calendar.days, self._by_bin(values)
        blank = (
            by_bin[-1] if self.calendar.axis.has_blanks else self.calendar.axis.filled @ by_bin[:-1]
        )

        # Out of season nothing holds the waves, so the season's two ends are joined by a line.
        seen = np.unique(np.round(time_of_year(days) * 122))
        times = round_the_year(np.unique(seen[:, None] + np.arange(-4, 5)) / 122)[0]
        season = CurveTerm(self.features[1], times, waves(times) @ of_waves, blank=0.0)

        knots = _with_fading_knots(days)
        course = level[0] + self.calendar.lasting(knots) @ lasting
        course += _anomalies_on(knots, days, anomalies[:-1])
        course[np.searchsorted(knots, days)] += own[:-1]
        return [season, CurveTerm(self.features[0], knots, course, float(blank))]


def _with_fading_knots(days: Floats) -> Floats:
    """These days, and others at growing distances from them, as far as there is room."""
    steps = np.array([1, 7, 14, 28, 42, 56, 84, 112, 150, 200, 280, 400, 600])
    room = np.diff(days, prepend=-np.inf, append=np.inf)[:, None] / 2
    before, after = (
        (days[:, None] - steps)[steps <= room[:-1]],
        (days[:, None] + steps)[steps <= room[1:]],
    )
    return np.unique(np.concatenate([days, before, after]))


def _anomalies_on(wanted: Floats, days: Floats, anomalies: Floats) -> Floats:
    """The mean of the process on any days, given the two nearest on which it is known."""
    days, anomalies = np.r_[-np.inf, days, np.inf], np.r_[0, anomalies, 0]
    after = np.searchsorted(days, wanted)
    a, b = (np.exp(-np.abs(wanted - days[side]) / ANOMALY_DAYS) for side in (after - 1, after))
    weighted = a * (1 - b**2) * anomalies[after - 1] + b * (1 - a**2) * anomalies[after]
    return np.asarray(weighted / (1 - (a * b) ** 2))
