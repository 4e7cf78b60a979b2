"""The one threshold, and what may be said of values that few rows have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poolboost.arrays import Bools, Floats
from poolboost.text import listed, quoted

MIN_ROWS = 5
"""No level, leaf, count or end of a curve rests on fewer rows."""


def enough(counts: ArrayLike) -> Bools:
    """Whether so many rows hide each of them."""
    return np.asarray(np.asarray(counts) >= MIN_ROWS)


def too_few(counts: ArrayLike) -> Bools:
    """Whether there are some rows, but so few that a result about them is a result about each."""
    return np.asarray((np.asarray(counts) > 0) & ~enough(counts))


def common_values(values: Sequence[Any], counts: ArrayLike) -> str:
    """`` ('a' and 'b')`` for a note, or nothing. A rare value may be somebody's name."""
    names = [quoted(values[position]) for position in np.flatnonzero(enough(counts)).tolist()]
    return f" ({listed(names)})" if names else ""


def without_lone_blanks(matrix: Floats, categorical: Sequence[bool]) -> Floats:
    """Give a column's few blanks a typical value, or the risk of a blank would be their result."""
    gaps = np.flatnonzero(np.isnan(np.einsum("ij->j", matrix))).tolist()
    few = min(MIN_ROWS, len(matrix))
    lone = [index for index in gaps if np.count_nonzero(np.isnan(matrix[:, index])) < few]
    matrix = matrix.copy("K") if lone else matrix
    for index in lone:
        column = matrix[:, index]
        known = column[~np.isnan(column)]
        if categorical[index]:
            column[np.isnan(column)] = np.argmax(np.bincount(known.astype(np.int64)))
        else:
            column[np.isnan(column)] = np.quantile(known, 0.5, method="lower")
    return matrix
