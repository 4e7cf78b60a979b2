"""Fit a model matrix to pooled tests. Regression and joint prevalence both rest on this."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError
from poolboost.inference.accuracy import require_retests
from poolboost.inference.em import expectation_maximisation
from poolboost.inference.newton import climb
from poolboost.inference.objective import Objective
from poolboost.inference.scaling import Redundant, scaling_of, sparse_form
from poolboost.inference.search import peaks_from
from poolboost.inference.solution import Solution
from poolboost.likelihood.links import LOGIT, Link


def solve(
    matrix: Floats,
    tests: PooledTests,
    link: Link,
    *,
    intercept: bool,
    method: str = "direct",
    ridge: float = 0.0,
    correct_leverage: bool = True,
    also_from: Solution | None = None,
    offset: Floats | None = None,
    drop_redundant: bool = False,
) -> Solution:
    """Find the highest maximum. Every row must be tested.

    ``also_from`` is the fit of a model nested in this one, which the result is never below.
    Columns that add nothing to earlier ones raise `Redundant`, unless they may be dropped.
    """
    dropped: tuple[int, ...] = ()
    try:
        scaling = scaling_of(matrix, intercept=intercept)
    except Redundant as redundant:
        dropped = tuple(redundant.partners)
        if not drop_redundant or len(dropped) == matrix.shape[1]:
            raise
        matrix = np.delete(matrix, dropped, axis=1)
        scaling = scaling_of(matrix, intercept=intercept)
    objective = Objective(scaling.apply(matrix), tests, link, sparse_form(matrix, scaling), offset)
    require_retests(tests)
    width = objective.width
    if ridge > 0:
        # The penalty is on each coefficient per standard deviation, so that units do not matter.
        centred = matrix - np.average(matrix, axis=0, weights=tests.repeats)
        deviations = np.sqrt(np.average(centred**2, axis=0, weights=tests.repeats))
        standardised = (deviations[:, None] * scaling.rotation)[int(intercept) :]
        objective.penalty = np.zeros((objective.size, objective.size))
        objective.penalty[:width, :width] = ridge * standardised.T @ standardised

    start = objective.start
    if method == "em":
        start = expectation_maximisation(objective, start)
    first = climb(objective, start)
    if also_from is not None and also_from.peak.value > first.value:
        angles = also_from.objective.angles(also_from.peak.parameters)
        first = climb(objective, np.append(objective.nearest(also_from.score), angles))
    if first.value == -np.inf:
        raise ConvergenceError("The results have no chance at the starting values of this model.")
    peaks = peaks_from(objective, first, np.asarray(np.linalg.inv(scaling.rotation).T))
    solution = Solution(objective, scaling, peaks, correct_leverage, dropped)
    solution.require_identified_accuracy()
    return solution


def fit_accuracy(tests: PooledTests, score: Floats) -> Solution:
    """Fit the assay beside scores that were fitted by other means, as boosting's are.

    The scores get an intercept and a slope, since those trade against the accuracy.
    """
    tests, score = tests[tests.tested], score[tests.tested]
    require_retests(tests)
    matrix = np.column_stack([np.ones(len(score)), score][: 1 + (np.ptp(score) > 1e-6)])
    objective = Objective(scaling_of(matrix, intercept=True).apply(matrix), tests, LOGIT)
    fit = Solution.climbed(objective, np.append(objective.nearest(score), objective.assay.angles()))
    fit.require_identified_accuracy()
    return fit
