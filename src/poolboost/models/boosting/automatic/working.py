"""The quadratic picture of the pooled likelihood that the search works on."""

import copy

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.links import LOGIT
from poolboost.models.boosting.automatic.axes import Axis, Codes

# The picture is redrawn from the exact likelihood once some score may have moved this far.
STALE_AFTER = 0.5
LARGEST_MOVE = 1.0
_SAMPLE = 4096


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
        """Evaluate the exact likelihood, and take a Newton step on the intercept."""
        found = self.tests.likelihood.evaluate(self.score, out=self.residual)
        self._weigh()
        by_subgroup = np.bincount(self.tests.subgroups, self.residual)
        information = max(by_subgroup @ by_subgroup, self.weight.sum())
        # Half a specimen on either side keeps the intercept finite when all tests agree.
        pull = by_subgroup.sum() + 0.5 - self._mean_risk
        step = float(np.clip(pull / (information + 0.5), -LARGEST_MOVE, LARGEST_MOVE))
        self.log_likelihood = found.log_likelihood + step * (pull - step * information / 2)
        self.intercept += step
        self.score += step
        self._moved = abs(step)

    def _weigh(self) -> None:
        stride = max(1, len(self.score) // _SAMPLE)
        risk = chance = 1 / (1 + np.exp(-self.score))
        self._mean_risk = float(risk[::stride].mean())
        if self._sizes is not None:
            chance = -np.expm1(self._sizes * LOGIT.log_complement(self.score))
        expected = risk if self._sizes is None else self._sizes * risk
        # The weight is ``signal / (chance + odds)``, where ``odds`` is b / (1 - b).
        signal = expected**2 * (1 - chance)
        some_signal, some_chance = signal[::stride], chance[::stride]
        target = self.residual @ self.residual * some_signal.sum() / max(signal.sum(), 1e-300)
        odds = 0.0
        for _ in range(8):
            weights = some_signal / (some_chance + odds)
            total = weights.sum()
            if total <= 1.001 * target or odds > 10:
                break
            slope = (weights / (some_chance + odds)).sum()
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
        by_subgroup = np.zeros(tests.n_subgroups)
        by_row = _sum_by(tests.subgroups, codes, contrast, self.residual, by_subgroup) + 1e-300
        pooled = by_subgroup @ by_subgroup + 1e-300
        clustered = pooled
        if tests.clusters is not None:
            by_cluster = np.zeros(tests.n_groups)
            _sum_by(tests.groups, codes, contrast, self.residual, by_cluster)
            clustered = by_cluster @ by_cluster
        return max(1.0, float(pooled / by_row)), max(1.0, float(clustered / pooled))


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
def _sum_by(groups: Ints, codes: Codes, contrast: Floats, residual: Floats, sums: Floats) -> float:
    squares = 0.0
    for row in range(len(codes)):
        term = contrast[codes[row]] * residual[row]
        sums[groups[row]] += term
        squares += term * term
    return squares
