"""Laplace's approximation, for crossed effects and for pools that span sites."""

import numpy as np

from poolboost.arrays import Floats
from poolboost.errors import ConvergenceError
from poolboost.inference.curvature import curvature_along
from poolboost.inference.sites.modes import (
    EffectsDensity,
    GivenEffects,
    Integral,
    SiteMode,
    slopes_of,
)

_SETTLED = 1e-17
# A positive pool may be due to any of its sites, so small sites can have rival modes. Where two
# meet, the curvature vanishes and the approximation has a false peak. That shows as an effect whose
# variance, given the tests, is this many times its variance without them.
_LOOSEST = 4.0
# Second differences over this change in a score are good to about seven digits.
_NUDGE = 1e-3


class Laplace:
    """Takes the effects as normal around their mode. Each search starts from the last mode."""

    def __init__(self, mode: SiteMode) -> None:
        self.mode = mode

    def integrate(self, given: GivenEffects, sds: Floats, coefficients: Floats) -> Integral:
        design = self.mode.design
        mode = self.mode = EffectsDensity(design, given, sds).mode(self.mode, _SETTLED)
        precision, scales, rows = mode.precision, mode.scales, len(given.score)
        inverse = precision.inverse_at(design.rows, design.columns)
        if inverse[design.diagonal].max() > _LOOSEST:
            raise ConvergenceError("The site effects are far from normal around their mode.")
        covariance = inverse * scales[design.rows] * scales[design.columns]

        # The determinant depends on the scores directly, and through the mode that they move.
        direct = _bending(mode, design.between_cells(covariance)) / 2
        pushed = precision.solve(scales * design.to_sites(direct[:rows]))
        through_mode = -curvature_along(
            lambda shift: slopes_of(given.at(shift)), mode.shift, design.to_rows(scales * pushed)
        )
        slopes = slopes_of(mode.found) + direct + through_mode
        by_site = (
            mode.parameters * design.to_sites(slopes[:rows])
            + pushed * design.to_sites(mode.found.gradient)
            - np.bincount(design.rows, inverse * scales[design.columns] * mode.information)
        )
        value = mode.value - precision.log_determinant / 2
        return Integral(value, slopes, np.add.reduceat(by_site, design.starts[:-1]))


def _bending(mode: SiteMode, covariance: Floats) -> Floats:
    """The slopes' second derivatives in the cells' shifts, summed against their covariance."""
    design, tests = mode.design, mode.design.tests
    centre = slopes_of(mode.found)
    subgroups = tests.subgroups
    if mode.given.with_test_posteriors:
        subgroups = np.concatenate([subgroups, tests.test_subgroups])

    def both_ways(by_cell: Floats) -> Floats:
        if not by_cell.any():
            return 2 * centre
        nudge = _NUDGE * by_cell[design.cell]
        up, down = mode.given.at(mode.shift + nudge), mode.given.at(mode.shift - nudge)
        return slopes_of(up) + slopes_of(down)

    total = np.zeros(len(centre))
    for rank, with_mates in enumerate(covariance):
        sizes = np.bincount(design.cell_subgroup, np.abs(with_mates)) + 1e-300
        one, other = 1.0 * (design.cell_rank == rank), with_mates / sizes[design.cell_subgroup]
        total += sizes[subgroups] * (both_ways(one + other) - both_ways(one - other))
    return total / (4 * _NUDGE**2)
