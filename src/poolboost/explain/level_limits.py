"""What the tests of one level say for themselves, whatever boosting made of them.

Boosting pulls a level with few positives towards the others, in every resample alike. Its
bootstrap interval is then narrow, and says nothing of how little is known about that level.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from poolboost.arrays import Bools, Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.likelihood.links import LOGIT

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

    def of_level(self, name: str, value: Any) -> tuple[float, float]:
        return self._along(self._rows(name, value).astype(np.float64))

    def of_contrast(self, name: str, value: Any, reference: Any) -> tuple[float, float]:
        """The two levels move apart, the rarer one further, so that their total hardly changes."""
        expected = self.tests.sizes * self.tests.tested * LOGIT.risk(self.score)
        rows, base = self._rows(name, value), self._rows(name, reference)
        own, other = expected[rows].sum(), expected[base].sum()
        if own == 0 or other == 0:
            return -np.inf, np.inf
        return self._along((other * rows - own * base) / (own + other))

    def _rows(self, name: str, value: Any) -> Bools:
        column = self.table[name]
        return (column.isna() if pd.isna(value) else column.isin([value])).to_numpy(np.bool_)

    def _along(self, direction: Floats) -> tuple[float, float]:
        def fit(shift: float) -> float:
            return self.tests.likelihood.evaluate(self.score + shift * direction).log_likelihood

        # With an imperfect assay the likelihood is flat at both ends, so start near its peak.
        shifts = np.array([-_FURTHEST, -4, -1, 0, 1, 4, _FURTHEST])
        fits = [fit(shift) for shift in shifts]
        best = int(np.argmax(fits))
        around = shifts[max(best - 1, 0)], shifts[min(best + 1, len(shifts) - 1)]
        peak = optimize.minimize_scalar(
            lambda shift: -fit(shift), bounds=around, options={"xatol": _TOLERANCE}
        )
        floor = -peak.fun - self._clustering(direction, peak.x) * self.quantile**2 / 2

        def limit(end: int) -> float:
            if fits[end] >= floor:
                return float(shifts[end] * np.inf)
            found = optimize.brentq(lambda t: fit(t) - floor, peak.x, shifts[end], xtol=_TOLERANCE)
            return float(found)

        return limit(0), limit(-1)

    def _clustering(self, direction: Floats, shift: float) -> float:
        """The factor by which clusters inflate the shift's variance."""
        tests, tested = self.tests, self.tests.tested
        if tests.clusters is None:
            return 1.0
        pull = direction * tests.likelihood.evaluate(self.score + shift * direction).gradient
        clustered, independent = (
            float((np.bincount(units[tested], pull[tested]) ** 2).sum())
            for units in (tests.groups, tests.subgroups)
        )
        return max(clustered / independent, 1.0) if independent else 1.0
