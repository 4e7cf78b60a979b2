"""The shrunken Newton trees that the default model may blend with its effects."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.likelihood.links import LOGIT
from poolboost.models.boosting.loop import Boosting
from poolboost.models.boosting.trees import TreeFitter
from poolboost.models.ensemble.data import RowSubset

RATE, LARGEST_RATE = 0.12, 0.7
# A leaf needs a unit of information, about that of one positive, and more where all the tests
# hold less than this. On a few dozen pools, trees would fit the held-out ones by chance.
AMPLE_INFORMATION = 50.0
# Between exact evaluations of overlapping pools, trees follow the surrogate likelihood.
EXACT_EVERY = 4


def begin_trees(
    split: RowSubset,
    tests: PooledTests,
    constant: float,
    score: Floats | None = None,
    held_out_score: Floats | None = None,
) -> Boosting:
    """Boosting from the ``constant`` log-odds, or from scores that it has reached since."""
    start = np.full(tests.n_rows, constant)
    residual, risk = tests.likelihood.evaluate(start).gradient, LOGIT.risk(start)
    information = float(residual @ residual) + 1e-12
    # Trees weigh rows as if statuses were seen. Pooling retains a share of that information.
    retained = float(np.clip(information / (tests.sizes @ (risk * (1 - risk))), 0.02, 1))
    options = {
        "min_sum_hessian_in_leaf": max(1, AMPLE_INFORMATION / information) / retained,
        "lambda_l2": 1 / retained,
        "cat_l2": 10 / retained,
    }
    return Boosting(
        TreeFitter(split, max_depth=3, min_leaf=20, newton=True, options=options),
        tests.likelihood,
        start if score is None else score,
        held_out_score,
        learning_rate=min(RATE / retained, LARGEST_RATE),
        line_search=False,
        exact_every=EXACT_EVERY,
    )
