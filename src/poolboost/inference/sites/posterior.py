"""What the tests say of each site's effect, and of how far the sites can be relied on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import holders
from poolboost.inference.elimination import Elimination
from poolboost.inference.sites.modes import SiteMode

# What an effect's variance says of the information is lost to rounding at smaller SDs.
_LEAST_SD = 1e-3


@dataclass(frozen=True, eq=False)
class SitePosterior:
    """A normal approximation at the ``mode``. Arrays have the sites of all groupings in turn.

    A site's *total* is its own shift plus those of the sites that hold it, such as its village.
    ``covariance`` is that of the coefficients of ``columns``, and ``moments`` are the totals'
    means and variances where quadrature gave them.
    """

    mode: SiteMode
    columns: Floats
    covariance: Floats
    moments: Floats | None

    @cached_property
    def holders(self) -> list[dict[int, Ints]]:
        """For each grouping: itself and those that hold it, with the place there of its sites."""
        design = self.mode.design
        return [
            {
                position: parents + design.starts[position]
                for position, other in enumerate(design.groupings)
                if (parents := holders(grouping.codes, other.codes)) is not None
            }
            for grouping in design.groupings
        ]

    def _totalled(self, by_site: Floats) -> Floats:
        return np.concatenate([sum(by_site[at] for at in each.values()) for each in self.holders])

    def _normal_moments(self, scales: Floats) -> Floats:
        mode, design = self.mode, self.mode.design
        precision = design.precision(mode.bends, scales)
        shifts = mode.scales * mode.parameters
        held_back = np.bincount(design.rows, mode.information * shifts[design.columns])
        means = scales * precision.solve(
            scales * (design.to_sites(mode.found.gradient) + held_back)
        )
        covariances = precision.inverse_at(design.rows, design.columns)
        covariances *= scales[design.rows] * scales[design.columns]
        places = design.rows * design.size + design.columns
        variances = [
            sum(
                covariances[np.searchsorted(places, one * design.size + other)]
                for one in each.values()
                for other in each.values()
            )
            for each in self.holders
        ]
        return np.array([self._totalled(means), np.concatenate(variances)])

    @cached_property
    def _at_estimate(self) -> Floats:
        return self._normal_moments(self.mode.scales)

    @property
    def totals(self) -> Floats:
        """Means and variances, at the estimated parameters."""
        return self._at_estimate if self.moments is None else self.moments

    @cached_property
    def _safe(self) -> tuple[Floats, Elimination]:
        scales = np.maximum(np.abs(self.mode.scales), _LEAST_SD)
        return scales, self.mode.design.precision(self.mode.bends, scales)

    @cached_property
    def _coupling(self) -> Floats:
        """(sites, columns): the information between shifts and coefficients, net of the effects."""
        scales, precision = self._safe
        coupling = self.mode.design.coupling(self.mode.bends, self.columns)
        return precision.solve(scales[:, None] * coupling) / scales[:, None]

    @cached_property
    def derivatives(self) -> Floats:
        """(sites, columns): how each total's mean moves with the coefficients."""
        return self._totalled(-(self.mode.scales**2)[:, None] * self._coupling)

    def variance_from_sds(self, limits: Sequence[tuple[float, float]], critical: float) -> Floats:
        """What the SDs' uncertainty adds to each total's variance.

        Each limit has the weight that gives three points the variance of a normal. Without this,
        an estimated SD of zero would declare all sites alike.
        """
        design, (means, variances) = self.mode.design, self._at_estimate
        added = np.zeros(design.size)
        for which, ends in enumerate(limits):
            for end in ends:
                scales = np.where(design.grouping_of == which, end, self.mode.scales)
                other_means, other_variances = self._normal_moments(scales)
                added += (other_means - means) ** 2 + other_variances - variances
        return np.maximum(added / max(2 * critical**2, 3), 0)

    @cached_property
    def _net_information(self) -> Floats:
        """About each site's shift, net of the effects: near 1 / sd**2 for a well-tested site."""
        (scales, precision), sites = self._safe, np.arange(self.mode.design.size)
        return np.maximum(1 - precision.inverse_at(sites, sites), 0) / scales**2

    @cached_property
    def _absorbed(self) -> Floats:
        """The part of that which goes to estimate the coefficients."""
        return np.asarray(np.einsum("ij,ij->i", self._coupling @ self.covariance, self._coupling))

    @cached_property
    def _variance_information(self) -> Floats:
        """Twice the restricted likelihood's information about each grouping's variance."""
        design, net = self.mode.design, self._net_information
        found = np.bincount(design.grouping_of, net * (net - 2 * self._absorbed)).astype(float)
        for which in range(len(found)):
            coupling = self._coupling[design.of_grouping(which)]
            shares = coupling.T @ coupling @ self.covariance
            found[which] += np.sum(shares * shares.T)
        return found

    def sd_bias(self, which: int) -> float:
        """How many standard errors too low an SD tends to be, as a linear model's would.

        It is minus the mean of the signed root of the deviance at the true SD. Each coefficient of
        whole sites uses up one of them.
        """
        own = self.mode.design.of_grouping(which)
        net = self._net_information[own] + 1e-100
        sites = net.sum() ** 2 / (net @ net)
        coefficients = min(self._absorbed[own].sum() / net.sum(), 1) * sites
        return float((coefficients + 2 / 3) / np.sqrt(2 * sites))

    def degrees_of_freedom(self, contrast: Floats) -> float:
        """Satterthwaite's. For a covariate of whole sites, they are a little under the sites."""
        design, lean = self.mode.design, self.covariance @ contrast
        most = max(float(design.tests.repeats.sum()) - len(contrast), 1.0)
        growth = np.bincount(design.grouping_of, (self._coupling @ lean) ** 2)
        degrees = (contrast @ lean) ** 2 * self._variance_information / (growth**2 + 1e-200)
        return float(np.clip(degrees.min(), 1, most))
