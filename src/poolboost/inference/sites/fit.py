"""Fit a model matrix with site effects, and say what the fit shows of the sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import first_rows
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ApproximationWarning, ConvergenceError, InputError
from poolboost.feedback import progress, warn
from poolboost.inference.clusters import critical_value
from poolboost.inference.flatness import has_part
from poolboost.inference.newton import climb
from poolboost.inference.objective import Fit
from poolboost.inference.profile_limits import Profiler
from poolboost.inference.quick_limits import Target
from poolboost.inference.sites import averaging
from poolboost.inference.sites.groupings import Grouping, require_estimable
from poolboost.inference.sites.objective import (
    AT_A_LIMIT,
    LARGEST_SD,
    MAX_ROUNDS,
    SiteObjective,
    SitePoint,
)
from poolboost.inference.sites.posterior import SitePosterior
from poolboost.inference.solution import Solution
from poolboost.inference.solving import solve
from poolboost.likelihood.links import Link
from poolboost.text import quoted

_NO_SD = 1e-4
_FEW_SITES = 5
_FAR = 0.3


@dataclass(frozen=True)
class VarianceComponent:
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
    _components: dict[float | None, list[VarianceComponent]] = field(default_factory=dict)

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
        return "laplace" if self.objective.nesting is None else "quadrature"

    @property
    def exact(self) -> bool:
        return self.tests.exact and self.method != "laplace"

    @cached_property
    def sandwich(self) -> None:
        """The effects take the place of clusters."""

    @cached_property
    def profiler(self) -> Profiler:
        return _SiteProfiler(self)

    @cached_property
    def _mean_profiler(self) -> Profiler:
        return self.profiler

    @cached_property
    def posterior(self) -> SitePosterior:
        objective, point = self.objective, self.peak.point
        assert isinstance(point, SitePoint)
        covariance = self.covariance[: objective.width, : objective.width]
        mode = objective.mode_at(point.parameters)
        return SitePosterior(mode, objective.columns, covariance, point.moments)

    def degrees_of_freedom(self, contrast: Floats) -> float:
        """For a function of the parameters with this gradient."""
        part = contrast[: self.objective.width]
        return self.posterior.degrees_of_freedom(part) if part.any() else np.inf

    def critical_value(self, contrast: Floats, level: float) -> float:
        """The root of the deviance that, in a linear model, gives Student's interval."""
        if has_part(contrast[None], self.flat.directions)[0]:
            # Without a variance of its own, it is judged as strictly as the overall level.
            contrast = self.objective.level
        degrees = self.degrees_of_freedom(contrast)
        quantile = critical_value(level, degrees)
        if degrees == np.inf:
            return quantile
        return float(np.sqrt((degrees + 1) * np.log1p(quantile**2 / degrees)))

    def ratio_test(self, smaller: Solution, tested: Floats) -> tuple[float, float]:
        """Referred to F, of which in a linear model the deviance is a function."""
        statistic, count = super().ratio_test(smaller, tested)[0], len(tested)
        finite = self._finite_axes(tested)
        finite = finite if len(finite) else self._finite_axes(self.root.T)
        sites = 1 / np.mean([1 / self.degrees_of_freedom(each) for each in finite])
        ratio = np.expm1(min(statistic / (sites + count), 700)) * sites / count
        return statistic, float(special.fdtrc(count, sites, ratio))

    def upper_critical(self, which: int, level: float) -> float:
        """The root of the deviance at an SD's upper limit, where the estimate's bias matters."""
        return critical_value(level) + self.posterior.sd_bias(which)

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

    def warn_if_approximate(self) -> None:
        if self.method == "laplace":
            warn(self.notes[-1], ApproximationWarning)

    def _variances(self, which: int) -> tuple[float, float]:
        """Of the effects that a site of this grouping fixes, and of the others."""
        shared = float(np.sum(self.sds[list(self.posterior.holders[which])] ** 2))
        return shared, max(float(self.sds @ self.sds) - shared, 0.0)

    def components(self, level: float | None) -> list[VarianceComponent]:
        """One for each grouping. Without a ``level``, nothing is profiled or tested."""
        if level not in self._components:
            found = []
            with progress("Profiling the site effects", len(self.groupings)) as advance:
                for which in range(len(self.groupings)):
                    found.append(self._component(which, level))
                    advance()
            self._components[level] = found
        return self._components[level]

    def _component(self, which: int, level: float | None) -> VarianceComponent:
        grouping, objective, sd = self.groupings[which], self.objective, float(self.sds[which])
        variances = self._variances(which)
        icc = averaging.intraclass_correlation(
            self.link, self.score, self.tests.specimens, *variances
        )
        if level is None:
            return VarianceComponent(
                grouping.name, grouping.count, sd, np.nan, np.nan, np.nan, np.nan, icc
            )
        statistic = max(2 * (self.peak.value - self._height_without(which)), 0.0) if sd else 0.0
        axis, critical, lower = objective.axis("sd", which), critical_value(level), 0.0
        if statistic > critical**2:
            lower = -self.profiler.upper(Target(axis, -1), critical, 0.0)
        upper = self.profiler.upper(Target(axis, 1), self.upper_critical(which, level), LARGEST_SD)
        upper = upper if upper < LARGEST_SD else np.inf
        p_value = sd_p_value(statistic) if statistic else 1.0
        return VarianceComponent(
            grouping.name, grouping.count, sd, lower, upper, statistic, p_value, icc
        )

    def _height_without(self, which: int) -> float:
        if len(self.groupings) == 1:
            return self.plain.peak.value
        objective, axis = self.objective, self.objective.axis("sd", which)
        if objective.nesting is not None:
            others = [each for each in self.groupings if each is not self.groupings[which]]
            return _best_peak(self.plain, others, only_height=True)[1].value
        # The test compares like with like, so the smaller model is approximated too.
        start, held = self.peak.parameters * (1 - axis), np.column_stack([axis, self.flat.tails])
        return objective.highest(start, held, self.peak.information, only_height=True)[1].value

    def added_variances(self, level: float | None) -> Floats:
        """What the uncertainty of the SDs adds to the variance of each site's effect."""
        if level is None:
            return np.zeros(self.objective.design.size)
        limits = [(each.lower, min(each.upper, LARGEST_SD)) for each in self.components(level)]
        return self.posterior.variance_from_sds(limits, critical_value(level))

    def site_tables(self, level: float, *, profile: bool = True) -> dict[str, pd.DataFrame]:
        """A `site_table` for each grouping whose sites have names."""
        return {
            grouping.name: self.site_table(which, level, profile=profile)
            for which, grouping in enumerate(self.groupings)
            if grouping.labels.size
        }

    def site_table(
        self, which: int, level: float, cells: Ints | None = None, *, profile: bool = True
    ) -> pd.DataFrame:
        """Each site's effect, and the mean risk of its own specimens, shrunk toward the others'.

        A nested site's effect includes its village's. The intervals allow for the uncertainty of
        the coefficients and, if the SDs are to be ``profile``d, for theirs. ``cells`` gives each
        row a part of its site, such as its year there; the table then has a row for each part.
        """
        posterior, objective, grouping = self.posterior, self.objective, self.groupings[which]
        codes = grouping.codes if cells is None else cells
        sites = grouping.codes[first_rows(codes)]
        own = objective.design.starts[which] + sites
        means, variances = posterior.totals[:, own]
        in_all = variances + self.added_variances(level if profile else None)[own]
        specimens = np.bincount(codes, self.tests.specimens)

        def site_means(by_row: Floats) -> Floats:
            return np.asarray(np.bincount(codes, self.tests.specimens * by_row) / specimens)

        def margin(derivatives: Floats) -> Floats:
            through = np.einsum("ij,ij->i", derivatives @ posterior.covariance, derivatives)
            return np.asarray(critical_value(level) * np.sqrt(in_all + through))

        def risks(shifts: Floats, variance: Floats | float) -> Floats:
            variance = variance + self._variances(which)[1]
            score = self.score + shifts[codes]
            return site_means(averaging.mean_risk(objective.link, score, variance))

        typical = np.column_stack([site_means(column) for column in objective.columns.T])
        of_effect, of_risk = (margin(posterior.derivatives[own] + each) for each in (0, typical))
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
        keys = grouping.labels.rename(columns=lambda name: f"{name}_" if name in figures else name)
        return keys.iloc[sites].reset_index(drop=True).assign(**figures)


