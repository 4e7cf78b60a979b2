"""The most probable site effects at given parameters, and the likelihood's curvature there.

Effects are standardised: a site adds its grouping's SD times its effect to the scores of its rows.
An SD of zero is then an ordinary point.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import first_rows, joint_codes
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError, InputError
from poolboost.inference.curvature import curvature_along
from poolboost.inference.elimination import Elimination
from poolboost.inference.newton import Point, Surface, blocks_of, climb
from poolboost.inference.sites.groupings import Grouping
from poolboost.likelihood.core import Evaluation, Likelihood
from poolboost.likelihood.links import Link

_LONGEST_STEP = 3.0
_MAX_PAIRS = 50_000_000


@dataclass(frozen=True)
class GivenEffects:
    """The likelihood at fixed coefficients and accuracy, as a function of a shift for each row."""

    likelihood: Likelihood
    link: Link
    score: Floats
    with_test_posteriors: bool

    def at(self, shift: Floats) -> Evaluation:
        wanted = self.with_test_posteriors
        return self.likelihood.evaluate(self.score + shift, self.link, test_posterior=wanted)

    def residuals(self, shift: Floats) -> Floats:
        return self.likelihood.evaluate(self.score + shift, self.link).gradient


def slopes_of(found: Evaluation) -> Floats:
    """The rows' residuals, and then any tests' posteriors. Every gradient is linear in these."""
    if found.test_posterior is None:
        return found.gradient
    return np.concatenate([found.gradient, found.test_posterior])


@dataclass(frozen=True)
class Integral:
    """The log-likelihood with the effects integrated out, and its derivatives.

    ``slopes`` are as `slopes_of` gives them. ``by_columns`` is a further part of the coefficients'
    gradient. ``moments`` hold, where they are exact, the mean and variance of each site's shift
    together with those of the sites that hold it.
    """

    value: float
    slopes: Floats
    by_sd: Floats
    by_columns: Floats | float = 0.0
    moments: Floats | None = None


class SiteDesign:
    """The sites of all groupings numbered in one sequence, and the pairs of them that share tests.

    A *cell* is the rows of one subgroup that have all their sites in common. Subgroups are
    independent, so the cells of one rank can be nudged in all of them at once.
    """

    def __init__(self, groupings: Sequence[Grouping], tests: PooledTests) -> None:
        self.groupings, self.tests = groupings, tests
        counts = [grouping.count for grouping in groupings]
        self.size, self.starts = sum(counts), np.cumsum([0, *counts])
        self.grouping_of = np.arange(len(counts)).repeat(counts)
        self.sites: Ints = np.array([each.codes for each in groupings]) + self.starts[:-1, None]
        """(groupings, rows)."""
        cell = reduce(joint_codes, (each.codes for each in groupings), tests.subgroups)
        first = first_rows(cell)
        self.cell, self.cell_subgroup = cell, tests.subgroups[first]
        per_subgroup = np.bincount(self.cell_subgroup)
        self.ranks = int(per_subgroup.max())
        if self.ranks > 1 and self.ranks * len(cell) * len(counts) ** 2 > _MAX_PAIRS:
            raise InputError(
                f"Overlapping pools link as many as {self.ranks:,} sites with one another, which "
                "is too many for site effects. Give `random=` a coarser grouping."
            )
        first_cell = (np.cumsum(per_subgroup) - per_subgroup)[self.cell_subgroup]
        self.cell_rank = np.arange(len(first)) - first_cell
        self.has_mate = np.arange(self.ranks)[:, None] < per_subgroup[self.cell_subgroup]
        """(ranks, cells): whether the cell's subgroup has a cell of that rank."""
        rank, own = np.nonzero(self.has_mate)
        self._mates = first[np.minimum(first_cell + np.arange(self.ranks)[:, None], len(first) - 1)]
        pairs = self.sites[:, None, first[own]] * self.size + self.sites[:, self._mates[rank, own]]
        places, place = np.unique(pairs, return_inverse=True)
        self.rows, self.columns = np.divmod(places, self.size)
        """The pairs of sites, as places in a square matrix."""
        self.diagonal = np.flatnonzero(self.rows == self.columns)
        self._place = place.reshape(len(counts) ** 2, -1)

    def of_grouping(self, which: int) -> slice:
        return slice(self.starts[which], self.starts[which + 1])

    def to_rows(self, by_site: Floats) -> Floats:
        return np.asarray(by_site[self.sites].sum(axis=0))

    def to_sites(self, by_row: Floats) -> Floats:
        return np.concatenate([np.bincount(each.codes, by_row) for each in self.groupings])

    def bends(self, given: GivenEffects, shift: Floats) -> Floats:
        """(ranks, rows): how fast each residual falls as its subgroup's cell of that rank rises."""
        nudges = (1.0 * (self.cell_rank == rank)[self.cell] for rank in range(self.ranks))
        return np.array([curvature_along(given.residuals, shift, nudge) for nudge in nudges])

    def information(self, bends: Floats) -> Floats:
        """The information about the sites' shifts, at each pair."""
        by_cells = np.array([np.bincount(self.cell, bend) for bend in bends])[self.has_mate]
        return np.bincount(self._place.ravel(), np.tile(by_cells, len(self._place))).astype(float)

    def between_cells(self, by_pair: Floats) -> Floats:
        """(ranks, cells): a covariance of sites' shifts as one of each cell with its mates."""
        between = np.zeros(self.has_mate.shape)
        between[self.has_mate] = by_pair[self._place].sum(axis=0)
        return between

    def coupling(self, bends: Floats, columns: Floats) -> Floats:
        """(sites, columns): the information between the sites' shifts and the coefficients."""
        sites = self.sites[:, self._mates[:, self.cell]]
        rows, entries = np.broadcast_arrays(np.arange(len(self.cell)), bends, sites)[:2]
        places = sites.ravel(), rows.ravel()
        return np.asarray(sparse.coo_array((entries.ravel(), places)) @ columns)

    def precision(self, bends: Floats, scales: Floats) -> Elimination:
        """Of the standardised effects, given the tests. ``scales`` holds each site's SD."""

        def factorised(bends: Floats) -> Elimination:
            entries = self.information(bends) * scales[self.rows] * scales[self.columns]
            entries[self.diagonal] += 1
            return Elimination.of(self.size, self.rows, self.columns, entries)

        with suppress(np.linalg.LinAlgError):
            return factorised(bends)
        # With an imperfect assay the likelihood can curve upward; then a bound stands in.
        own = np.arange(self.ranks)[:, None] == self.cell_rank[self.cell]
        bound = np.abs(bends).sum(axis=0) if self.ranks > 1 else bends[0]
        return factorised(own * bound * (np.bincount(self.cell, bound) > 0)[self.cell])


