"""The line search that finds the step of a round."""

import math
from collections.abc import Callable

_MAX_TRIALS = 40
_MAX_GROWTH = 8.0
_Trial = tuple[float, float, float]
"""A step, its gain and its slope."""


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
    ends once the slope has shrunk by the factor ``tolerance``. Interpolation finds the step,
    and bisection takes over where it strays or crawls, since the gain need not be concave.
    """
    low, low_gain, high = 0.0, 0.0, math.inf
    last = (0.0, 0.0, slope)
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
        latest = (step, gain, step_slope)
        step, last = _peak(last, latest, noise), latest
        widths.append(high - low)
        if high == math.inf:
            step = min(step, _MAX_GROWTH * low, longest)
        elif not low < step < high or widths[-1] > widths[-4] / 2:
            step = (low + high) / 2
        if not low < step < high:
            break
    return low


def _peak(first: _Trial, second: _Trial, noise: float) -> float:
    """Where two trials put the peak, or infinity if the gain does not bend down between them."""
    (start, start_gain, start_slope), (end, end_gain, end_slope) = first, second
    width, fall = end - start, start_slope - end_slope
    if not fall * width > 0:
        return math.inf
    # A share u of the way along, a cubic's slope is start_slope - fall u + bow u (1 - u). With no
    # bow this is the secant, which serves once the gains differ by little more than rounding.
    bow = 6 * ((end_gain - start_gain) / width - (start_slope + end_slope) / 2)
    ahead, bow = start_slope / fall, bow / fall
    discriminant = (1 - bow) ** 2 + 4 * bow * ahead if abs(bow) < 1 else math.nan
    if discriminant > 0 and abs(bow * fall * width) > 10 * noise:
        ahead = 2 * ahead / (1 - bow + math.sqrt(discriminant))
    return start + ahead * width
