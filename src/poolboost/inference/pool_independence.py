"""A test that the members of a pool are positive independently, given their fitted risks.

It is the score test for a normal effect shared by a pool's members, with each member's own risk
held fixed. Only retests can show how many positives a pool held, so it needs them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from poolboost.arrays import Floats
from poolboost.data.codes import group_sizes
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.curvature import curvature_along
from poolboost.inference.objective import moderated
from poolboost.inference.one_parameter import root_between
from poolboost.likelihood.links import LOGIT, Link

LEVEL = 0.01
"""Below this p-value a fit allows for dependence. It is strict, since that changes results."""
_MAX_SHIFT = 3.0


@dataclass(frozen=True)
class PoolIndependence:
    """``statistic`` is a z-score, high where positives share pools. ``pools`` were retested."""

    statistic: float
    p_value: float
    pools: int

    @property
    def rejected(self) -> bool:
        return self.p_value < LEVEL


def retested_pools(tests: PooledTests) -> int:
    """How many subgroups have a test of only some of their rows."""
    rows = np.bincount(tests.subgroups[tests.tested], minlength=tests.n_subgroups)
    partial = tests.membership.lengths < rows[tests.test_subgroups]
    return len(np.unique(tests.test_subgroups[partial]))


def pool_independence(
    tests: PooledTests, score: Floats, link: Link = LOGIT
) -> PoolIndependence | None:
    """Test at one fitted score per row. None where no pool's members were retested.

    An accuracy that was estimated must be filled in first.
    """
    if tests.results_agree or not (pools := retested_pools(tests)):
        return None
    shared = tests.tested & (group_sizes(tests.subgroups) > 1)
    tests, score = (tests, score) if shared.all() else (tests[shared], score[shared])
    log_odds = moderated(link.log_risk(score) - link.log_complement(score))

    def residual(at: Floats) -> Floats:
        return tests.likelihood.evaluate(at).gradient

    # Specimens that were tested alone may run another risk, which is not dependence.
    log_odds += root_between(
        lambda by: residual(log_odds + by).sum(), -_MAX_SHIFT, _MAX_SHIFT, 1e-4
    )
    by_row = residual(log_odds)
    slopes = np.bincount(tests.subgroups, by_row).astype(np.float64)
    # The likelihood is linear in each row's chance, so its own second derivative has a closed form.
    own = by_row * (1 - (tests.sizes + 1) * LOGIT.risk(log_odds))
    pairs = slopes**2 - np.bincount(tests.subgroups, curvature_along(residual, log_odds) + own)
    statistic = _z_score(pairs - slopes * (pairs @ slopes) / (slopes @ slopes + 1e-300))
    return PoolIndependence(statistic, float(special.stdtr(max(pools - 1, 1), -statistic)), pools)


def _z_score(terms: Floats) -> float:
    """The studentised total, with Hall's correction for skewness.

    The evidence lies in a few pools with several positives, which also raise the variance. Left
    uncorrected, a test at 5% would reject 1% of the time, and lack power to match.
    """
    centred = terms - terms.mean()
    if (spread := float(np.linalg.norm(centred))) < 1e-6:
        return 0.0
    plain, skewness = terms.sum() / spread, max(float(((centred / spread) ** 3).sum()), 0)
    high = max(plain, 0)
    return float(plain + skewness * (high**2 / 3 + skewness * high**3 / 27 + 1 / 6))
