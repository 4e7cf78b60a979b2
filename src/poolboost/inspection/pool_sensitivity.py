"""Is a test of a pool as sensitive as a test of one specimen? Retests can tell.

A pool whose retests are all negative measures the single test. A pool test that misses positives
leaves too few positive pools for the number of positives that their retests find.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.assay.grammar import ESTIMATE
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import InputError
from poolboost.inference.objective import moderated
from poolboost.inference.solution import Solution
from poolboost.inference.solving import solve
from poolboost.likelihood.links import LOGIT

_MOST_ASSAYS = 4


@dataclass(frozen=True)
class PoolSensitivity:
    """One assay's two sensitivities, fitted apart, and a likelihood-ratio test.

    It tests that they are equal or, where pools were given one of their own, that it is ``stated``.
    """

    assay: str | None
    pooled: float
    single: float
    stated: float | None
    statistic: float
    p_value: float


def pool_sensitivity(tests: PooledTests, log_odds: Floats) -> list[PoolSensitivity]:
    """A test for each assay of single specimens that retested pools, with the commonest first.

    Every row must be tested and the accuracy known. The ``log_odds`` are recalibrated in each fit.
    """
    pooled = tests.pool_sizes > 1
    in_pool = np.isin(tests.test_subgroups, tests.test_subgroups[pooled])
    assays = np.full(tests.n_tests, "") if tests.assays is None else tests.assays.astype(str)
    names, counts = np.unique(assays[in_pool & ~pooled], return_counts=True)
    score = moderated(log_odds)
    matrix = np.column_stack([np.ones(len(score)), *[score] * bool(np.ptp(score) > 1e-3)])
    found = []
    for name in names[np.argsort(-counts)][:_MOST_ASSAYS].tolist():
        single = (assays == name) & ~pooled
        pools = pooled & np.isin(tests.test_subgroups, tests.test_subgroups[single])
        # Pools that were not retested count too, if they had the same assay as those that were.
        pools = pooled & np.isin(assays, assays[pools])
        assay = name if name and (assays[pools] == name).all() else None
        found.append(_compared(tests, matrix, pools, single, assay))
    return found


def _compared(
    tests: PooledTests, matrix: Floats, pools: Bools, single: Bools, assay: str | None
) -> PoolSensitivity:
    stated = float(tests.sensitivity[pools].mean())
    alike = bool(np.isclose(stated, tests.sensitivity[single].mean()))
    both = pools | single
    sensitivity, specificity = tests.sensitivity.astype(object), tests.specificity.astype(object)
    sensitivity[both if alike else single] = ESTIMATE
    # A misstated specificity would pass for a difference. Holding its estimate is conservative.
    if one_specificity := np.ptp(tests.specificity[both]) == 0:
        specificity[both] = ESTIMATE

    def fit(assays: Any) -> tuple[Solution, dict[str, float]]:
        relabelled = tests.with_accuracy(sensitivity, specificity, assays=assays)
        try:
            solution = solve(matrix, relabelled, LOGIT, intercept=True)
        except InputError:
            raise InputError("These retests are too few to tell.") from None
        return solution, {one.unknown.name: one.estimate for one in solution.accuracy()}

    null, fitted = fit(np.full(tests.n_tests, "all"))
    sensitivity[both] = ESTIMATE
    if one_specificity:
        specificity[both] = min(fitted["specificity[all]"], 1 - 1e-12)
    apart, fitted = fit(np.where(pools, "pools", "single"))
    axes = dict(zip(fitted, apart.contrasts[apart.objective.blocks["assay"]], strict=True))
    tested = axes["sensitivity[pools]"] - alike * axes["sensitivity[single]"]
    estimates = fitted["sensitivity[pools]"], fitted["sensitivity[single]"]
    test = apart.ratio_test(null, tested[None])
    return PoolSensitivity(assay, *estimates, None if alike else stated, *test)
