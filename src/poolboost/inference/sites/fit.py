"""Fit a model matrix with site effects, and say what the fit shows of the sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Floats, Ints
from poolboost.data.disclosure.counts import enough
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError, InputError
from poolboost.feedback import progress
from poolboost.inference.clusters import critical_value
from poolboost.inference.flatness import flatness_at
from poolboost.inference.sites import averaging
from poolboost.inference.sites.groupings import Grouping, require_estimable
from poolboost.inference.sites.objective import LARGEST_SD, SiteObjective, SitePoint
from poolboost.inference.sites.posterior import SitePosterior
from poolboost.inference.sites.prediction import KnownSites, SitePredictor
from poolboost.inference.sites.search import SiteProfiler, best_peak, highest, is_unbounded
from poolboost.inference.solution import Solution, require_identified_accuracy, solve
from poolboost.inference.targets import Smooth, Target
from poolboost.likelihood.links import Link
from poolboost.text import quoted

_NO_SD = 1e-4
_FEW_SITES = 5


@dataclass(frozen=True)
class Spread:
    """How much one grouping's sites differ, on the scale of the link.

    The limits are from the profile likelihood, the upper moved out by the SD's bias. The test is
    against an SD of zero. All four are NaN if they were not asked for.
    """

    name: str
    sites: int
    sd: float
    lower: float
    upper: float
    statistic: float
    p_value: float
    icc: float


@dataclass(frozen=True, kw_only=True)
class SiteFit(Solution):
    """A `Solution` whose parameters end with an SD for each grouping. ``plain`` has no effects."""

    objective: SiteObjective
    plain: Solution
    _spreads: dict[float | None, list[Spread]] = field(default_factory=dict)

    @property
    def groupings(self) -> Sequence[Grouping]:
        return self.objective.design.groupings

    @property
    def coefficients(self) -> Floats:
        """Those of a typical site, whose effect is zero."""
        return self.estimates[: self.objective.width]

    @property
    def sds(self) -> Floats:
        sds = np.abs(self.objective.sds(self.peak.parameters))
        return np.where(sds < _NO_SD, 0.0, sds)

    @property
    def method(self) -> str:
        return self.objective.integrator.method

    @cached_property
    def sandwich(self) -> None:
        """The effects take the place of clusters."""

    @cached_property
    def profiler(self) -> SiteProfiler:
        return SiteProfiler(self, self.objective)

    @cached_property
    def _posterior(self) -> SitePosterior:
        objective, point = self.objective, self.peak.point
        assert isinstance(point, SitePoint)
        covariance = self.covariance[: objective.width, : objective.width]
        mode = objective.mode_at(point.parameters)
        return SitePosterior(mode, objective.columns, covariance, point.moments)

    @property
    def row_effects(self) -> Floats:
        """What the most probable effects add to each row's score."""
        return self._posterior.mode.shift

    def degrees_of_freedom(self, contrast: Floats) -> float:
        """For a function of the parameters with this gradient."""
        part = contrast[: self.objective.width]
        return self._posterior.degrees_of_freedom(part) if part.any() else np.inf

    def critical_value(self, which: int, level: float) -> float:
        contrast = self.contrasts[which]
        if not np.isfinite(self.estimates[which]):
            # Without a variance of its own, it is judged as strictly as the overall level.
            contrast = np.append(self.objective.level, 0 * contrast[self.objective.width :])
        return self.critical_along(contrast, level)

    def critical_along(self, contrast: Floats, level: float) -> float:
        """The root of the deviance that, in a linear model, gives Student's interval."""
        degrees = self.degrees_of_freedom(contrast)
        quantile = critical_value(level, degrees)
        if degrees == np.inf:
            return quantile
        return float(np.sqrt((degrees + 1) * np.log1p(quantile**2 / degrees)))

    def upper_critical(self, which: int, level: float) -> float:
        """The root of the deviance at an SD's upper limit, where the estimate's bias matters."""
        return critical_value(level) + self._posterior.sd_bias(which)

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{quoted(grouping.name)} has only {grouping.count} sites, so their SD is uncertain, "
            "and intervals for what differs between them are wide."
            for grouping in self.groupings
            if grouping.count < _FEW_SITES
        ]
        if self.method == "laplace":
            cause = "Pools span sites" if self.objective.design.ranks > 1 else "The groupings cross"
            notes.append(
                f"{cause}, so the site effects are integrated by Laplace's approximation. It can "
                "understate an SD where sites have few positives."
            )
        return notes

    def _variances(self, which: int) -> tuple[float, float]:
        """Of the effects that a site of this grouping fixes, and of the others."""
        shared = float(np.sum(self.sds[list(self._posterior.holders[which])] ** 2))
        return shared, max(float(self.sds @ self.sds) - shared, 0.0)

    @cached_property
    def _specimens(self) -> Floats:
        return 1.0 * self.objective.tests.sizes * self.objective.tests.repeats

    def spreads(self, level: float | None) -> list[Spread]:
        """One for each grouping. Without a ``level``, nothing is profiled or tested."""
        if level not in self._spreads:
            found = []
            with progress("Profiling the site effects", len(self.groupings)) as advance:
                for which in range(len(self.groupings)):
                    found.append(self._spread(which, level))
                    advance()
            self._spreads[level] = found
        return self._spreads[level]

    def _spread(self, which: int, level: float | None) -> Spread:
        grouping, objective, sd = self.groupings[which], self.objective, float(self.sds[which])
        icc = averaging.intraclass_correlation(
            objective.link, self.peak.point.score, self._specimens, *self._variances(which)
        )
        if level is None:
            return Spread(grouping.name, grouping.count, sd, np.nan, np.nan, np.nan, np.nan, icc)
        statistic = max(2 * (self.peak.value - self._height_without(which)), 0.0) if sd else 0.0
        target, critical = Target.of(objective.axis("sd", which)), critical_value(level)
        lower = 0.0
        if statistic > critical**2:
            lower = -self.profiler.upper(target.negated(), critical, 0.0)
        upper = self.profiler.upper(target, self.upper_critical(which, level), LARGEST_SD)
        upper = upper if upper < LARGEST_SD else np.inf
        # Zero is on the boundary, where the statistic is zero half the time.
        p_value = float(special.chdtrc(1, statistic)) / 2 if statistic else 1.0
        return Spread(grouping.name, grouping.count, sd, lower, upper, statistic, p_value, icc)

    def _height_without(self, which: int) -> float:
        if len(self.groupings) == 1:
            return self.plain.peak.value
        objective, axis = self.objective, self.objective.axis("sd", which)
        if objective.nesting is not None:
            others = [each for each in self.groupings if each is not self.groupings[which]]
            return best_peak(self.plain, others, only_height=True)[1].value
        # The test compares like with like, so the smaller model is approximated too.
        start, held = self.peak.parameters * (1 - axis), np.column_stack([axis, self.flat.tails])
        return highest(objective, start, held, self.peak.information, only_height=True)[1].value

    def mean_score(
        self, matrix: Floats, weights: Floats | None = None, offset: Floats | None = None
    ) -> Smooth:
        """The link of these rows' mean risk, averaged over sites, as a function of parameters."""
        objective, columns, link = self.objective, self.scaling.apply(matrix), self.objective.link
        shares = (
            np.full(len(matrix), 1 / len(matrix)) if weights is None else weights / weights.sum()
        )

        def at(parameters: Floats) -> tuple[float, Floats]:
            score = columns @ parameters[: objective.width] + (0 if offset is None else offset)
            sds = objective.sds(parameters)
            variance = float(sds @ sds)
            risk = np.clip([shares @ averaging.mean_risk(link, score, variance)], 1e-300, 1 - 1e-15)
            by_score, by_variance = averaging.mean_risk_slopes(link, score, variance)
            gradient = np.zeros(objective.size)
            gradient[: objective.width] = (shares * by_score) @ columns
            gradient[objective.blocks["sd"]] = 2 * sds * (shares @ by_variance)
            mean = link.score(risk)
            return float(mean[0]), gradient / np.exp(link.log_slope(mean))

        return at

    def mean_risk(
        self,
        matrix: Floats,
        weights: Floats | None = None,
        level: float = 0.95,
        offset: Floats | None = None,
    ) -> tuple[float, float, float]:
        """The mean risk of these rows of the model matrix, averaged over sites, and its limits."""
        target = self.mean_score(matrix, weights, offset)
        estimate, gradient = target(self.peak.parameters)
        limits = self.profiler.interval(target, self.critical_along(gradient, level))
        risk, lower, upper = self.objective.link.risk(np.array([estimate, *limits])).tolist()
        return risk, lower, upper

    def _doubts(self, level: float | None) -> Floats:
        if level is None:
            return np.zeros(self.objective.design.size)
        limits = [(each.lower, min(each.upper, LARGEST_SD)) for each in self.spreads(level)]
        return self._posterior.doubt_from_sds(limits, critical_value(level))

    def site_table(
        self, which: int, level: float, cells: Ints | None = None, *, profile: bool = True
    ) -> pd.DataFrame:
        """Each site's effect, and the mean risk of its own specimens, shrunk toward the others'.

        A nested site's effect includes its village's. The intervals allow for the uncertainty of
        the coefficients and, if the SDs are to be ``profile``d, for theirs. ``cells`` gives each
        row a part of its site, such as its year there; the table then has a row for each part.
        """
        posterior, objective, grouping = self._posterior, self.objective, self.groupings[which]
        codes = grouping.codes if cells is None else cells
        sites = grouping.codes[np.unique(codes, return_index=True)[1]]
        own = objective.design.starts[which] + sites
        means, variances = posterior.totals[:, own]
        doubts = variances + self._doubts(level if profile else None)[own]
        specimens = np.bincount(codes, self._specimens)

        def site_means(by_row: Floats) -> Floats:
            return np.asarray(np.bincount(codes, self._specimens * by_row) / specimens)

        def margin(responses: Floats) -> Floats:
            through = np.einsum("ij,ij->i", responses @ posterior.covariance, responses)
            return np.asarray(critical_value(level) * np.sqrt(doubts + through))

        def risks(shifts: Floats, variance: Floats | float) -> Floats:
            variance = variance + self._variances(which)[1]
            score = self.peak.point.score + shifts[codes]
            return site_means(averaging.mean_risk(objective.link, score, variance))

        typical = np.column_stack([site_means(column) for column in objective.columns.T])
        of_effect, of_risk = (margin(posterior.responses[own] + each) for each in (0, typical))
        risk = risks(means, variances[codes])
        figures = {
            "specimens": specimens.astype(np.int64),
            "effect": means,
            "effect_lower": means - of_effect,
            "effect_upper": means + of_effect,
            "risk": risk,
            "lower": risks(means - of_risk, 0.0),
            "upper": np.maximum(risks(means + of_risk, 0.0), risk),
        }
        keys = (
            grouping.labels.iloc[sites]
            .reset_index(drop=True)
            .rename(columns=lambda name: f"{name}_" if name in figures else name)
        )
        return keys.assign(**figures)

    def predictor(self, level: float | None = None) -> SitePredictor:
        """With a ``level``, its intervals allow for the uncertainty of the SDs."""
        posterior, design = self._posterior, self.objective.design
        totals = np.column_stack([*posterior.totals, self._doubts(level), posterior.responses])
        added = totals.copy()
        for which in np.argsort([len(each) for each in posterior.holders]).tolist():
            for other, places in posterior.holders[which].items():
                if other != which:
                    added[design.of_grouping(which)] -= added[places]
        known = []
        for which, grouping in enumerate(self.groupings):
            kept = enough(np.bincount(grouping.codes, self._specimens)) & (grouping.labels.size > 0)
            own, labels = added[design.of_grouping(which)][kept], grouping.labels[kept]
            sd, labels = float(self.sds[which]), labels.reset_index(drop=True)
            means, variances, doubts = own.T[:3]
            known.append(
                KnownSites(grouping.name, sd, labels, means, variances, doubts, own[:, 3:])
            )
        return SitePredictor(tuple(known))


