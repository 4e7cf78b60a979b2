"""The quadratic approximation to the pooled likelihood that the search works on."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.inference.clusters import design_effect
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.core import Evaluation
from poolboost.models.additive.axes import BinCodes, BinnedAxis
from poolboost.models.additive.histogram import Histogram

# The approximation is renewed from the exact likelihood once some score may have moved this far.
STALE_AFTER = 0.5
LARGEST_MOVE = 1.0
# An intercept more standard errors than this from its optimum is stepped again.
INTERCEPT_SETTLED = 1.0
MAX_INTERCEPT_STEPS = 4
# Dropping these low bits of a chance sorts it into one of eight classes for each power of two.
_CLASS_BITS = 49
_N_CLASSES = 1 << 13
_NO_ROWS = np.empty(0)


class LocalQuadratic:
    """Scores, residuals and information weights for the tested rows of one fit.

    A row's weight is its expected squared residual. Were its status seen, that would be
    ``p (1 - p)``. In a pool whose other members are positive with chance ``b``, it is smaller by
    ``p (1 - b) / (p + b (1 - p))``, and one ``b`` is fitted to the squared residuals.
    """

    def __init__(self, tests: PooledTests, start: float) -> None:
        self.tests = tests
        self.intercept = start
        self.score = np.full(tests.n_rows, start)
        self.residual, self.weight = np.empty((2, tests.n_rows))
        self.log_likelihood = self._moved = 0.0
        self.refresh(force=True)

    def refresh(self, *, force: bool = False) -> None:
        """Evaluate the exact likelihood, at an intercept near its optimum.

        In large pools a slightly wrong intercept moves every residual, and would pass for effects.
        """
        for _ in range(MAX_INTERCEPT_STEPS if self._moved or force else 0):
            if self._step_intercept() < INTERCEPT_SETTLED:
                break
        self._moved = 0.0

    def _step_intercept(self) -> float:
        """Take a Newton step, and return its length in standard errors."""
        found = self.tests.likelihood.evaluate(self.score, out=self.residual)
        self._weigh(found)
        by_subgroup = np.zeros(self.tests.n_subgroups)
        _add_by(self.tests.subgroups, self.residual, by_subgroup)
        information = max(by_subgroup @ by_subgroup, self.weight.sum())
        # Half a specimen on either side keeps the intercept finite when all tests agree.
        gradient = by_subgroup.sum() + 0.5 - self._mean_risk
        step = float(np.clip(gradient / (information + 0.5), -LARGEST_MOVE, LARGEST_MOVE))
        self.log_likelihood = found.log_likelihood + step * (gradient - step * information / 2)
        self.intercept += step
        self.score += step
        return abs(step) * float(np.sqrt(information))

    def _weigh(self, found: Evaluation) -> None:
        expected = chance = _risk(self.score)
        self._mean_risk = float(chance.mean())
        if found.row_slope is not None:
            chance = _risk(found.row_log_odds)
            expected = found.row_slope * chance
        # The weight is ``signal / (chance + background)``, where ``background`` is b / (1 - b).
        signal = expected**2 * (1 - chance)
        class_signal, class_chance = _by_class(signal, chance)
        target = self.residual @ self.residual
        background = 0.0
        for _ in range(8):
            weights = class_signal / (class_chance + background)
            total = weights.sum()
            if total <= 1.001 * target or background > 10:
                break
            slope = (weights / (class_chance + background)).sum()
            background = min(background + (total / max(target, 1e-300) - 1) * total / slope, 20.0)
        np.divide(signal, chance + background, out=self.weight)
        self.weight += 1e-12

    def histogram(
        self,
        codes: BinCodes,
        shape: tuple[int, ...],
        design_effects: tuple[float, float],
        multiplier: Floats | None = None,
        hidden: Bools | None = None,
    ) -> Histogram:
        """For an effect that is a value per bin, times each row's ``multiplier`` if there is one.

        The ``hidden`` bins tell it nothing.
        """
        sums = np.zeros((math.prod(shape), 3))
        multiplier = _NO_ROWS if multiplier is None else multiplier
        residual, weight = _add_up(codes, multiplier, self.residual, self.weight, sums)
        if hidden is not None:
            sums[hidden.ravel()] = 0
        gradient, information, shared = sums.T.reshape(3, *shape)
        pools, clusters = design_effects
        return Histogram(
            (gradient - shared * (residual / weight)) / clusters,
            information * (pools / clusters),
            shared * math.sqrt(pools / clusters / weight),
        )

    def measure(self, change: Floats, earlier: Floats | None = None) -> "ScoreChange":
        earlier = _NO_ROWS if earlier is None else earlier
        return ScoreChange(change, *_moments(change, earlier, self.weight))

    def move(self, change: "ScoreChange", share: float, pool_design_effect: float) -> None:
        """Add a share of a change to the scores, and update residuals as the quadratic predicts."""
        arrays = (self.weight, self.score, self.residual)
        _shift(change.rows, change.mean, share, pool_design_effect, *arrays)
        self.intercept -= share * change.mean
        self._moved += share * change.reach
        if self._moved > STALE_AFTER:
            self.refresh()

    def jump(self, change: Floats) -> None:
        """Add a change of any size, at about the same mean risk, and renew the approximation."""
        mean = self.measure(change).mean
        self.score += change - mean
        shift = math.log(self._mean_risk / np.mean(1 / (1 + np.exp(-self.score))))
        self.score += shift
        self.intercept += shift - mean
        self.refresh(force=True)

    def copy(self) -> "LocalQuadratic":
        other = copy.copy(self)
        other.score, other.residual = self.score.copy(), self.residual.copy()
        other.weight = self.weight.copy()
        return other

    def design_effects(self, axis: BinnedAxis, codes: BinCodes) -> tuple[float, float]:
        """How much pool-mates, and then cluster-mates, who share a feature inflate its variance.

        The first is extra curvature that the weights miss. The second is overdispersion. All
        mates share the intercept, so leaving it in would overstate both.
        """
        tests, residual = self.tests, self.residual
        if axis.kind == "category":
            contrast = np.cos(2.4 * np.arange(len(axis)))
        else:
            contrast = np.append(axis.ranks, 0.5)
        by_row = (contrast - contrast @ axis.shares).take(codes) * residual
        pools = clustered = 1.0
        if tests.n_subgroups < tests.n_rows:
            pools = design_effect(by_row, tests.subgroups, nuisance=residual)
        if tests.clusters is not None:
            clustered = design_effect(by_row, tests.groups, nuisance=residual)
        return pools, max(1.0, clustered / pools)


@dataclass(frozen=True)
class ScoreChange:
    """A change in each row's score, with its weighted ``mean``, which the intercept undoes.

    What is left lies between ``lowest`` and ``highest``, carries this much ``information``, and
    has that inner product with an earlier change.
    """

    rows: Floats
    mean: float
    lowest: float
    highest: float
    information: float
    with_earlier: float

    @property
    def reach(self) -> float:
        # A fall in a low risk matters less than a rise of the same size.
        return max(self.highest, -self.lowest / 2)


def _risk(log_odds: Floats) -> Floats:
    """In single precision, which is ample for a weight and several times as fast."""
    odds = np.exp(np.clip(log_odds, -80, 30), dtype=np.float32).astype(np.float64)
    return odds / (1 + odds)


def _by_class(signal: Floats, chance: Floats) -> tuple[Floats, Floats]:
    """The total signal and mean chance of like rows. A sample would depend on the rows' order."""
    total, moment = np.zeros((2, _N_CLASSES))
    _add_by_class(chance.view(np.int64), chance, signal, total, moment)
    held = moment > 0
    return total[held], moment[held] / total[held]


