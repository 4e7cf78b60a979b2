"""Second derivatives, by central differences of exact first ones."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import ranks_within
from poolboost.likelihood.graph import offsets

NUDGE = 1e-4
"""Central differences over this change in a score are good to about nine digits."""


def curvature_along(
    gradient: Callable[[Floats], Floats], at: Floats, direction: Floats | float = 1.0
) -> Floats:
    """How fast ``gradient`` falls along a direction: the information times that direction."""
    step = NUDGE / max(float(np.abs(direction).max()), 1e-100)
    return np.asarray(
        (gradient(at - step * direction) - gradient(at + step * direction)) / step / 2
    )


def information_of(gradient: Callable[[Floats], Floats], at: Floats) -> Floats:
    """Minus the Hessian, for parameters on about the scale of a score."""
    rows = np.array([curvature_along(gradient, at, axis) for axis in np.eye(len(at))])
    return np.asarray((rows + rows.T) / 2)


class RowInformation:
    """The information about the rows' scores, a sparse matrix with a block for each subgroup.

    Subgroups are independent, so the n-th rows of all of them can be nudged at once. The cost is
    two gradients for each row of the largest subgroup. Every row must be in a subgroup.
    """

    def __init__(self, subgroups: Ints) -> None:
        counts = np.bincount(subgroups)
        order, first = np.argsort(subgroups, kind="stable"), offsets(counts)
        self._rank, ranks = ranks_within(subgroups), np.arange(counts.max())
        self._filled = ranks < counts[subgroups, None]
        self._mates = order[(first[subgroups, None] + ranks)[self._filled]]
        self._starts = offsets(counts[subgroups])

    def at(self, gradient: Callable[[Floats], Floats], score: Floats) -> sparse.csr_array:
        nudges = (1.0 * (self._rank == rank) for rank in range(self._filled.shape[1]))
        bends = np.column_stack([curvature_along(gradient, score, nudge) for nudge in nudges])
        return sparse.csr_array((bends[self._filled], self._mates, self._starts), (len(score),) * 2)