class _SiteProfiler(Profiler):
    """Checks the nodes at each limit, where the SD may be far above its estimate."""

    objective: SiteObjective

    def __init__(self, fit: SiteFit) -> None:
        super().__init__(fit.objective, fit.peaks, fit.flat, one_peak=True)
        self._at_peak, top = fit.objective, fit.peak
        if fit.objective.fineness > 1:
            # A limit needs fewer digits than an estimate.
            cheaper = fit.objective.placed(top.parameters, fit.objective.fineness - 1)
            if abs(cheaper.at(top.parameters).value - top.value) < AT_A_LIMIT / 2:
                self._at_peak = cheaper

    def upper(self, target: Target, critical: float, edge: float = np.inf) -> float:
        self.objective = self._at_peak
        for _ in range(MAX_ROUNDS):
            self.objective.failures = 0
            try:
                limit = super().upper(target, critical, edge)
            except ConvergenceError:
                if not self.objective.failures:
                    raise
                # Laplace's approximation failed on the way. That leaves a bound, or Wald's limit.
                estimate, slope = target.at(self._top.parameters)
                wald = estimate + critical * float(np.sqrt(slope @ self.covariance @ slope))
                return edge if np.isfinite(edge) else wald
            # Where nothing is rejected however far out, more nodes would only cost minutes.
            last = self.objective.latest if limit < np.inf else None
            if not (finer := last and self.objective.refined(last, AT_A_LIMIT)):
                break
            self.objective = finer
        return limit

    def _runs_away(self, parameters: Floats) -> bool:
        return bool(self.objective.unbounded(parameters).any())


