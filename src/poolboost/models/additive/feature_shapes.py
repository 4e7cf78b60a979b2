"""What is known of each feature before any test is seen. Built once, and shared by the folds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolboost.arrays import Floats
from poolboost.models.additive import evidence, shapes
from poolboost.models.additive.axes import SCREEN_BINS, SURFACE_BINS, BinnedAxis
from poolboost.models.additive.evidence import EffectPosterior, Histogram

# The prior chance that an effect is one fixed shape, and not a free curve or surface.
ATOM_PRIOR = 0.5
# The share of that for a threshold: in a main effect, and in a factor of a product.
THRESHOLD_SHARE, FACTOR_THRESHOLD_SHARE = 0.4, 0.75
SLOPED_THRESHOLD_PRIOR = 0.05
# The chance that a number is in truth a label, such as a site's code or a day of collection.
UNORDERED_PRIOR = 0.01


@dataclass(frozen=True)
class FeatureShapes:
    """One feature's axes and shapes. ``direction`` is +1 or -1 if it is monotone, else 0."""

    fine: BinnedAxis
    direction: int = 0

    @cached_property
    def medium(self) -> BinnedAxis:
        return self.fine.coarser(SURFACE_BINS)

    @cached_property
    def coarse(self) -> BinnedAxis:
        return self.fine.coarser(SCREEN_BINS)

    @cached_property
    def line(self) -> Floats:
        """The feature, standardised, by bin."""
        return np.append(shapes.lines(self.fine)[0], 0)

    @cached_property
    def screen_atoms(self) -> shapes.Atoms:
        return shapes.atoms(self.coarse, places=3, centred=True)

    @cached_property
    def factor_atoms(self) -> shapes.Atoms:
        """The shapes from which a factor of a product starts."""
        return shapes.atoms(self.coarse, places=5, centred=False)

    @cached_property
    def _curve_atoms(self) -> shapes.Atoms:
        return shapes.atoms(self.fine, places=24, centred=False, thresholds=False)

    @cached_property
    def _surface_atoms(self) -> shapes.Atoms:
        return shapes.atoms(self.medium, places=8, centred=True)

    @cached_property
    def _curve_basis(self) -> shapes.SmoothBasis:
        return shapes.SmoothBasis.of(self.fine, shapes.CURVE_SCALES)

    @cached_property
    def _surface_columns(self) -> list[Floats]:
        return [shapes.smooth_columns(self.medium, scale) for scale in shapes.SURFACE_SCALES]

    def weigh(self, bins: Histogram, *, factor: bool = False) -> EffectPosterior:
        """The evidence for an effect of this feature, from a histogram on its fine axis."""
        if self.fine.kind == "category" or len(self.fine) <= 3:
            single = evidence.of_single_levels(bins)
            share = 0.25 if self.fine.kind == "category" else 0.75
            return evidence.mixture([(share, single), (1 - share, evidence.of_levels(bins))])
        share = FACTOR_THRESHOLD_SHARE if factor else THRESHOLD_SHARE
        parts = [
            (ATOM_PRIOR * share, evidence.of_thresholds(bins)),
            (ATOM_PRIOR * (1 - share), evidence.of_atoms(self._curve_atoms, bins)),
            (1 - ATOM_PRIOR, evidence.of_curves(self._curve_basis, bins)),
            (UNORDERED_PRIOR, evidence.of_levels(bins)),
        ]
        if not factor:
            parts.append((SLOPED_THRESHOLD_PRIOR, evidence.of_thresholds(bins, self.line)))
        return evidence.mixture(parts)

    def weigh_with(self, other: "FeatureShapes", bins: Histogram) -> EffectPosterior:
        """The evidence for a pure interaction, from a histogram on the two medium axes."""
        products = evidence.of_products(self._surface_atoms, other._surface_atoms, bins)
        parts = [(ATOM_PRIOR, products)]
        columns = self._surface_columns, other._surface_columns
        for prior, left, right in zip(shapes.SURFACE_SCALES.values(), *columns, strict=True):
            if left.size and right.size:
                parts.append(((1 - ATOM_PRIOR) * prior, evidence.of_surface(left, right, bins)))
        return evidence.mixture(parts)
