"""The three models that the default blends: effects, effects then trees, and trees alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.likelihood.links import LOGIT
from poolboost.models.additive.axes import cut
from poolboost.models.additive.candidates import Rows
from poolboost.models.additive.profiles import Profile
from poolboost.models.additive.quadratic import Working
from poolboost.models.additive.search import search
from poolboost.models.additive.tables import ensemble_of
from poolboost.models.boosting.design import Design, Sample
from poolboost.models.boosting.loop import Boosting
from poolboost.models.boosting.terms import Ensemble
from poolboost.models.boosting.trees import TreeFitter

MORE_THAN_A_YEAR = 400
LARGEST_RATE = 0.7
# A leaf needs a unit of information, about that of one positive, and more where all the tests
# hold less than this. On a few dozen pools, trees would fit the held-out ones by chance.
AMPLE_INFORMATION = 50.0
# Between exact evaluations of overlapping pools, trees follow the surrogate likelihood.
EXACT_EVERY = 4


@dataclass(frozen=True)
class Trees:
    """Shrunken Newton trees."""

    rate: float
    max_depth: int
    leaves: int
    information: float = math.inf
    kept: float = 1.0

    def adapted(self, tests: PooledTests, start: Floats) -> "Trees":
        """Trees weigh rows as if statuses were seen. Pooling keeps a share of that information."""
        residual, risk = tests.likelihood.evaluate(start).gradient, LOGIT.risk(start)
        information = float(residual @ residual) + 1e-12
        kept = np.clip(information / (tests.sizes @ (risk * (1 - risk))), 0.02, 1)
        return replace(self, information=information, kept=float(kept))

    def begin(
        self, sample: Sample, tests: PooledTests, start: Floats, held_out_start: Floats | None
    ) -> Boosting:
        options = {
            "num_leaves": self.leaves,
            "min_sum_hessian_in_leaf": max(1, AMPLE_INFORMATION / self.information) / self.kept,
            "lambda_l2": 1 / self.kept,
            "feature_fraction_bynode": 0.7,
            "cat_l2": 10 / self.kept,
        }
        fitter = TreeFitter(
            sample, max_depth=self.max_depth, min_leaf=20, newton=True, options=options
        )
        return Boosting(
            fitter,
            tests.likelihood,
            start,
            held_out_start,
            learning_rate=min(self.rate / self.kept, LARGEST_RATE),
            line_search=False,
            exact_every=EXACT_EVERY,
        )


AFTER_EFFECTS = Trees(rate=0.08, max_depth=6, leaves=16)
ALONE = Trees(rate=0.12, max_depth=3, leaves=8)


def _profiles(design: Design) -> list[Profile]:
    return [
        Profile(cut(np.ascontiguousarray(column), feature.kind, feature.n_levels), sign)
        for column, feature, sign in zip(
            design.matrix.T, design.features, design.monotone, strict=True
        )
    ]


def fit_effects(sample: Sample, tests: PooledTests, start: float) -> Ensemble:
    design = sample.design
    profiles = design.shared.once("profiles", lambda: _profiles(design))
    rows = Rows(profiles, slice(None) if sample.rows is None else sample.rows, sample.n_rows)
    model = search(rows, Working(tests, start), first=_seasons(design), additive=design.additive)
    return ensemble_of(model, profiles)


def _seasons(design: Design) -> list[int]:
    """Times of year seen more than once. A wiggly trend could mimic them, but never forecast."""
    days = {f.covariate: f.high - f.low for f in design.features if f.kind == "number"}
    return [
        j
        for j, feature in enumerate(design.features)
        if feature.kind == "season" and days[feature.covariate] > MORE_THAN_A_YEAR
    ]
