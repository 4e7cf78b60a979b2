"""What a fit leaves behind: estimates and their uncertainty, and nothing about any one row."""

from dataclasses import dataclass

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.feedback import progress
from poolboost.inference.accuracy import AccuracyEstimate, accuracy_notes
from poolboost.inference.clusters import critical_value
from poolboost.inference.profile import Profiler
from poolboost.inference.scaling import Scaling
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.sites.result import SiteResult
from poolboost.inference.solution import Solution
from poolboost.models.regression.notes import (
    cluster_notes,
    convergence_notes,
    rival_gaps,
    rival_notes,
    site_notes,
)
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.training import TrainingRows


@dataclass(frozen=True)
class Totals:
    """How much data was fitted. ``clusters`` is 0 where there are none."""

    specimens: int
    tests: int
    positive_tests: int
    subgroups: int
    clusters: int

    @classmethod
    def of(cls, tests: PooledTests) -> "Totals":
        return cls(
            specimens=int(tests.sizes @ tests.repeats),
            tests=int(tests.test_repeats.sum()),
            positive_tests=int(tests.test_repeats @ tests.results),
            subgroups=tests.n_subgroups + int((tests.repeats - 1).sum()),
            clusters=0 if tests.clusters is None else tests.n_groups,
        )


@dataclass(frozen=True)
class Result:
    """``parameters``, ``covariance`` and ``flat`` are in the coordinates of ``scaling``.

    Raw years or latitudes would cost the variance of a prediction all its digits. Under separation
    ``parameters`` is a finite point at which the likelihood has reached its limit, while
    ``coefficients`` holds infinities, or NaN. ``profile_limits`` is (coefficients, 2), NaN where
    none were computed. ``degrees_of_freedom`` are infinite without clusters or sites.
    """

    scaling: Scaling
    parameters: Floats
    covariance: Floats
    flat: Floats
    coefficients: Floats
    degrees_of_freedom: Floats
    profile_limits: Floats
    level: float
    accuracy: tuple[AccuracyEstimate, ...]
    log_likelihood: float
    effective_parameters: float
    converged: bool
    exact: bool
    counts: Totals
    notes: tuple[str, ...]
    clusters_found: tuple[str, ...] = ()
    sites: SiteResult | None = None

    @property
    def coefficient_covariance(self) -> Floats:
        transform, finite = self.scaling.to_coefficients, np.isfinite(self.coefficients)
        return np.where(np.outer(finite, finite), transform @ self.covariance @ transform.T, np.nan)

    @property
    def std_errors(self) -> Floats:
        return np.asarray(np.sqrt(np.maximum(np.diag(self.coefficient_covariance), 0)))

    @property
    def aic(self) -> float:
        return 2 * self.effective_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        penalty = float(np.log(self.counts.specimens)) * self.effective_parameters
        return penalty - 2 * self.log_likelihood

    def wald_limits(self, level: float) -> Floats:
        quantiles = [critical_value(level, count) for count in self.degrees_of_freedom]
        return np.asarray(
            self.coefficients[:, None] + np.outer(self.std_errors * quantiles, [-1, 1])
        )

    def scores(self, matrix: Floats) -> Floats:
        scaling = self.scaling
        return np.asarray((matrix - scaling.centre) @ (scaling.rotation @ self.parameters))


def result_of(solution: Solution, rows: TrainingRows, settings: RegressionSettings) -> Result:
    objective, sandwich = solution.objective, solution.sandwich
    interval, level, names = settings.interval, settings.level, rows.design.names
    site_fit = solution if isinstance(solution, SiteFit) else None
    tests, width = objective.tests, objective.width
    coefficients = solution.estimates[:width]
    limits = np.full((width, 2), np.nan)
    accuracy = objective.assay.estimates(objective.angles(solution.peak.parameters))
    profiled = np.flatnonzero(~np.isfinite(coefficients) | (interval == "profile"))
    if interval == "wald" and rival_gaps(solution, level):
        profiled = np.arange(width)
    if interval is not None and len(profiled) + len(accuracy):
        profiler = site_fit.profiler if site_fit else Profiler(solution)
        with progress("Profiling the likelihood", len(profiled) + len(accuracy)) as advance:
            for which in map(int, profiled):
                limits[which] = profiler.coefficient(which, solution.critical_value(which, level))
                advance()
            for which in range(len(accuracy)):
                accuracy[which] = profiler.assay_estimate(which, level)
                advance()
    degrees = np.full(width, np.inf)
    if (limited := site_fit or sandwich) is not None:
        degrees[:] = [limited.degrees_of_freedom(each) for each in solution.contrasts[:width]]
    return Result(
        scaling=solution.scaling,
        parameters=solution.peak.parameters[:width],
        covariance=solution.covariance[:width, :width],
        flat=solution.flat.directions[:width],
        coefficients=coefficients,
        degrees_of_freedom=degrees,
        profile_limits=limits,
        level=level,
        accuracy=tuple(accuracy),
        log_likelihood=solution.log_likelihood,
        effective_parameters=solution.effective_parameters,
        converged=solution.peak.converged and not solution.flat.directions.size,
        exact=tests.exact,
        counts=Totals.of(tests),
        notes=(
            *rows.notes,
            *convergence_notes(solution, names),
            *rival_notes(solution, level),
            *accuracy_notes(tests, accuracy),
            *cluster_notes(solution, names, degrees),
            *(site_notes(site_fit, settings) if site_fit else ()),
        ),
        clusters_found=rows.clusters_found,
        sites=SiteResult.of(site_fit, level, profile=interval is not None) if site_fit else None,
    )
