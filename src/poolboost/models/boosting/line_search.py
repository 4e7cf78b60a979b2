"""One-dimensional searches of the likelihood: the step of a round, and the starting value."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize

from poolboost.data.pooled_tests import PooledTests

_MAX_TRIALS = 40
_MAX_GROWTH = 8.0


def best_step(
    along: Callable[[float], tuple[float, float]],
    slope: float,
    guess: float,
    longest: float,
    tolerance: float,
    noise: float = 0.0,
) -> float:
    """The step in [0, ``longest``] at which the gain peaks. Its gain is never below -``noise``.

    ``along(step)`` gives the gain and its slope; ``slope`` is the positive one at zero. The search
    ends once the slope has shrunk by the factor ``tolerance``. Secants find the step, and
    bisection takes over where they stray or crawl, since the gain need not be concave.
    """
    low, low_gain, high = 0.0, 0.0, math.inf
    last, last_slope = 0.0, slope
    widths = [math.inf] * 3
    step = min(guess, longest)
    for _ in range(_MAX_TRIALS):
        gain, step_slope = along(step)
        no_worse = gain >= low_gain - noise and gain >= -noise
        if no_worse and abs(step_slope) <= tolerance * slope:
            return step
        if no_worse and step_slope > 0:
            low, low_gain = step, gain
        else:
            high = step
        if low == longest:
            break
        bend = (last_slope - step_slope) / (step - last)
        last, last_slope = step, step_slope
        step = step + step_slope / bend if bend > 0 else math.inf
        widths.append(high - low)
        if high == math.inf:
            step = min(step, _MAX_GROWTH * low, longest)
        elif not low < step < high or widths[-1] > widths[-4] / 2:
            step = (low + high) / 2
        if not low < step < high:
            break
    return low


def best_constant(tests: PooledTests) -> float:
    """The log-odds of the one risk that fits best, kept half a specimen away from 0 and 1."""
    likelihood = tests.likelihood
    bound = math.log(2 * float(tests.sizes.sum(where=tests.tested)) + 1)
    score, gradient = np.empty((2, tests.n_rows))
    slopes: dict[float, float] = {}

    def slope_at(constant: float) -> float:
        if constant not in slopes:
            score.fill(constant)
            slopes[constant] = float(likelihood.evaluate(score, out=gradient).gradient.sum())
        return slopes[constant]

    # Far from the peak large pools make the likelihood flat, so walk out from a rough estimate.
    rough = (tests.results.sum() + 0.5) / (tests.pool_sizes.sum() + 1)
    near = min(max(math.log(rough / (1 - rough)), -bound), bound)
    stride = math.copysign(0.5, slope_at(near))
    while near != math.copysign(bound, stride):
        far = min(max(near + stride, -bound), bound)
        if slope_at(far) * stride <= 0:
            return float(optimize.brentq(slope_at, near, far, xtol=1e-9))
        near = far
    return near
