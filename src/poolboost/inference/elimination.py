"""A sparse positive definite matrix: its determinant, solutions, draws and part of its inverse.

SciPy's sparse factorisations give no entries of the inverse, and the gradient of a log-determinant
needs those at the matrix's own pattern. So sites that share no pool are eliminated together, again
and again, until the rest is small or dense. Nested levels, and many sites crossed with few, then
take time in proportion to the sites.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import linalg, sparse

from poolboost.arrays import Bools, Floats, Ints
from poolboost.errors import ConvergenceError

_SMALL = 150
_DENSE = 0.05


class Elimination:
    """Raises ``LinAlgError`` unless the matrix is positive definite."""

    def __init__(self, matrix: Any) -> None:
        self._rounds: list[tuple[Bools, Floats, sparse.csr_array]] = []
        self.log_determinant = 0.0
        while sparse.issparse(matrix) and not _is_dense(matrix.shape[0], matrix.nnz):
            chosen = _unconnected(matrix)
            pivots, rest = matrix.diagonal()[chosen], ~chosen
            if not (pivots > 0).all():
                raise linalg.LinAlgError
            links = matrix[chosen][:, rest]
            ratios = sparse.csr_array(links.multiply(1 / pivots[:, None]))
            matrix = sparse.csr_array(matrix[rest][:, rest] - links.T @ ratios)
            self._rounds.append((chosen, pivots, ratios))
            self.log_determinant += float(np.log(pivots).sum())
        self._root = np.linalg.cholesky(matrix.toarray() if sparse.issparse(matrix) else matrix)
        self.log_determinant += 2 * float(np.log(self._root.diagonal()).sum())

    @classmethod
    def of(cls, size: int, rows: Ints, columns: Ints, entries: Floats) -> "Elimination":
        """From entries at distinct places."""
        if not _is_dense(size, len(entries)):
            return cls(sparse.csr_array((entries, (rows, columns)), (size, size)))
        matrix = np.zeros((size, size))
        matrix[rows, columns] = entries
        return cls(matrix)

    @classmethod
    def damped(cls, matrix: sparse.csr_array) -> "Elimination":
        """With as much added to the diagonal as makes the matrix positive definite."""
        scale = max(float(abs(matrix).sum(axis=1).max()), 1e-12)
        # The last of these makes any finite matrix diagonally dominant.
        for damping in scale * np.append(0, 2 * 4.0 ** np.arange(-14, 1)):
            with suppress(linalg.LinAlgError):
                return cls(sparse.csr_array(matrix + damping * sparse.eye_array(matrix.shape[0])))
        raise ConvergenceError("The curvature of the likelihood could not be computed.")

    def solve(self, vectors: Floats) -> Floats:
        taken = []
        for chosen, pivots, ratios in self._rounds:
            taken.append((vectors[chosen].T / pivots).T)
            vectors = vectors[~chosen] - ratios.T @ vectors[chosen]
        if len(vectors):
            vectors = linalg.lapack.dpotrs(self._root.T, vectors)[0]
        return self._substituted(taken, vectors)

    def draws(self, normals: Floats) -> Floats:
        """Columns of standard normals, made to have the matrix's inverse as covariance."""
        taken = []
        for chosen, pivots, _ in self._rounds:
            taken.append(normals[chosen] / np.sqrt(pivots)[:, None])
            normals = normals[~chosen]
        return self._substituted(taken, linalg.solve_triangular(self._root.T, normals))

    def _substituted(self, taken: list[Floats], rest: Floats) -> Floats:
        """All the rows, from those that were left and each round's own part of those it took."""
        for (chosen, _, ratios), own in zip(self._rounds[::-1], taken[::-1], strict=True):
            whole = np.empty((len(chosen), *rest.shape[1:]))
            whole[chosen], whole[~chosen] = own - ratios @ rest, rest
            rest = whole
        return rest

    def inverse_at(self, rows: Ints, columns: Ints) -> Floats:
        """Entries of the inverse where the matrix has entries, by Takahashi's equations."""
        inverse: Any = self._root
        if len(inverse):
            inverse = np.triu(linalg.lapack.dpotri(self._root.T)[0])
            inverse += np.triu(inverse, 1).T
        for chosen, pivots, ratios in reversed(self._rounds):
            beside = -sparse.csr_array((ratios != 0).multiply(ratios @ inverse))
            own = sparse.diags_array(1 / pivots - beside.multiply(ratios).sum(axis=1))
            blocks = [[own, beside], [beside.T, sparse.csr_array(inverse)]]
            place = np.argsort(np.argsort(~chosen, kind="stable"))
            inverse = sparse.block_array(blocks, format="csr")[place][:, place]
        return np.asarray(inverse[rows, columns])


def _is_dense(size: int, entries: int) -> bool:
    return size <= _SMALL or entries > _DENSE * size**2


def _unconnected(matrix: sparse.csr_array) -> Bools:
    """Rows that share no entry, each with fewer entries than any of its neighbours."""
    size = matrix.shape[0]
    # Ties broken in order would free one row of a chain per round.
    rank = np.diff(matrix.indptr) + np.random.default_rng(0).permutation(size) / size
    if not matrix.diagonal().all():
        raise linalg.LinAlgError
    return np.asarray(np.minimum.reduceat(rank[matrix.indices], matrix.indptr[:-1]) == rank)
