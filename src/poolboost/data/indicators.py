"""An encoded matrix as columns that any regression accepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats
from poolboost.data.encoding import Feature


@dataclass(frozen=True, eq=False)
class Indicators:
    """One column for each number and each level, with the mean and a flag in place of a blank."""

    features: Sequence[Feature]
    means: list[Floats]
    flagged: list[int]

    @classmethod
    def of(cls, features: Sequence[Feature], matrix: Floats) -> Self:
        """Learn the means, and which features have blanks, from training rows."""
        means = []
        for feature, column in zip(features, matrix.T, strict=True):
            total = _columns(feature, column).sum(axis=0)
            means.append(total / max(np.count_nonzero(~np.isnan(column)), 1))
        return cls(features, means, np.flatnonzero(np.isnan(matrix).any(axis=0)).tolist())

    @property
    def owners(self) -> list[Feature | None]:
        """The feature of each column, or None for the flag of a blank."""
        own = [each for each, mean in zip(self.features, self.means, strict=True) for _ in mean]
        return [*own, *[None] * len(self.flagged)]

    def apply(self, matrix: Floats) -> sparse.csr_array:
        blank = sparse.csc_array(np.isnan(matrix), dtype=np.float64)
        columns = [
            _columns(feature, matrix[:, index]) + blank[:, [index]] @ sparse.csr_array(mean[None])
            for index, (feature, mean) in enumerate(zip(self.features, self.means, strict=True))
        ]
        return sparse.hstack([*columns, blank[:, self.flagged]], format="csr")


def _columns(feature: Feature, column: Floats) -> sparse.csr_array:
    """With zeros for a blank."""
    rows = np.flatnonzero(~np.isnan(column))
    if feature.kind == "category":
        cells, width = (np.ones(len(rows)), (rows, column[rows].astype(np.int64))), feature.n_levels
    else:
        cells, width = (np.clip(column[rows], feature.low, feature.high), (rows, 0 * rows)), 1
    return sparse.csr_array(cells, shape=(len(column), width))
