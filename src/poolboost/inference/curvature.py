"""Second derivatives, by central differences of exact first ones."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import ranks_within
from poolboost.errors import ConvergenceError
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


class SparseFactor:
    """A sparse information matrix, factorised.

    One that is not positive definite has enough added to its diagonal until it is. It gives random
    draws, where the sites' `Elimination` gives entries of the inverse.
    """

    def __init__(self, information: sparse.sparray) -> None:
        from scipy.sparse.linalg import splu

        identity = sparse.eye_array(information.shape[0])
        scale = max(float(abs(information).sum(axis=1).max()), 1e-12)
        # The last of these makes any finite matrix diagonally dominant.
        for damping in scale * np.append(0, 2 * 4.0 ** np.arange(-14, 1)):
            damped = sparse.csc_array(information + damping * identity)
            try:
                # With pivots on the diagonal, their signs are those of the eigenvalues.
                self._factor = splu(damped, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
            except RuntimeError:
                continue
            symmetric = (self._factor.perm_r == self._factor.perm_c).all()
            if symmetric and (self._factor.U.diagonal() > 0).all():
                return
        raise ConvergenceError("The curvature of the likelihood could not be computed.")

    def solve(self, vectors: Floats) -> Floats:
        return np.asarray(self._factor.solve(vectors))

    def draws(self, normals: Floats) -> Floats:
        """Columns of standard normals, made to have the information's inverse as covariance."""
        factor = self._factor
        roots = np.sqrt(factor.U.diagonal())[:, None]
        return self.solve((factor.L @ (roots * normals))[factor.perm_r])
