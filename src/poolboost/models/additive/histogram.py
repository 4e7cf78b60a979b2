"""The log-likelihood of an effect with one value per bin."""

import math
from typing import NamedTuple

import numpy as np

from poolboost.arrays import Floats

# In pools, information falls with this power of the risk. A small fall in log-odds is ignored.
FALL_POWER, FREE_FALL = 2.0, 0.5


class Histogram(NamedTuple):
    """A quadratic in the values, once the intercept is refitted.

    For values ``f`` it is ``gradient . f - (information . f^2 - (overlap . f)^2) / 2``, where
    ``overlap`` is what each bin shares with the intercept.
    """

    gradient: Floats
    information: Floats
    overlap: Floats

    def curvature_times(self, values: Floats) -> Floats:
        return self.information * values - self.overlap * np.vdot(self.overlap, values)

    def slope_and_curvature(self, values: Floats) -> tuple[float, float]:
        curvature = np.vdot(values, self.curvature_times(values))
        return float(np.vdot(self.gradient, values)), float(curvature)

    def averaged_from_zero(self, values: Floats) -> "Histogram":
        """With each bin's information averaged over the way from no effect to these values.

        Where an effect has lowered the risk little information is left, so that a strong effect
        would seem weak (Hauck and Donner's effect). It applies to a main effect's histogram.
        """
        mean = self.information @ values / self.information.sum()
        fall = np.clip(FALL_POWER * (mean - values - FREE_FALL), 1e-3, 4)
        information = self.information * 2 * (np.expm1(fall) - fall) / fall**2
        return Histogram(self.gradient, information, information / math.sqrt(information.sum()))

    def without(self, values: Floats) -> "Histogram":
        """As it would be if these values were taken out of the fit."""
        gradient = self.gradient + self.curvature_times(values)
        return Histogram(gradient, self.information, self.overlap)

    def less_margin(self, axis: int, share: float) -> "Histogram":
        """Without this share of the gradient that a main effect along one axis would explain."""
        gradient, information = (
            each.sum(1 - axis, keepdims=True) for each in (self.gradient, self.information)
        )
        explained = self.information * gradient / np.maximum(information, 1e-300)
        return Histogram(self.gradient - share * explained, self.information, self.overlap)
