"""What a fit leaves behind: estimates and their uncertainty, and nothing about any one row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.frames import as_frame
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceWarning
from poolboost.feedback import progress, warn
from poolboost.inference.accuracy import AccuracyEstimate, accuracy_notes
from poolboost.inference.clusters import critical_value
from poolboost.inference.flatness import has_part
from poolboost.inference.scaling import Scaling
from poolboost.inference.sites.averaging import mean_risk
from poolboost.inference.sites.fit import SiteFit
from poolboost.inference.sites.result import SiteResult
from poolboost.likelihood.links import LINKS, Link
from poolboost.models.regression import notes
from poolboost.models.regression.fitting import RegressionFit
from poolboost.models.regression.formula.design import Inputs
from poolboost.models.regression.settings import RegressionSettings
from poolboost.models.regression.small_cells import disclosure_in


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
            specimens=int(tests.specimens.sum()),
            tests=int(tests.test_repeats.sum()),
            positive_tests=int(tests.test_repeats @ tests.results),
            subgroups=tests.n_subgroups + int((tests.repeats - 1).sum()),
            clusters=0 if tests.clusters is None else tests.n_groups,
        )


@dataclass(frozen=True)
class Regression:
    """``parameters``, ``covariance`` and ``flat`` are in the coordinates of ``scaling``.

    Raw years or latitudes would cost the variance of a prediction all its digits. Under separation
    ``parameters`` is a finite point at which the likelihood has reached its limit, while
    ``coefficients`` holds infinities, or NaN. ``profile_limits`` is (coefficients, 2), NaN where
    none were computed. ``degrees_of_freedom`` are infinite without clusters or sites.
    ``disclosure`` says why the model may not be saved, if it may not.
    """

    settings: RegressionSettings
    inputs: Inputs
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
    clusters_found: tuple[str, ...]
    sites: SiteResult | None
    disclosure: str | None = None

    @property
    def link(self) -> Link:
        return LINKS[self.settings.link]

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

    def _typical_scores(self, matrix: Floats) -> Floats:
        scaling = self.scaling
        return np.asarray((matrix - scaling.centre) @ (scaling.rotation @ self.parameters))

    def scores(self, X: Any) -> Floats:
        """With site effects, the scores of the risks averaged over them."""
        score = self._typical_scores(self.inputs.matrix(X))
        return self.sites.scores(self.link, score, as_frame(X)) if self.sites else score

    def risks(self, X: Any, level: float) -> dict[str, Floats]:
        matrix, link, degrees = self.inputs.matrix(X), self.link, self.degrees_of_freedom
        score, columns = self._typical_scores(matrix), self.scaling.apply(matrix)
        if self.sites is None:
            variances = np.einsum("ij,ij->i", columns @ self.covariance, columns)
            margin = critical_value(level, np.median(degrees)) * np.sqrt(np.maximum(variances, 0))
            risk, lower, upper = (link.risk(score + way * margin) for way in (0, -1, 1))
        else:
            effects, between = self.sites.effects(as_frame(X)), critical_value(level, degrees.min())
            criticals = np.where(effects.new.any(axis=1), between, critical_value(level))
            risk = mean_risk(link, score + effects.mean, effects.variance)
            lower, upper = self.sites.risk_limits(link, columns, score, effects, criticals)
        lower, upper = np.where(has_part(columns, self.flat), np.nan, [lower, upper])
        return {"risk": risk, "lower": lower, "upper": upper}


def regression_of(fit: RegressionFit) -> Regression:
    """Find the intervals, tell the user what is amiss, and let go of the rows."""
    rows, settings, solution = fit.rows, fit.settings, fit.solution
    tests, level, names, width = rows.tests, settings.level, rows.design.names, rows.matrix.shape[1]
    profile, limits = settings.interval is not None, np.full((width, 2), np.nan)
    accuracy = tuple(solution.accuracy(level if profile else None))
    coefficients, cautions = (
        solution.estimates[:width],
        notes.wald_cautions(solution, accuracy, level),
    )
    wanted = ~np.isfinite(coefficients) | (settings.interval == "profile") | bool(cautions)
    profiled = np.flatnonzero(wanted & profile).tolist()
    with progress("Profiling the likelihood" if profiled else None, len(profiled)) as advance:
        for which in profiled:
            critical = solution.critical_value(solution.contrasts[which], level)
            limits[which] = solution.coefficient_limits(which, critical)
            advance()
    degrees = np.array([solution.degrees_of_freedom(each) for each in solution.contrasts[:width]])
    site_fit = solution if isinstance(solution, SiteFit) else None
    sites = SiteResult.of(site_fit, level, profile=profile) if site_fit else None

    tests.warn_if_approximate()
    for note in rows.notes:
        warn(note)
    if site_fit:
        site_fit.warn_if_approximate()
    for note in (troubles := notes.convergence_notes(solution, names)):
        warn(note, ConvergenceWarning)
    columns = solution.objective.columns
    return Regression(
        settings=settings,
        inputs=rows.inputs,
        scaling=solution.scaling,
        parameters=solution.peak.parameters[:width],
        covariance=solution.covariance[:width, :width],
        flat=solution.flat.directions[:width],
        coefficients=coefficients,
        degrees_of_freedom=degrees,
        profile_limits=limits,
        level=level,
        accuracy=accuracy,
        log_likelihood=solution.log_likelihood,
        effective_parameters=solution.effective_parameters,
        converged=solution.peak.converged and not solution.flat.directions.size,
        exact=tests.exact,
        counts=Totals.of(tests),
        notes=(
            *rows.notes,
            *troubles,
            *cautions,
            *accuracy_notes(tests, accuracy),
            *notes.cluster_notes(solution, names, degrees),
            *(site_fit.notes if site_fit else ()),
            *notes.setting_notes(solution, settings),
        ),
        clusters_found=rows.clusters_found,
        sites=sites,
        disclosure=disclosure_in(rows.design, rows.values, tests, columns, solution.scaling),
    )