@dataclass(frozen=True)
class SiteMode(Point):
    """The parameters are the effects. ``scales`` has each site's SD, and ``shift`` each row's."""

    design: SiteDesign
    given: GivenEffects
    scales: Floats
    shift: Floats
    found: Evaluation

    @cached_property
    def bends(self) -> Floats:
        return self.design.bends(self.given, self.shift)

    @cached_property
    def information(self) -> Floats:
        return self.design.information(self.bends)

    @cached_property
    def precision(self) -> Elimination:
        return self.design.precision(self.bends, self.scales)


class EffectsDensity(Surface[SiteMode]):
    """The log of the effects' density given the tests, but for a constant."""

    def __init__(self, design: SiteDesign, given: GivenEffects, sds: Floats) -> None:
        self._design, self._given, self._scales = design, given, sds[design.grouping_of]
        self.blocks, self.n_terms = blocks_of(effects=design.size), 100 * len(given.score)

    def at(self, parameters: Floats) -> SiteMode:
        design, scales = self._design, self._scales
        found = self._given.at(shift := design.to_rows(scales * parameters))
        value = found.log_likelihood - float(parameters @ parameters) / 2
        slope = scales * design.to_sites(found.gradient) - parameters
        value = value if np.isfinite(value + slope.sum()) else -np.inf
        return SiteMode(parameters, value, slope, design, self._given, scales, shift, found)

    def information(self, point: SiteMode) -> Elimination:
        return point.precision

    def reach(self, point: SiteMode, step: Floats) -> float:
        return _LONGEST_STEP / max(float(np.abs(self._scales * step).max()), 1e-12)

    def mode(self, near: SiteMode | None, tolerance: float) -> SiteMode:
        """From a ``near`` mode's shifts and curvature, if there is one."""
        scales, start, guess = self._scales, np.zeros(self.size), None
        if near is not None:
            kept = near.scales * scales / np.maximum(scales**2, near.scales**2 / 4 + 1e-30)
            start, guess = near.parameters * kept, near.precision
        peak = climb(self, start, curvature=guess, confirm=False, tolerance=tolerance)
        if not peak.converged:
            raise ConvergenceError("The site effects did not settle. Simplify the model.")
        return peak.point
