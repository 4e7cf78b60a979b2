"""The boosting loop. It sees a likelihood, a starting score and a fitter, and nothing else."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from poolboost.arrays import Floats
from poolboost.errors import ConvergenceError
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.core import Likelihood
from poolboost.models.boosting.line_search import best_step
from poolboost.models.ensemble.terms import EnsembleTerm

# Under separation the best step is infinite. No searched step moves a log-odds further than this.
_LARGEST_MOVE = 10.0
# A search that ends at this share of the first slope misses a millionth of the round's gain.
_TOLERANCE = 1e-3
_TOLERANCE_WITH_OVERLAPS = 1e-2
_NEGLIGIBLE_GAIN = 1e-10
_ROUNDING = 1e-14


class WeakFitter(Protocol):
    """A weak learner prepared for one split. It remembers each of its fits."""

    def fit(self, gradient: Floats, score: Floats) -> Floats | None:
        """Fit the pseudo-residuals. Return the fitted values, or None if nothing can be fitted."""

    def held_out(self) -> Floats:
        """The latest fit's values on the held-out rows. Call it once after each fit."""

    def terms(self, steps: Sequence[float]) -> list[EnsembleTerm]:
        """The sum of the first ``len(steps)`` fits, each times its step."""


class Boosting:
    """A fit in progress, advanced one round at a time.

    ``start`` and ``held_out_start`` hold the log-odds of each row. Later rounds overwrite ``score``
    and ``held_out_score``, so copy them to keep them. ``log_likelihood`` is of the training tests.

    With a fixed rate and overlapping pools, ``exact_every=k`` evaluates the exact likelihood every
    k rounds, and its surrogate in between.
    """

    def __init__(
        self,
        fitter: WeakFitter,
        likelihood: Likelihood,
        start: Floats,
        held_out_start: Floats | None = None,
        *,
        learning_rate: float = 1.0,
        line_search: bool = True,
        exact_every: int = 1,
    ) -> None:
        self._fitter = fitter
        self._likelihood = likelihood
        self._rate = learning_rate
        self._line_search = line_search
        self._exact_every = 1 if line_search else exact_every
        self._surrogate = likelihood
        self._last_optimum = math.nan
        self._tried = (math.nan, math.nan, math.nan)
        self.score = np.array(start, np.float64)
        self.held_out_score = None if held_out_start is None else np.array(held_out_start, float)
        self.steps: list[float] = []
        self.finished = False
        self._gradient = np.empty_like(self.score)
        self._trial = np.empty_like(self.score) if line_search else self.score
        self.log_likelihood = self._evaluate(self.score)

    def advance(self) -> bool:
        """Add one round. Return False, and change nothing, once the learner can gain no more."""
        direction = None if self.finished else self._fitter.fit(self._gradient, self.score)
        step = 0.0
        if direction is not None:
            step = self._searched_step(direction) if self._line_search else self._rate
        if direction is None or step == 0:
            self.finished = True
            return False
        self.steps.append(step)
        if self._line_search:
            self.log_likelihood += self._try(direction, step)[0]
            self.score, self._trial = self._trial, self.score
        else:
            _move(self.score, step, direction, self.score)
            self.log_likelihood = self._evaluate(self.score)
            if not math.isfinite(self.log_likelihood):
                raise ConvergenceError(
                    f"Boosting diverged in round {len(self.steps)}. Lower `learning_rate=`, or "
                    "set `line_search=True`."
                )
        if self.held_out_score is not None:
            _move(self.held_out_score, step, self._fitter.held_out(), self.held_out_score)
        return True

    def advance_to(self, rounds: int) -> None:
        while len(self.steps) < rounds and self.advance():
            pass

    def terms(self) -> list[EnsembleTerm]:
        """What the rounds have added to the start."""
        return self._fitter.terms(self.steps) if self.steps else []

    def _evaluate(self, score: Floats) -> float:
        if self._exact_every > 1 and len(self.steps) % self._exact_every == 0:
            self._surrogate = self._likelihood.surrogate(score)
        return self._surrogate.evaluate(score, out=self._gradient).log_likelihood

    def _try(self, direction: Floats, step: float) -> tuple[float, float]:
        """The gain and slope at a step. The next round reuses the last trial's gradient."""
        if step != self._tried[0]:
            _move(self.score, step, direction, self._trial)
            gain = self._evaluate(self._trial) - self.log_likelihood
            self._tried = (step, gain, _dot(self._gradient, direction))
        return self._tried[1:]

    def _searched_step(self, direction: Floats) -> float:
        self._tried = (math.nan, math.nan, math.nan)
        slope = _dot(self._gradient, direction)
        reach = max(float(direction.max()), -float(direction.min()))
        if not slope > _NEGLIGIBLE_GAIN * reach:
            return 0.0
        guess = self._last_optimum
        if not guess * reach < _LARGEST_MOVE / 2:
            guess = 0.5 / reach
        noise = _ROUNDING * (abs(self.log_likelihood) + len(direction))
        self._last_optimum = best_step(
            lambda step: self._try(direction, step),
            slope,
            guess,
            _LARGEST_MOVE / reach,
            _TOLERANCE if self._likelihood.nested else _TOLERANCE_WITH_OVERLAPS,
            noise,
        )
        step = self._rate * self._last_optimum
        # Where the likelihood is not concave, part of a good step may be a bad one.
        while step * slope > _NEGLIGIBLE_GAIN and not self._try(direction, step)[0] >= -noise:
            step /= 2
        return step if step * slope > _NEGLIGIBLE_GAIN else 0.0


def _dot(x: Floats, y: Floats) -> float:
    # The last digits of a BLAS product depend on the number of threads.
    return float(np.einsum("i,i", x, y))


@kernel
def _move(score: Floats, step: float, direction: Floats, out: Floats) -> None:
    for row in range(len(score)):
        out[row] = score[row] + step * direction[row]
