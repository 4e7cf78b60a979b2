"""Estimate the assay beside a model whose scores are fitted by other means, as boosting's are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.accuracy import AccuracyEstimate, require_retests
from poolboost.inference.flatness import flatness_at
from poolboost.inference.newton import climb
from poolboost.inference.objective import Objective
from poolboost.inference.profile import Profiler
from poolboost.inference.scaling import scaling_of
from poolboost.inference.solution import Solution, require_identified_accuracy
from poolboost.likelihood.links import LOGIT, Link


def fit_accuracy(
    tests: PooledTests, score: Floats, link: Link = LOGIT, level: float | None = None
) -> list[AccuracyEstimate]:
    """The assay's unknowns that best suit these scores, with profile limits if given a ``level``.

    The scores get an intercept and a slope, since those trade against the accuracy.
    """
    tests, score = tests[tests.tested], score[tests.tested]
    require_retests(tests)
    matrix = np.column_stack([np.ones(len(score)), score][: 1 + (np.ptp(score) > 1e-6)])
    scaling = scaling_of(matrix, intercept=True)
    objective = Objective(scaling.apply(matrix), tests, link)
    peak = climb(objective, np.append(objective.nearest(score), objective.assay.start))
    solution = Solution(objective, scaling, [peak], flatness_at(objective, peak))
    require_identified_accuracy(solution)
    if level is None:
        return objective.assay.estimates(objective.angles(peak.parameters))
    profiler = Profiler(solution)
    return [profiler.assay_estimate(which, level) for which in range(objective.assay.size)]


def accuracy_table(estimates: Sequence[AccuracyEstimate]) -> pd.DataFrame:
    return pd.DataFrame(
        [(one.estimate, one.lower, one.upper) for one in estimates],
        pd.Index([one.unknown.name for one in estimates], name="quantity"),
        ["estimate", "lower", "upper"],
        dtype=np.float64,
    )
