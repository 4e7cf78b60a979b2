"""What a fit leaves behind: estimates and their uncertainty, and nothing about any one row."""

from dataclasses import dataclass

import numpy as np

from poolboost.arrays import Floats
from poolboost.feedback import progress
from poolboost.inference.accuracy import Unknown, cross_checked
from poolboost.inference.clusters import critical_value
from poolboost.inference.flatness import has_part
from poolboost.inference.profile import Profiler
from poolboost.inference.scaling import Scaling
from poolboost.inference.search import TIE
from poolboost.inference.solution import Solution
from poolboost.text import counted, listed, quoted

_FEW_RETESTS = 30
_FEW_DEGREES_OF_FREEDOM = 4
_FEW_CLUSTERS = 20


@dataclass(frozen=True)
class AccuracyEstimate:
    """One estimated sensitivity or specificity. The limits are NaN if none were asked for."""

    unknown: Unknown
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Result:
    """``parameters``, ``covariance`` and ``flat`` are in the coordinates of ``scaling``.

    Raw years or latitudes would cost the variance of a prediction all its digits. Under separation
    ``parameters`` is a finite point at which the likelihood has reached its limit, while
    ``coefficients`` holds infinities, or NaN. ``profile_limits`` is (coefficients, 2), NaN where
    none were computed. ``degrees_of_freedom`` are infinite without clusters.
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
    counts: dict[str, int]
    notes: tuple[str, ...]

    @property
    def coefficient_covariance(self) -> Floats:
        transform, finite = self.scaling.to_coefficients, np.isfinite(self.coefficients)
        return np.where(np.outer(finite, finite), transform @ self.covariance @ transform.T, np.nan)

    @property
    def std_errors(self) -> Floats:
        return np.asarray(np.sqrt(np.maximum(np.diag(self.coefficient_covariance), 0)))

    def wald_limits(self, level: float) -> Floats:
        quantiles = [critical_value(level, count) for count in self.degrees_of_freedom]
        return np.asarray(
            self.coefficients[:, None] + np.outer(self.std_errors * quantiles, [-1, 1])
        )

    def scores(self, matrix: Floats) -> Floats:
        scaling = self.scaling
        return np.asarray((matrix - scaling.centre) @ (scaling.rotation @ self.parameters))

    def score_margins(self, matrix: Floats, level: float) -> Floats:
        """Half the width of each score's Wald interval; NaN where the score has no estimate."""
        columns = self.scaling.apply(matrix)
        variances = np.maximum(np.einsum("ij,ij->i", columns @ self.covariance, columns), 0)
        quantile = critical_value(level, float(np.median(self.degrees_of_freedom)))
        return np.where(has_part(columns, self.flat), np.nan, quantile * np.sqrt(variances))


def result_of(
    solution: Solution, names: list[str], interval: str | None, level: float, notes: list[str]
) -> Result:
    objective, sandwich = solution.objective, solution.sandwich
    tests, width = objective.tests, objective.width
    coefficients = solution.estimates[:width]
    limits = np.full((width, 2), np.nan)
    unknowns = objective.evidence.unknowns
    angles = zip(unknowns, solution.peak.parameters[width:], strict=True)
    accuracy = [AccuracyEstimate(one, one.value(angle), np.nan, np.nan) for one, angle in angles]
    profiled = np.flatnonzero(~np.isfinite(coefficients) | (interval == "profile"))
    if interval == "wald" and _rivals(solution, level):
        profiled = np.arange(width)
    if interval is not None and len(profiled) + len(unknowns):
        profiler = Profiler(solution)
        with progress("Profiling the likelihood", len(profiled) + len(unknowns)) as advance:
            for which in map(int, profiled):
                limits[which] = profiler.coefficient(which, solution.critical_value(which, level))
                advance()
            for which, unknown in enumerate(unknowns):
                accuracy[which] = AccuracyEstimate(unknown, *profiler.accuracy(which, level))
                advance()
    degrees = np.full(width, np.inf)
    if sandwich is not None:
        degrees[:] = [sandwich.degrees_of_freedom(each) for each in solution.contrasts[:width]]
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
        counts={
            "specimens": int(tests.sizes.sum()),
            "tests": tests.n_tests,
            "positive_tests": int(tests.results.sum()),
            "subgroups": tests.n_subgroups,
            "clusters": 0 if tests.clusters is None else tests.n_groups,
        },
        notes=(
            *notes,
            *convergence_notes(solution, names),
            *_rival_notes(solution, level),
            *accuracy_notes(solution),
            *_cluster_notes(solution, names, degrees),
        ),
    )


