"""What is known of each feature before any test is seen. Built once, and shared by the folds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolboost.arrays import Floats
from poolboost.models.additive import evidence, shapes
from poolboost.models.additive.axes import SCREEN_BINS, SURFACE_BINS, BinnedAxis
from poolboost.models.additive.evidence import EffectPosterior
from poolboost.models.additive.histogram import Histogram
from poolboost.models.additive.joint_evidence import of_products, of_surface

# The prior chances of a threshold, another fixed shape and a free curve: in a main effect, and in
# a factor of a product.
MAIN_SHAPES, FACTOR_SHAPES = np.array([0.2, 0.3, 0.5]), np.array([0.375, 0.125, 0.5])
# Those priors count as so many effects, beside the kinds of shape that other features have shown.
PRIOR_EFFECTS = 1.5
SLOPED_THRESHOLD_PRIOR = 0.05
# The chance that a pure interaction is a product of fixed shapes, and not a free surface.
ATOM_PRIOR = 0.5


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

    @property
    def _has_curves(self) -> bool:
        return self.fine.kind != "category" and len(self.fine) > 3

    def weigh(self, bins: Histogram, seen: Floats, *, factor: bool = False) -> EffectPosterior:
        """The evidence for an effect of this feature, from a histogram on its fine axis.

        ``seen`` counts the thresholds, other fixed shapes and free curves on the other features.
        """
        if self._has_curves:
            return self._of_any_shape(bins, seen, factor)[0]
        single = evidence.of_single_levels(bins)
        share = 0.25 if self.fine.kind == "category" else 0.75
        return evidence.mixture([(share, single), (1 - share, evidence.of_levels(bins))])

    def shapes_seen(self, bins: Histogram) -> Floats:
        """The chances that its effect is a threshold, another fixed shape, and a free curve."""
        if not self._has_curves:
            return np.zeros(3)
        found, logs = self._of_any_shape(bins, np.zeros(3), factor=False)
        return np.exp(logs[:3] - found.log_evidence)

    def _of_any_shape(
        self, bins: Histogram, seen: Floats, factor: bool
    ) -> tuple[EffectPosterior, Floats]:
        counts = PRIOR_EFFECTS * (FACTOR_SHAPES if factor else MAIN_SHAPES) + seen
        sloped = 0.0 if factor else SLOPED_THRESHOLD_PRIOR
        priors = np.append((1 - sloped) * counts / counts.sum(), sloped)
        return evidence.of_any_shape(self._curve_atoms, self._curve_basis, self.line, priors, bins)

    def weigh_with(self, other: "FeatureShapes", bins: Histogram) -> EffectPosterior:
        """The evidence for a pure interaction, from a histogram on the two medium axes."""
        products = of_products(self._surface_atoms, other._surface_atoms, bins)
        parts = [(ATOM_PRIOR, products)]
        columns = self._surface_columns, other._surface_columns
        for prior, left, right in zip(shapes.SURFACE_SCALES.values(), *columns, strict=True):
            if left.size and right.size:
                parts.append(((1 - ATOM_PRIOR) * prior, of_surface(left, right, bins)))
        return evidence.mixture(parts)
