"""Groups that share pools, or an accuracy that is estimated, fitted as one regression."""

import numpy as np

from poolboost.arrays import Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError, InputError
from poolboost.feedback import progress, warn
from poolboost.inference.profile import Profiler
from poolboost.inference.solution import Solution, solve
from poolboost.likelihood.links import LINKS
from poolboost.models.prevalence.single import Estimate, exact_critical_value
from poolboost.models.regression.formula.design import MAX_MATRIX_CELLS
from poolboost.models.regression.formula.parsing import MAX_COEFFICIENTS
from poolboost.models.regression.result import AccuracyEstimate, accuracy_notes

# With a parameter for each group any link gives the same answer, and the logit is the quickest.
_LINK = LINKS["logit"]


def estimate_jointly(
    tests: PooledTests, groups: Ints, *, interval: str | None, level: float
) -> tuple[list[Estimate], list[AccuracyEstimate]]:
    """One estimate for each group, numbered from 0, with profile-likelihood intervals."""
    count = int(groups.max()) + 1
    if count > MAX_COEFFICIENTS or count * len(groups) > MAX_MATRIX_CELLS:
        raise InputError(
            f"Shared pools or an estimated accuracy tie {count:,} groups together, on "
            f"{len(groups):,} rows. The limits are {MAX_COEFFICIENTS:,} groups, and "
            f"{MAX_MATRIX_CELLS:,} for their product with the rows. Use coarser groups."
        )
    solution = solve(np.eye(count)[groups], tests, _LINK, intercept=False)
    if not solution.peak.converged:
        raise ConvergenceError("The joint fit of these groups did not converge. Use fewer groups.")
    profiler, estimates = Profiler(solution), []
    with progress("Profiling the groups", count) as advance:
        for group in range(count):
            estimates.append(_estimate(solution, profiler, groups, group, interval, level))
            advance()
    for note in accuracy_notes(solution):
        warn(note)
    unknowns = enumerate(solution.objective.evidence.unknowns)
    return estimates, [AccuracyEstimate(one, *profiler.accuracy(i, level)) for i, one in unknowns]


def _estimate(
    solution: Solution,
    profiler: Profiler,
    groups: Ints,
    group: int,
    interval: str | None,
    level: float,
) -> Estimate:
    objective, score = solution.objective, solution.estimates[group]
    tests, sandwich = objective.tests, solution.sandwich
    own = np.logical_or.reduceat(groups[tests.rows] == group, tests.starts[:-1])
    critical, name = solution.critical_value(group, level), "profile"
    if interval is None and np.isinf(score) and (tests.results[own] == (score > 0)).all():
        chances = objective.evidence.at(solution.peak.parameters[objective.width :])[int(score > 0)]
        exact = exact_critical_value(float(np.log(chances[own]).sum()), level)
        critical, name = max((critical, name), (exact, "exact"))
    clustering = ""
    if tests.clusters is not None:
        contrast = solution.contrasts[group]
        measured = sandwich and np.isfinite(score) and not sandwich.rests_on_one_cluster(contrast)
        clustering = "cluster-robust" if measured else "clustering not measurable"
    risks = _LINK.risk(np.array([score, *profiler.coefficient(group, critical)]))
    return Estimate(risks[0], risks[1], risks[2], name, clustering)