def _named(names: list[str], chosen: object) -> str:
    return listed([quoted(names[which]) for which in np.flatnonzero(np.asarray(chosen))], 12)


def convergence_notes(solution: Solution, names: list[str]) -> list[str]:
    """Why the fit is not a single finite maximum, if it is not."""
    contrasts, notes = solution.contrasts[: len(names)], []
    if (unbounded := has_part(contrasts, solution.flat.tails)).any():
        notes.append(
            f"Separation: no finite estimate exists for {_named(names, unbounded)}, because the "
            "likelihood is highest where some risks are exactly 0 or 1. Only profile-likelihood "
            "bounds apply. For finite estimates, combine sparse levels or use a ridge penalty."
        )
    if (traded := has_part(contrasts, solution.flat.ridges) & ~unbounded).any():
        notes.append(
            f"These pools do not identify {_named(names, traded)}: many values fit equally well, "
            "as when every pool holds the same mix of a covariate and nobody is retested. Only "
            "profile-likelihood bounds apply."
        )
    if not solution.peak.converged:
        notes.append(
            "The fit did not converge, so its numbers are not estimates. Simplify the model or "
            "use a ridge penalty."
        )
    return notes


def _rivals(solution: Solution, level: float) -> list[float]:
    """How far below the highest maximum lie the others that the data do not reject."""
    gaps = [solution.peak.value - peak.value for peak in solution.peaks[1:]]
    tied_on_a_flat = TIE * 10 if solution.flat.directions.size else -np.inf
    return [gap for gap in gaps if tied_on_a_flat < gap < critical_value(level) ** 2 / 2]


def _rival_notes(solution: Solution, level: float) -> list[str]:
    return [
        f"The likelihood has another maximum or limit only {max(gap, 0):.2f} below this one, so "
        "standard errors understate the doubt. The intervals are profile ones that cover both."
        for gap in _rivals(solution, level)[:1]
    ]


def accuracy_notes(solution: Solution) -> list[str]:
    objective, notes = solution.objective, []
    angles = solution.peak.parameters[objective.width :]
    for unknown, angle in zip(objective.evidence.unknowns, angles, strict=True):
        if unknown.value(angle) == 1:
            notes.append(
                f"The estimate of {unknown} is 1, on the boundary. Standard errors take it as "
                "known, and profile intervals allow for its uncertainty."
            )
        if (count := cross_checked(unknown, objective.tests)) < _FEW_RETESTS:
            notes.append(
                f"The estimate of {unknown} rests on only {counted(count, 'test')} of specimens "
                "that were tested more than once."
            )
    return notes


def _cluster_notes(solution: Solution, names: list[str], degrees: Floats) -> list[str]:
    sandwich, notes = solution.sandwich, []
    if sandwich is None:
        return []
    finite = np.isfinite(solution.estimates[: len(names)])
    alone = finite & [sandwich.rests_on_one_cluster(c) for c in solution.contrasts[: len(names)]]
    if alone.any():
        notes.append(
            f"A single cluster decides {_named(names, alone)}, so variation between clusters "
            "cannot be measured for them, and their errors are too small if there is any."
        )
    if (few := finite & ~alone & (degrees < _FEW_DEGREES_OF_FREEDOM)).any():
        notes.append(
            f"Few clusters inform {_named(names, few)} (under {_FEW_DEGREES_OF_FREEDOM} degrees of "
            "freedom), so their robust intervals are wide and rough."
        )
    if sandwich.shares is None and sandwich.n_clusters < _FEW_CLUSTERS:
        notes.append(f"With {sandwich.n_clusters} clusters, the plain sandwich is too small.")
    return notes
