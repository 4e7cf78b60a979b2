"""The rows of one fit, as the bins that they fall into."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.disclosure.terms import sparse_cells
from poolboost.models.additive import evidence
from poolboost.models.additive.axes import BinCodes
from poolboost.models.additive.feature_shapes import FeatureShapes
from poolboost.models.additive.histogram import Histogram
from poolboost.models.additive.quadratic import LocalQuadratic


class BinnedRows:
    """Each feature's bins at three resolutions, and its design effects.

    ``dates`` are the features that count days, and ``numbers`` those that can have a free slope.
    """

    def __init__(self, features: list[FeatureShapes], dates: list[int], rows: Ints | slice) -> None:
        self.features, self.dates = features, dates
        self.fine = [feature.fine.codes[rows] for feature in features]
        self.medium = [feature.medium.codes[rows] for feature in features]
        self.coarse = [feature.coarse.codes[rows] for feature in features]
        self.count = len(self.fine[0])
        self.numbers = [
            j
            for j, each in enumerate(features)
            if each.fine.kind == "number" and len(each.fine) > 2
            if not each.direction and j not in dates
        ]
        self.design_effects = np.ones((2, len(features)))
        self._shapes_seen = np.zeros((len(features), 3))
        self._pairs: dict[tuple[int, ...], tuple[BinCodes, Bools]] = {}

    def measure_design_effects(self, quadratic: LocalQuadratic) -> None:
        for j, feature in enumerate(self.features):
            self.design_effects[:, j] = quadratic.design_effects(feature.fine, self.fine[j])

    def note_shape(self, feature: int, bins: Histogram) -> None:
        self._shapes_seen[feature] += self.features[feature].shapes_seen(bins)

    def weigh(
        self, feature: int, bins: Histogram, *, factor: bool = False
    ) -> evidence.EffectPosterior:
        """Where the other features have thresholds, this one probably has too, and so on."""
        seen = self._shapes_seen.sum(axis=0) - self._shapes_seen[feature]
        return self.features[feature].weigh(bins, seen, factor=factor)

    def design_effects_of(self, features: Sequence[int], pure: bool = False) -> tuple[float, float]:
        """Of pools and of clusters. Mates share a pure interaction only if they share each part."""
        pools, clusters = ([row[j] for j in features] for row in self.design_effects)
        return (min(pools), min(clusters)) if pure else (max(pools), max(clusters))

    def cells(self, pair: tuple[int, ...]) -> tuple[BinCodes, Bools]:
        """Each row's cell on the medium axes of a pair, and the cells with too few rows nearby."""
        if pair not in self._pairs:
            down, across = (self.features[j].medium for j in pair)
            cells = self.medium[pair[0]] * len(across) + self.medium[pair[1]]
            counts = np.bincount(cells, minlength=len(down) * len(across)).reshape(len(down), -1)
            self._pairs[pair] = cells, sparse_cells(counts, down.neighbours, across.neighbours)
        return self._pairs[pair]

    def coarse_histogram(
        self, quadratic: LocalQuadratic, features: tuple[int, ...], *, pure: bool
    ) -> Histogram:
        shape = tuple(len(self.features[j].coarse) for j in features)
        cells = self.coarse[features[0]]
        for j, count in zip(features[1:], shape[1:], strict=True):
            cells = cells * count + self.coarse[j]
        return quadratic.histogram(cells, shape, self.design_effects_of(features, pure))

    @cached_property
    def lines(self) -> list[Floats]:
        """Each of the ``numbers``, standardised, by bin."""
        return [self.features[j].line for j in self.numbers]

    @cached_property
    def standardised(self) -> NDArray[np.float32]:
        """The ``lines`` by row. Shape (numbers, rows)."""
        columns = np.empty((len(self.numbers), self.count), np.float32)
        for column, line, j in zip(columns, self.lines, self.numbers, strict=True):
            column[:] = line.take(self.fine[j])
        return columns


def normal_equations(
    columns: NDArray[np.float32], quadratic: LocalQuadratic
) -> tuple[Floats, Floats]:
    """The information and gradient of these columns' coefficients, with a free intercept."""
    weight, residual = quadratic.weight, quadratic.residual
    root = np.sqrt(weight, dtype=np.float32)
    weighted = columns * root
    shared = (weighted @ root).astype(np.float64)
    means = shared / weight.sum()
    gradient = columns @ residual.astype(np.float32) - means * residual.sum()
    return weighted @ weighted.T - np.outer(means, shared), gradient
