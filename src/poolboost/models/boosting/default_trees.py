"""The trees of the default model: those that follow its effects, and those grown alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.likelihood.links import LOGIT
from poolboost.models.boosting.loop import Boosting
from poolboost.models.boosting.trees import TreeFitter
from poolboost.models.ensemble.data import RowSubset

LARGEST_RATE = 0.7
# A leaf needs a unit of information, about that of one positive, and more where all the tests
# hold less than this. On a few dozen pools, trees would fit the held-out ones by chance.
AMPLE_INFORMATION = 50.0
# Between exact evaluations of overlapping pools, trees follow the surrogate likelihood.
EXACT_EVERY = 4


@dataclass(frozen=True)
class TreeSettings:
    """Shrunken Newton trees."""

    rate: float
    max_depth: int
    leaves: int
    information: float = math.inf
    retained: float = 1.0

    def adapted(self, tests: PooledTests, start: Floats) -> "TreeSettings":
        """Trees weigh rows as if statuses were seen. Pooling keeps a share of that information."""
        residual, risk = tests.likelihood.evaluate(start).gradient, LOGIT.risk(start)
        information = float(residual @ residual) + 1e-12
        retained = np.clip(information / (tests.sizes @ (risk * (1 - risk))), 0.02, 1)
        return replace(self, information=information, retained=float(retained))

    def begin(
        self, split: RowSubset, tests: PooledTests, start: Floats, held_out_start: Floats | None
    ) -> Boosting:
        options = {
            "num_leaves": self.leaves,
            "min_sum_hessian_in_leaf": max(1, AMPLE_INFORMATION / self.information) / self.retained,
            "lambda_l2": 1 / self.retained,
            "cat_l2": 10 / self.retained,
        }
        fitter = TreeFitter(
            split, max_depth=self.max_depth, min_leaf=20, newton=True, options=options
        )
        return Boosting(
            fitter,
            tests.likelihood,
            start,
            held_out_start,
            learning_rate=min(self.rate / self.retained, LARGEST_RATE),
            line_search=False,
            exact_every=EXACT_EVERY,
        )


AFTER_EFFECTS = TreeSettings(rate=0.08, max_depth=6, leaves=16)
ALONE = TreeSettings(rate=0.12, max_depth=3, leaves=8)