# These two do the work of np.bincount, which would hold the interpreter's lock.
@kernel
def _add_by(groups: Ints, values: Floats, sums: Floats) -> None:
    for row in range(len(groups)):
        sums[groups[row]] += values[row]


@kernel
def _add_by_class(
    bits: Ints, chance: Floats, signal: Floats, total: Floats, moment: Floats
) -> None:
    for row in range(len(bits)):
        place = (bits[row] >> _CLASS_BITS) & (_N_CLASSES - 1)
        total[place] += signal[row]
        moment[place] += signal[row] * chance[row]


@kernel
def _add_up(
    codes: BinCodes, multiplier: Floats, residual: Floats, weight: Floats, sums: Floats
) -> tuple[float, float]:
    all_residual = all_weight = 0.0
    for row in range(len(codes)):
        factor = multiplier[row] if len(multiplier) else 1.0
        sums[codes[row], 0] += factor * residual[row]
        sums[codes[row], 1] += factor * factor * weight[row]
        sums[codes[row], 2] += factor * weight[row]
        all_residual += residual[row]
        all_weight += weight[row]
    return all_residual, all_weight


@kernel
def _moments(
    change: Floats, earlier: Floats, weight: Floats
) -> tuple[float, float, float, float, float]:
    total = first = second = of_earlier = crossed = 0.0
    lowest = highest = change[0]
    for row in range(len(change)):
        step, before = change[row], earlier[row] if len(earlier) else 0.0
        total += weight[row]
        first += weight[row] * step
        second += weight[row] * step * step
        of_earlier += weight[row] * before
        crossed += weight[row] * step * before
        lowest, highest = min(lowest, step), max(highest, step)
    mean = first / total
    return mean, lowest - mean, highest - mean, second - mean * first, crossed - mean * of_earlier


@kernel
def _shift(
    change: Floats,
    mean: float,
    share: float,
    design_effect: float,
    weight: Floats,
    score: Floats,
    residual: Floats,
) -> None:
    for row in range(len(change)):
        step = share * (change[row] - mean)
        score[row] += step
        residual[row] -= design_effect * weight[row] * step
