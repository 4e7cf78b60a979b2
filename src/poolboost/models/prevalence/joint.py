"""Groups that share pools, or an accuracy that is estimated, fitted as one regression."""

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError, InputError
from poolboost.feedback import progress, warn
from poolboost.inference.accuracy import AccuracyEstimate, accuracy_notes
from poolboost.inference.clusters import critical_value
from poolboost.inference.profile import Profiler
from poolboost.inference.solution import Solution, solve
from poolboost.likelihood.links import LOGIT
from poolboost.models.prevalence.estimate import (
    CLUSTER_ROBUST,
    Estimate,
    GroupEstimates,
    PrevalenceMethod,
    exact_critical_value,
)

MAX_GROUPS, MAX_CELLS = 1_000, 200_000_000


def group_columns(groups: Ints) -> Floats:
    """A column of indicators for each group, numbered from 0."""
    count = int(groups.max()) + 1
    if count > MAX_GROUPS or count * len(groups) > MAX_CELLS:
        raise InputError(
            f"This fit ties {count:,} groups together, on {len(groups):,} rows. The limits are "
            f"{MAX_GROUPS:,} groups, and {MAX_CELLS:,} for their product with the rows. Use "
            "coarser groups."
        )
    return np.eye(count)[groups]


def estimate_jointly(tests: PooledTests, groups: Ints, method: PrevalenceMethod) -> GroupEstimates:
    """One estimate for each group, numbered from 0, with profile-likelihood intervals."""
    # With a parameter for each group any link gives the same answer, and the logit is the quickest.
    solution = solve(group_columns(groups), tests, LOGIT, intercept=False)
    if not solution.peak.converged:
        raise ConvergenceError("The joint fit of these groups did not converge. Use fewer groups.")
    profiler, estimates = Profiler(solution), []
    with progress("Profiling the groups", solution.objective.width) as advance:
        for group in range(solution.objective.width):
            estimates.append(_estimate(solution, profiler, groups, group, method))
            advance()
    return GroupEstimates(estimates, accuracy_of(profiler, solution, method))


def accuracy_of(
    profiler: Profiler, solution: Solution, method: PrevalenceMethod
) -> list[AccuracyEstimate]:
    tests = solution.objective.tests
    found = [
        profiler.assay_estimate(which, method.confidence) for which in range(len(tests.unknowns))
    ]
    for note in accuracy_notes(tests, found):
        warn(note)
    return found


def _estimate(
    solution: Solution,
    profiler: Profiler,
    groups: Ints,
    group: int,
    method: PrevalenceMethod,
) -> Estimate:
    objective, score = solution.objective, solution.estimates[group]
    tests, sandwich = objective.tests, solution.sandwich
    interval, level = method.interval, method.level
    own = np.logical_or.reduceat(groups[tests.rows] == group, tests.starts[:-1])
    robust = (
        sandwich is not None
        and np.isfinite(score)
        and not sandwich.rests_on_one_cluster(solution.contrasts[group])
    )
    critical = solution.critical_value(group, level) if robust else critical_value(level)
    name = "profile"
    if interval is None and np.isinf(score) and (tests.results[own] == (score > 0)).all():
        chances = objective.assay.chances(objective.angles(solution.peak.parameters))
        exact = exact_critical_value(
            float(tests.test_repeats[own] @ np.log(chances[int(score > 0)][own])), level
        )
        critical, name = max((critical, name), (exact, "exact"))
    estimate, lower, upper = LOGIT.risk(np.array([score, *profiler.coefficient(group, critical)]))
    dependence = CLUSTER_ROBUST if robust else ""
    return Estimate(estimate, lower, upper, "joint MLE", name, dependence, tests.exact)
