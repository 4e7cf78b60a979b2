"""The logit link for rows of several specimens, which NumPy would take in four slow passes."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.likelihood.compiling import kernel
from poolboost.likelihood.vector_math import WIDTH
from poolboost.likelihood.vector_type import any_positive, load, store


def log_odds_and_slope(score: Floats, sizes: Floats | float) -> tuple[Floats, Floats]:
    """As `Link.row_log_odds_and_slope`, for scores whose odds do not underflow."""
    count = len(score)
    first, second = np.empty((2, -(-count // WIDTH) * WIDTH))
    first[:count], second[:count] = score, sizes
    first[count:] = second[count:] = 1
    _convert(first, second)
    return first[:count], second[:count]


@kernel
def _convert(first: Floats, second: Floats) -> None:
    for at in range(len(first) // WIDTH):
        log_odds, slope = any_positive(load(first, at, None), load(second, at, None))
        store(first, at, log_odds)
        store(second, at, slope)
