"""The quadratic picture of the pooled likelihood that the search works on."""

import copy

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.links import LOGIT
from poolboost.models.additive.axes import Axis, Codes

# The picture is redrawn from the exact likelihood once some score may have moved this far.
STALE_AFTER = 0.5
LARGEST_MOVE = 1.0
# An intercept more standard errors than this from its optimum is stepped again.
INTERCEPT_SETTLED = 1.0
MAX_INTERCEPT_STEPS = 4
# Dropping these low bits of a chance sorts it into one of eight classes for each power of two.
_CLASS_BITS = 49
_N_CLASSES = 1 << 13


class Working:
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
        self._sizes = tests.sizes.astype(np.float64) if tests.sizes.max() > 1 else None
        self.log_likelihood = self._moved = 0.0
        self.refresh()

    def refresh(self) -> None:
        """Evaluate the exact likelihood, at an intercept near its optimum.

        In large pools a slightly wrong intercept moves every residual, and would pass for effects.
        """
        for _ in range(MAX_INTERCEPT_STEPS):
            if self._step_intercept() < INTERCEPT_SETTLED:
                break

    def _step_intercept(self) -> float:
        """Take a Newton step, and return its length in standard errors."""
        found = self.tests.likelihood.evaluate(self.score, out=self.residual)
        self._weigh()
        by_subgroup = np.zeros(self.tests.n_subgroups)
        _add_by(self.tests.subgroups, self.residual, by_subgroup)
        information = max(by_subgroup @ by_subgroup, self.weight.sum())
        # Half a specimen on either side keeps the intercept finite when all tests agree.
        pull = by_subgroup.sum() + 0.5 - self._mean_risk
        step = float(np.clip(pull / (information + 0.5), -LARGEST_MOVE, LARGEST_MOVE))
        self.log_likelihood = found.log_likelihood + step * (pull - step * information / 2)
        self.intercept += step
        self.score += step
        self._moved = abs(step)
        return abs(step) * float(np.sqrt(information))

    def _weigh(self) -> None:
        risk = chance = 1 / (1 + np.exp(-self.score))
        self._mean_risk = float(risk.mean())
        if self._sizes is not None:
            chance = -np.expm1(self._sizes * LOGIT.log_complement(self.score))
        expected = risk if self._sizes is None else self._sizes * risk
        # The weight is ``signal / (chance + odds)``, where ``odds`` is b / (1 - b).
        signal = expected**2 * (1 - chance)
        class_signal, class_chance = _by_class(signal, chance)
        target = self.residual @ self.residual
        odds = 0.0
        for _ in range(8):
            weights = class_signal / (class_chance + odds)
            total = weights.sum()
            if total <= 1.001 * target or odds > 10:
                break
            slope = (weights / (class_chance + odds)).sum()
            odds = min(odds + (total / max(target, 1e-300) - 1) * total / slope, 20.0)
        np.divide(signal, chance + odds, out=self.weight)
        self.weight += 1e-12

    def histogram(self, first: Codes, second: Codes, shape: tuple[int, int]) -> Floats:
        """Residuals and weights, summed over the bins of two axes. Shape (2, *shape)."""
        sums = np.zeros((*shape, 2))
        _add_up(first, second, self.residual, self.weight, sums)
        return np.ascontiguousarray(sums.transpose(2, 0, 1))

    def move(self, first: Codes, second: Codes, change: Floats, stiffness: float) -> None:
        """Add a table to the scores, and update the residuals as the quadratic predicts."""
        _shift(first, second, change, stiffness, self.weight, self.score, self.residual)
        self._note_move(float(np.abs(change).max()))

    def move_rows(self, change: Floats, stiffness: float) -> None:
        """Like `move`, for a change given row by row."""
        self.score += change
        self.residual -= stiffness * self.weight * change
        self._note_move(float(np.abs(change).max()))

    def copy(self) -> "Working":
        other = copy.copy(self)
        other.score, other.residual = self.score.copy(), self.residual.copy()
        other.weight = self.weight.copy()
        return other

    def _note_move(self, distance: float) -> None:
        self._moved += distance
        if self._moved > STALE_AFTER:
            self.refresh()

    def design_effects(self, axis: Axis, codes: Codes) -> tuple[float, float]:
        """How much pool-mates, and then cluster-mates, who share a feature inflate its variance.

        The first is extra curvature that the weights miss. The second is overdispersion.
        """
        tests = self.tests
        if axis.kind == "category":
            contrast = np.cos(2.4 * np.arange(len(axis)))
        else:
            contrast = np.append(axis.ranks, 0.5)
        contrast = contrast - contrast @ axis.shares
        by_subgroup = np.zeros((tests.n_subgroups, 2))
        by_row = _spread(*_sum_by(tests.subgroups, codes, contrast, self.residual, by_subgroup))
        clustered = pooled = _spread_of_sums(by_subgroup)
        if tests.clusters is not None:
            by_cluster = np.zeros((tests.n_groups, 2))
            _sum_by(tests.groups, codes, contrast, self.residual, by_cluster)
            clustered = _spread_of_sums(by_cluster)
        return max(1.0, pooled / by_row), max(1.0, clustered / pooled)


def _spread(own: float, shared: float, of_intercept: float) -> float:
    """The variance of a contrast's score that is left once the intercept is fitted.

    All pool-mates share the intercept, so leaving it in would overstate the design effect.
    """
    return max(own - shared**2 / (of_intercept + 1e-300), 1e-9 * own, 1e-300)


def _spread_of_sums(sums: Floats) -> float:
    contrast, intercept = sums.T
    return float(_spread(contrast @ contrast, contrast @ intercept, intercept @ intercept))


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
def _add_up(first: Codes, second: Codes, residual: Floats, weight: Floats, sums: Floats) -> None:
    for row in range(len(first)):
        sums[first[row], second[row], 0] += residual[row]
        sums[first[row], second[row], 1] += weight[row]


@kernel
def _shift(
    first: Codes,
    second: Codes,
    change: Floats,
    stiffness: float,
    weight: Floats,
    score: Floats,
    residual: Floats,
) -> None:
    for row in range(len(first)):
        step = change[first[row], second[row]]
        score[row] += step
        residual[row] -= stiffness * weight[row] * step


@kernel
def _sum_by(
    groups: Ints, codes: Codes, contrast: Floats, residual: Floats, sums: Floats
) -> tuple[float, float, float]:
    own = shared = of_intercept = 0.0
    for row in range(len(codes)):
        term = contrast[codes[row]] * residual[row]
        sums[groups[row], 0] += term
        sums[groups[row], 1] += residual[row]
        own += term * term
        shared += term * residual[row]
        of_intercept += residual[row] * residual[row]
    return own, shared, of_intercept
