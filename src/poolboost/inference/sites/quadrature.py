"""Adaptive quadrature over one level of sites, or over nested levels.

Each site's likelihood is roughly ``exp(b u - w u**2 / 2)`` in its total shift ``u``. That places
the nodes, which follow the coefficients and SDs without a new search for the mode. The sum is then
a smooth function of the parameters, and its gradient is exact, the nodes' movement included.

Arrays have an axis for the sites of a level, and then one for the nodes of each level so far.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import holders
from poolboost.inference.sites.modes import GivenEffects, Integral, SiteDesign, SiteMode, slopes_of

_NODE_COUNTS = (3, 7, 11, 17, 33, 71, 151)
_MOST_HERMITE_NODES = 17
_MOST_NODES = 5_100
_MOST_SITE_NODES = 30_000_000
_MOST_STORED = 20_000_000
_DEEPEST = 4


@cache
def _rule(count: int) -> tuple[Floats, Floats]:
    """Nodes, and log weights for a standard normal density that lacks its exponential."""
    if count <= _MOST_HERMITE_NODES:
        nodes, weights = special.roots_hermitenorm(count)
        return nodes, np.log(weights / weights.sum()) + nodes**2 / 2
    # A site without positives under a large SD has a cliff beside its mode and a long tail, and an
    # imperfect assay leaves a plateau. These nodes are dense at the centre and reach far.
    steps, spacing = np.linspace(-4.2, 4.2, count, retstep=True)
    return np.sinh(steps), np.log(spacing * np.cosh(steps) / np.sqrt(2 * np.pi))


@dataclass(frozen=True)
class Nesting:
    """``order`` lists the groupings from the coarsest; ``parents`` place each level in the last."""

    order: list[int]
    parents: list[Ints]
    node_counts: Sequence[int]

    @classmethod
    def of(cls, design: SiteDesign) -> "Nesting | None":
        """None unless each level lies within the one before, and every pool within one site."""
        groupings = design.groupings
        order = sorted(range(len(groupings)), key=lambda which: groupings[which].count)
        codes = [0 * design.cell, *(groupings[which].codes for which in order)]
        found = (holders(fine, coarse) for coarse, fine in pairwise(codes))
        parents = [each for each in found if each is not None]
        if design.ranks > 1 or len(parents) < len(order) or len(order) > _DEEPEST:
            return None
        most = min(_MOST_NODES, _MOST_SITE_NODES // len(parents[-1]))
        counts = [count for count in _NODE_COUNTS if count ** len(order) <= most]
        return cls(order, parents, counts or _NODE_COUNTS[:1])


@dataclass(frozen=True)
class _Level:
    """``shrinkage`` is 1 / (1 + sd**2 w): the share of an effect's variance that remains."""

    sd: Any
    w: Any
    shrinkage: Any
    effects: Any
    shifts: Any
    log_weights: Any