def fit_sites(
    matrix: Floats,
    tests: PooledTests,
    link: Link,
    groupings: Sequence[Grouping],
    offset: Floats | None = None,
) -> SiteFit:
    """Fit a matrix whose first column is the intercept. Every row must be tested."""
    require_estimable(groupings, tests)
    return with_site_effects(solve(matrix, tests, link, intercept=True, offset=offset), groupings)


def with_site_effects(plain: Solution, groupings: Sequence[Grouping]) -> SiteFit:
    """Add site effects to a fit, which is also their starting point."""
    require_estimable(groupings, plain.objective.tests)
    with progress("Fitting the site effects", 1) as advance:
        try:
            objective, peak = best_peak(plain, groupings)
        except ConvergenceError:
            raise InputError(
                f"These pools say too little of each {quoted(groupings[0].name)} to fit an effect "
                "for it, as when small sites share pools and nobody is retested. Give `random=` a "
                "coarser grouping, or leave it out."
            ) from None
        advance()
    for grouping, unbounded in zip(
        groupings, is_unbounded(objective.sds(peak.parameters)), strict=True
    ):
        if unbounded:
            raise InputError(
                f"The results within each {quoted(grouping.name)} agree so fully that the spread "
                "between them has no finite estimate. Give it as `cluster=`, not as `random=`.",
                columns=grouping.labels.columns,
            )
    flat = flatness_at(objective, peak)
    fit = SiteFit(objective=objective, scaling=plain.scaling, peaks=[peak], flat=flat, plain=plain)
    require_identified_accuracy(fit)
    return fit
