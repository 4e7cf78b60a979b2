"""What the tests of one level say for themselves, whatever the model made of them.

Boosting pulls a level with few positives towards the others, and a regression sends one with none
to a risk of zero, in every resample alike. The bootstrap then hides how little is known of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from poolboost.arrays import Bools, Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.likelihood.links import LOGIT

SEPARATED = 14.0
"""Log-odds this large come from a level whose results all agree."""
# A shift in log-odds beyond which a limit counts as infinite.
_FURTHEST = 12.0
_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class LevelLimits:
    """Likelihood-ratio limits for a shift of the fitted log-odds, ``score``, within a level.

    ``quantile`` is the number of standard errors that a limit would be, were there many positives.
    """

    table: pd.DataFrame
    tests: PooledTests
    score: Floats
    quantile: float

    def of_level(self, name: str, value: Any) -> Floats:
        rows = self._rows(name, value)
        lift = self._lift(rows)
        return lift + self._along(lambda shift: self.score + (lift + shift) * rows)

    def of_contrast(self, name: str, value: Any, reference: Any) -> Floats:
        """The two levels move apart while their expected positives keep the same total.

        For two groups of people tested alone, that is exactly the profile likelihood.
        """
        levels = np.array([self._rows(name, value), self._rows(name, reference)])
        lifts = np.array([self._lift(rows) for rows in levels])
        specimens = levels * (self.tests.sizes * self.tests.tested)
        counts = specimens.sum(axis=1)
        if not counts.all():
            return np.array([-np.inf, np.inf])
        total = np.clip(specimens.sum(axis=0) @ LOGIT.risk(self.score), 0.1, counts.sum() - 0.1)
        lifted = self.score + lifts @ levels
        means = special.logit((specimens @ LOGIT.risk(lifted) / counts).clip(1e-12, 1 - 1e-12))

        def apart(shift: float) -> Floats:
            shifts = np.array([shift, 0])
            both = optimize.brentq(
                lambda move: counts @ special.expit(means + shifts + move) - total, -99, 99
            )
            return np.asarray(lifted + (shifts + both) @ levels)

        return np.asarray(lifts[0] - lifts[1] + self._along(apart))

    def _lift(self, rows: Bools) -> float:
        """The shift that brings a separated level back to where its limit can be sought."""
        if not rows.any() or abs(middle := float(np.median(self.score[rows]))) < SEPARATED:
            return 0.0
        return float(special.logit(LOGIT.risk(self.score).mean().clip(1e-6, 0.5))) - middle

    def _rows(self, name: str, value: Any) -> Bools:
        column = self.table[name]
        return (column.isna() if pd.isna(value) else column.isin([value])).to_numpy(np.bool_)

    def _along(self, shifted: Callable[[float], Floats]) -> Floats:
        def fit(shift: float) -> float:
            return self.tests.likelihood.evaluate(shifted(shift)).log_likelihood

        # With an imperfect assay the likelihood is flat at both ends, so start near its peak.
        shifts = np.array([-_FURTHEST, -4, -1, 0, 1, 4, _FURTHEST])
        fits = [fit(shift) for shift in shifts]
        best = int(np.argmax(fits))
        around = shifts[max(best - 1, 0)], shifts[min(best + 1, len(shifts) - 1)]
        peak = optimize.minimize_scalar(
            lambda shift: -fit(shift), bounds=around, options={"xatol": _TOLERANCE}
        )
        score = shifted(peak.x)
        inflation = self._clustering(score, shifted(peak.x + _TOLERANCE) - score)
        floor = -peak.fun - inflation * self.quantile**2 / 2

        def limit(end: int) -> float:
            if fits[end] >= floor:
                return float(shifts[end] * np.inf)
            found = optimize.brentq(lambda t: fit(t) - floor, peak.x, shifts[end], xtol=_TOLERANCE)
            return float(found)

        return np.array([limit(0), limit(-1)])

    def _clustering(self, score: Floats, direction: Floats) -> float:
        """The factor by which clusters inflate the shift's variance."""
        tests, tested = self.tests, self.tests.tested
        if tests.clusters is None:
            return 1.0
        pull = direction * tests.likelihood.evaluate(score).gradient
        clustered, independent = (
            float((np.bincount(units[tested], pull[tested]) ** 2).sum())
            for units in (tests.groups, tests.subgroups)
        )
        return max(clustered / independent, 1.0) if independent else 1.0