class Quadrature:
    """``fineness`` picks the number of nodes for each level from those of the ``nesting``."""

    def __init__(
        self, mode: SiteMode, nesting: Nesting, fineness: int, columns: Floats, coefficients: Floats
    ) -> None:
        self.mode, design, self._nesting = mode, mode.design, nesting
        self._nodes, self._log_weights = _rule(nesting.node_counts[fineness])
        self._leaf = leaf = design.groupings[nesting.order[-1]].codes
        self._subgroup_leaf = np.empty(design.tests.n_subgroups, np.int64)
        self._subgroup_leaf[design.tests.subgroups] = leaf
        self._slope_leaf = leaf
        if mode.given.with_test_posteriors:
            self._slope_leaf = np.append(leaf, self._subgroup_leaf[design.tests.test_subgroups])
        leaves = design.of_grouping(nesting.order[-1])
        self._w = np.maximum(mode.information[design.diagonal[leaves]], 0)
        self._coupling = design.coupling(mode.bends, columns)[leaves] * (self._w > 0)[:, None]
        shift = np.bincount(leaf, mode.shift) / np.bincount(leaf)
        at_mode = np.bincount(leaf, mode.found.gradient) + self._w * shift
        self._b = at_mode + self._coupling @ coefficients

    def _levels(self, sds: Any, b: Any) -> list[_Level]:
        w, parents, quadratics = self._w, self._nesting.parents, []
        for sd, parent in zip(sds[::-1], parents[::-1], strict=True):
            shrinkage = 1 / (1 + sd**2 * w)
            quadratics.append((sd, w, b, shrinkage))
            w, b = _summed(parent, w * shrinkage), _summed(parent, b * shrinkage)
        levels, shifts = [], np.zeros(1)
        for parent, (sd, *by_site) in zip(parents, quadratics[::-1], strict=True):
            above = shifts[parent][..., None]
            w, b, shrinkage = (each.reshape(-1, *[1] * shifts.ndim) for each in by_site)
            effects = sd * shrinkage * (b - w * above) + np.sqrt(shrinkage) * self._nodes
            log_weights = self._log_weights + (np.log(shrinkage) - effects**2) / 2
            shifts = above + sd * effects
            levels.append(_Level(sd, w, shrinkage, effects, shifts, log_weights))
        return levels

    def integrate(self, given: GivenEffects, sds: Floats, coefficients: Floats) -> Integral:
        order, b = self._nesting.order, self._b - self._coupling @ coefficients
        levels = self._levels(sds[order], b)
        shape = levels[-1].shifts.shape
        by_node = np.ascontiguousarray(levels[-1].shifts.reshape(shape[0], -1).T)
        values, residuals = np.empty((2, *by_node.shape))
        stored: list[Floats] = []
        for node, shifts in enumerate(by_node):
            found = given.at(shifts[self._leaf])
            values[node] = np.bincount(self._subgroup_leaf, found.by_subgroup)
            residuals[node] = np.bincount(self._leaf, found.gradient)
            if node * len(self._slope_leaf) < _MOST_STORED:
                stored.append(slopes_of(found))
        value, chances = self._posterior(levels, values.T.reshape(shape))

        slopes = np.zeros(len(self._slope_leaf))
        for node, chance in enumerate(np.ascontiguousarray(chances[-1].reshape(shape[0], -1).T)):
            here = (
                stored[node]
                if node < len(stored)
                else slopes_of(given.at(by_node[node][self._leaf]))
            )
            slopes += chance[self._slope_leaf] * here
        by_shift = chances[-1] * residuals.T.reshape(shape)
        by_sd = np.empty(len(order))
        # A complex step gives the derivative of the nodes and weights to the last digit.
        for which, nudge in zip(order, 1e-30j * np.eye(len(order)), strict=True):
            moved = self._levels(sds[order] + nudge, b)
            weighed = zip(chances, moved, strict=True)
            change = sum(np.vdot(chance, level.log_weights.imag) for chance, level in weighed)
            by_sd[which] = (change + np.vdot(by_shift, moved[-1].shifts.imag)) * 1e30
        by_columns = -self._by_b(levels, chances, by_shift) @ self._coupling
        moments = [_moments(levels[at].shifts, chances[at]) for at in np.argsort(order)]
        return Integral(value, slopes, by_sd, by_columns, np.hstack(moments))

    def _posterior(self, levels: list[_Level], values: Floats) -> tuple[float, list[Floats]]:
        """The log-likelihood, and for each level each site's chance of being at each node."""
        given_above = []
        for level, parent in zip(levels[::-1], self._nesting.parents[::-1], strict=True):
            terms = values + level.log_weights
            highest = terms.max(axis=-1, keepdims=True)
            terms = np.exp(terms - highest)
            totals = terms.sum(axis=-1, keepdims=True)
            given_above.append(terms / totals)
            values = _summed(parent, (highest + np.log(totals))[..., 0])
        chances = [np.ones(1)]
        for parent, within in zip(self._nesting.parents, given_above[::-1], strict=True):
            chances.append(chances[-1][parent][..., None] * within)
        return float(values[0]), chances[1:]

    def _by_b(self, levels: list[_Level], chances: list[Floats], by_shift: Floats) -> Floats:
        """The derivative in each finest site's ``b``, by the chain rule through `_levels`."""
        parents, own = self._nesting.parents, []
        for level, chance, parent in zip(levels[::-1], chances[::-1], parents[::-1], strict=True):
            by_b = level.sd * level.shrinkage * (level.sd * by_shift - chance * level.effects)
            own.append(by_b.reshape(len(parent), -1).sum(axis=1))
            by_shift = _summed(parent, (by_shift - level.w * by_b).sum(axis=-1))
        total = np.zeros(1)
        for level, parent in zip(levels, parents, strict=True):
            total = own.pop() + level.shrinkage.ravel() * total[parent]
        return total


def _summed(parent: Ints, values: Any) -> Any:
    totals = np.zeros((parent.max() + 1, *values.shape[1:]), values.dtype)
    np.add.at(totals, parent, values)
    return totals


def _moments(shifts: Floats, chances: Floats) -> Floats:
    shifts, chances = shifts.reshape(len(shifts), -1), chances.reshape(len(shifts), -1)
    means = np.einsum("ij,ij->i", chances, shifts)
    return np.array([means, np.einsum("ij,ij->i", chances, (shifts - means[:, None]) ** 2)])
