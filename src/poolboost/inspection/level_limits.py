"""What the tests of one level say for themselves, whatever the model made of them.

Boosting shrinks a level with few positives towards the others, and a regression sends one with none
to a risk of zero, in every resample alike. The bootstrap then hides how little is known of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from poolboost.arrays import Bools, Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.clusters import shift_design_effect
from poolboost.inference.one_parameter import Scan, root_between
from poolboost.inspection.grids import has_levels
from poolboost.inspection.labels import SEPARATED
from poolboost.likelihood.links import LOGIT

# Shifts in log-odds at which to look. A limit beyond them counts as infinite.
_SHIFTS = np.array([-12.0, -4, -1, 0, 1, 4, 12])
_STEP = 1e-3


@dataclass(frozen=True, eq=False)
class LevelLimits:
    """Likelihood-ratio limits for a shift of the fitted log-odds, ``score``, within a level.

    ``quantile`` is the number of standard errors that a limit would be, were there many positives.
    """

    table: pd.DataFrame
    tests: PooledTests
    score: Floats
    quantile: float

    def of(self, name: str, values: "pd.Series[Any]", against_first: bool) -> Floats:
        """The lowest and highest shift of each level, or of its contrast; NaN for a curve."""
        if not has_levels(self.table[name]):
            return np.full((len(values) - against_first, 2), np.nan)
        column = self.table[name]
        levels = [(column.isna() if pd.isna(v) else column.isin([v])).to_numpy() for v in values]
        if against_first:
            return np.array([self._of_contrast(np.array([rows, levels[0]])) for rows in levels[1:]])
        return np.array([self._of_level(rows) for rows in levels])

    def _of_level(self, rows: Bools) -> Floats:
        offset = self._offset(rows)
        return offset + self._along(lambda shift: self.score + (offset + shift) * rows)

    def _of_contrast(self, levels: Bools) -> Floats:
        """The two levels move apart while their expected positives keep the same total.

        For two groups of specimens tested alone, that is exactly the profile likelihood.
        """
        offsets = np.array([self._offset(rows) for rows in levels])
        specimens = levels * (self.tests.sizes * self.tests.tested)
        counts = specimens.sum(axis=1)
        if not counts.all():
            return np.array([-np.inf, np.inf])
        total = np.clip(specimens.sum(axis=0) @ LOGIT.risk(self.score), 0.1, counts.sum() - 0.1)
        moved = self.score + offsets @ levels
        means = special.logit((specimens @ LOGIT.risk(moved) / counts).clip(1e-12, 1 - 1e-12))

        def apart(shift: float) -> Floats:
            shifts = np.array([shift, 0])
            both = root_between(
                lambda move: counts @ special.expit(means + shifts + move) - total, -99, 99
            )
            return np.asarray(moved + (shifts + both) @ levels)

        return np.asarray(offsets[0] - offsets[1] + self._along(apart))

    def _offset(self, rows: Bools) -> float:
        """The shift that brings a separated level back to where its limit can be sought."""
        if not rows.any() or abs(middle := float(np.median(self.score[rows]))) < SEPARATED:
            return 0.0
        return float(special.logit(LOGIT.risk(self.score).mean().clip(1e-6, 0.5))) - middle

    def _along(self, shifted: Callable[[float], Floats]) -> Floats:
        def slopes(shift: float) -> tuple[float, Floats]:
            score = shifted(shift)
            fit = self.tests.likelihood.evaluate(score)
            return fit.log_likelihood, fit.gradient * (shifted(shift + _STEP) - score) / _STEP

        def at(shift: float) -> tuple[float, float]:
            value, by_row = slopes(shift)
            return value, float(by_row.sum())

        scan = Scan.of(at, _SHIFTS, tolerance=_STEP)
        inflation = shift_design_effect(self.tests, slopes(scan.estimate)[1])
        return np.array(scan.limits(self.quantile * np.sqrt(inflation)))
