"""A sparse positive definite matrix: its determinant, solutions and some entries of its inverse.

SciPy's sparse factorisations give no entries of the inverse, and the gradient of a log-determinant
needs those at the matrix's own pattern. So sites that share no pool are eliminated together, again
and again, until the rest is small or dense. Nested levels, and many sites crossed with few, then
take time in proportion to the sites.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from poolboost.arrays import Bools, Floats, Ints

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

    def solve(self, vectors: Floats) -> Floats:
        taken = []
        for chosen, _, ratios in self._rounds:
            taken.append(vectors[chosen])
            vectors = vectors[~chosen] - ratios.T @ taken[-1]
        if len(vectors):
            vectors = linalg.lapack.dpotrs(self._root.T, vectors)[0]
        for chosen, pivots, ratios in reversed(self._rounds):
            whole = np.empty((len(chosen), *vectors.shape[1:]))
            whole[chosen], whole[~chosen] = (taken.pop().T / pivots).T - ratios @ vectors, vectors
            vectors = whole
        return vectors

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
