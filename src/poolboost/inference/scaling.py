"""Orthonormal coordinates for a model matrix, so that no fit depends on units or centring."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from poolboost.arrays import Floats

# A column whose own part is this small a share of its size is rounding. The cube of a raw year,
# beside the year and its square, keeps about 1e-9.
_REDUNDANT = 1e-11
_FEW_COLUMNS = 12
_MOSTLY_ZERO = 0.25
# The information loses twice these digits when it is rotated after it is formed.
_WELL_CONDITIONED = 1e3


@dataclass(frozen=True)
class Scaling:
    """``(matrix - centre) @ rotation`` has orthogonal columns whose mean square is one.

    ``centre`` is zero unless the first column is the intercept.
    """

    centre: Floats
    rotation: Floats

    def apply(self, matrix: Floats) -> Floats:
        return np.asarray((self.rotation.T @ (matrix - self.centre).T).T)

    @property
    def to_coefficients(self) -> Floats:
        """The matrix that turns parameters in these coordinates into the columns' coefficients."""
        transform = self.rotation.copy()
        transform[0] -= self.centre @ self.rotation
        return transform


@dataclass(frozen=True)
class SparseForm:
    """The orthogonal columns as ``basis @ rotation``, which many categories make far cheaper."""

    basis: sparse.csr_array
    rotation: Floats

    @cached_property
    def transposed(self) -> sparse.csr_array:
        return self.basis.T.tocsr()


def sparse_form(matrix: Floats, scaling: Scaling) -> SparseForm | None:
    """None where the matrix is narrow or dense, or where this form would cost digits."""
    if matrix.shape[1] < _FEW_COLUMNS:
        return None
    filled = np.count_nonzero(matrix, axis=0) / len(matrix)
    if filled.mean() > _MOSTLY_ZERO:
        return None
    # Centring would fill in the zeros, so the intercept takes it over for those columns.
    centre = np.where(filled > 0.5, scaling.centre, 0)
    basis = matrix - centre
    rotation = Scaling(scaling.centre - centre, scaling.rotation).to_coefficients
    if np.linalg.cond(np.linalg.norm(basis, axis=0)[:, None] * rotation) > _WELL_CONDITIONED:
        return None
    return SparseForm(sparse.csr_array(basis), rotation)


class Redundant(Exception):
    """Some columns add nothing. ``partners`` gives, for each, the earlier ones that make it up."""

    def __init__(self, partners: dict[int, list[int]]) -> None:
        super().__init__(partners)
        self.partners = partners


def scaling_of(matrix: Floats, *, intercept: bool) -> Scaling:
    """Find the coordinates, or raise `Redundant`."""
    count, width = matrix.shape
    centre = matrix.mean(axis=0) if intercept else np.zeros(width)
    centre[0] = 0
    sizes = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    sizes[sizes == 0] = 1
    triangle = np.zeros((width, width))
    triangle[: min(count, width)] = np.linalg.qr((matrix - centre) / sizes, mode="r")
    triangle /= np.sqrt(count)
    if (np.abs(np.diag(triangle)) < _REDUNDANT).any():
        raise Redundant(_partners(triangle))
    triangle *= np.sign(np.diag(triangle))[:, None]
    return Scaling(centre, linalg.lapack.dtrtri(triangle)[0] / sizes[:, None])


def _partners(columns: Floats) -> dict[int, list[int]]:
    kept: list[int] = []
    spanned = np.empty((len(columns), 0))
    partners = {}
    for position, column in enumerate(columns.T):
        own = column - spanned @ (spanned.T @ column)
        own -= spanned @ (spanned.T @ own)
        if (length := np.linalg.norm(own)) >= _REDUNDANT:
            kept.append(position)
            spanned = np.column_stack([spanned, own / length])
        else:
            shares = np.abs(np.linalg.lstsq(columns[:, kept], column)[0])
            shares *= np.linalg.norm(columns[:, kept], axis=0)
            matters = shares > max(1e-6 * float(np.linalg.norm(column)), _REDUNDANT)
            partners[position] = [kept[i] for i in np.flatnonzero(matters)]
    return partners
