"""The most probable site effects at given parameters, and the likelihood's curvature there.

Effects are standardised: a site adds its grouping's SD times its effect to the scores of its rows.
An SD of zero is then an ordinary point.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError, InputError
from poolboost.inference.curvature import curvature_along
from poolboost.inference.sites.elimination import Elimination
from poolboost.inference.sites.groupings import Grouping
from poolboost.likelihood.core import Evaluation, Likelihood
from poolboost.likelihood.links import Link

_MAX_STEPS = 150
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
        cell = tests.subgroups
        for grouping in groupings:
            joint = cell * grouping.count + grouping.codes
            _, first, cell = np.unique(joint, return_index=True, return_inverse=True)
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

    def precision(self, information: Floats, scales: Floats) -> Elimination:
        """Of the standardised effects, given the tests. ``scales`` holds each site's SD."""
        entries = information * scales[self.rows] * scales[self.columns]
        entries[self.diagonal] += 1
        return Elimination.of(self.size, self.rows, self.columns, entries)

    def usable_precision(self, bends: Floats, scales: Floats) -> Elimination:
        """With an imperfect assay the likelihood can curve upward; then a bound stands in."""
        with suppress(np.linalg.LinAlgError):
            return self.precision(self.information(bends), scales)
        own = np.arange(self.ranks)[:, None] == self.cell_rank[self.cell]
        bound = np.abs(bends).sum(axis=0) if self.ranks > 1 else bends[0]
        by_cell = np.bincount(self.cell, bound)
        return self.precision(self.information(own * bound * (by_cell > 0)[self.cell]), scales)


@dataclass(frozen=True, eq=False)
class SiteMode:
    """``effects`` and ``scales`` have one value per site."""

    design: SiteDesign
    given: GivenEffects
    scales: Floats
    effects: Floats
    found: Evaluation

    @cached_property
    def shift(self) -> Floats:
        return self.design.to_rows(self.scales * self.effects)

    @cached_property
    def bends(self) -> Floats:
        return self.design.bends(self.given, self.shift)

    @cached_property
    def information(self) -> Floats:
        return self.design.information(self.bends)

    @cached_property
    def precision(self) -> Elimination:
        return self.design.usable_precision(self.bends, self.scales)

    @property
    def height(self) -> float:
        return self.found.log_likelihood - float(self.effects @ self.effects) / 2


def find_mode(
    design: SiteDesign, given: GivenEffects, sds: Floats, near: SiteMode | None, tolerance: float
) -> SiteMode:
    """Newton's method, which keeps an earlier curvature for as long as its steps shrink quickly."""
    scales = sds[design.grouping_of]

    def trial(effects: Floats) -> SiteMode:
        return SiteMode(design, given, scales, effects, given.at(design.to_rows(scales * effects)))

    start = np.zeros(design.size)
    if near is not None:
        start = (
            near.effects * near.scales * scales / np.maximum(scales**2, near.scales**2 / 4 + 1e-30)
        )
    current, length = trial(start), np.inf
    curved = current if near is None else near
    for _ in range(_MAX_STEPS):
        slope = scales * design.to_sites(current.found.gradient) - current.effects
        step = curved.precision.solve(slope)
        length, before = float(np.abs(step).max()), length
        if not length > tolerance:
            return current
        if length > 0.3 * before and curved is not current:
            curved, length = current, np.inf
            continue
        step *= _LONGEST_STEP / max(float(np.abs(scales * step).max()), _LONGEST_STEP)
        rounding = 1e-13 * (len(given.score) + abs(current.height))
        while not (moved := trial(current.effects + step)).height >= current.height - rounding:
            step /= 3
        current = moved
    raise ConvergenceError("The site effects did not settle. Simplify the model.")