def sd_p_value(deviance: float) -> float:
    """An SD of zero is on the boundary, where the deviance is zero half the time."""
    return float(special.chdtrc(1, deviance)) / 2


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
    require_estimable(groupings, plain.tests)
    with progress("Fitting the site effects", 1) as advance:
        try:
            objective, peak = _best_peak(plain, groupings)
        except ConvergenceError:
            raise InputError(
                f"These pools say too little of each {quoted(groupings[0].name)} to fit an effect "
                "for it, as when small sites share pools and nobody is retested. Give `random=` a "
                "coarser grouping, or leave it out."
            ) from None
        advance()
    for grouping, unbounded in zip(groupings, objective.unbounded(peak.parameters), strict=True):
        if unbounded:
            raise InputError(
                f"The results within each {quoted(grouping.name)} agree so fully that the spread "
                "between them has no finite estimate. Give it as `cluster=`, not as `random=`.",
                columns=grouping.labels.columns,
            )
    fit = SiteFit(
        objective=objective, scaling=plain.scaling, peaks=[peak], dropped=plain.dropped, plain=plain
    )
    fit.require_identified_accuracy()
    return fit


def _best_peak(
    plain: Solution, groupings: Sequence[Grouping], *, only_height: bool = False
) -> tuple[SiteObjective, Fit]:
    """The highest maximum found, with its SDs and angles on their usual sides."""
    blank = SiteObjective(plain.objective, groupings)
    # Risks that separation has taken to 0 or 1 stay there, whatever the sites' effects.
    tails = np.pad(plain.flat.tails, ((0, len(groupings)), (0, 0)))
    climbed = partial(SiteObjective.highest, held=tails, only_height=only_height)
    starts = [plain.peak.parameters]
    if not plain.objective.assay.validated.all():
        # Without the effects, a far poorer assay can explain why positives share pools.
        other = at_usual_accuracy(plain).parameters
        starts += [other] if np.abs(other - starts[0]).max() > _FAR else []
    found = [climbed(blank, np.append(start, blank.sds(blank.start))) for start in starts]
    objective, peak = max(found, key=lambda each: each[1].value)
    if peak.value < plain.peak.value - 1e-4:
        objective, peak = climbed(blank, np.pad(starts[0], (0, len(groupings))))
    folded = objective.folded(peak.parameters)
    if (signs := np.where(np.isclose(folded, peak.parameters), 1, -1)).min() < 0:
        information = peak.information * np.outer(signs, signs)
        objective, peak = climbed(objective, folded, guess=information)
    return objective, peak


def at_usual_accuracy(plain: Solution) -> Fit:
    """The fit without effects, with a fairly good assay in place of the estimated one."""
    objective = plain.objective
    return climb(objective, objective.start, free=np.eye(objective.size, objective.width))
