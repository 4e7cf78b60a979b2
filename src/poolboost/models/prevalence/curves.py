"""The log-likelihood of one prevalence.

Its argument is the log of the hazard, -log(1 - prevalence), which keeps its digits at both ends.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.codes import is_within, linked_codes
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import sum_by_group
from poolboost.errors import ConvergenceError
from poolboost.inference.one_parameter import Scan
from poolboost.likelihood.links import LINKS

if TYPE_CHECKING:
    from poolboost.likelihood.core import Evaluation

CLOGLOG = LINKS["cloglog"]
LOWEST, HIGHEST = -60.0, float(np.log(40))
"""These log-hazards stand for a prevalence of 0 and of 1."""
# A pool's chance of being positive goes from 10% to 90% over three units of log-hazard.
_SPACING = 0.25


def prevalence_at(log_hazard: float) -> float:
    return 0.0 if log_hazard <= LOWEST else -math.expm1(-math.exp(min(log_hazard, HIGHEST)))


def _grid(specimens: int) -> Floats:
    start = np.log(0.01 / specimens)
    rare = [LOWEST, start - 16, start - 8, start - 4, start - 2]
    return np.concatenate([rare, np.arange(start, HIGHEST, _SPACING), [HIGHEST]])


@dataclass(frozen=True)
class AnyProtocol:
    """Tests under any protocol, through the general likelihood."""

    tests: PooledTests

    @property
    def results_agree(self) -> bool:
        return self.tests.results_agree

    def _evaluated(self, log_hazard: float) -> "Evaluation":
        return self.tests.likelihood.evaluate(np.full(self.tests.n_rows, log_hazard), CLOGLOG)

    def at(self, log_hazard: float) -> tuple[float, float]:
        """The log-likelihood and its slope."""
        found = self._evaluated(log_hazard)
        return found.log_likelihood, float(found.gradient.sum())

    def scan(self) -> Scan:
        return Scan.of(self.at, _grid(int(self.tests.specimens.sum())))

    def cluster_slopes(self, log_hazard: float) -> Floats:
        by_row = self._evaluated(log_hazard).gradient
        return np.asarray(np.bincount(self.tests.groups, by_row), np.float64)

    def cluster_values(self, grid: Floats) -> Floats:
        return cluster_log_likelihoods(self.tests, self._evaluated, grid)


def cluster_log_likelihoods(
    tests: PooledTests, evaluate: Callable[[float], "Evaluation"], grid: Floats
) -> Floats:
    """Each cluster's log-likelihood: (clusters, points of the grid)."""
    values = np.full((tests.n_groups, len(grid)), -np.inf)
    for position, point in enumerate(grid):
        # Belief propagation may not settle at a prevalence that the results belie.
        with suppress(ConvergenceError):
            values[:, position] = sum_by_group(tests, evaluate(point).by_subgroup)
    return values


@dataclass(frozen=True)
class TestedOnce:
    """Pools that were each tested once, counted by size, accuracy and cluster."""

    sizes: Floats
    sensitivity: Floats
    specificity: Floats
    clusters: Ints
    pools: Floats
    positives: Floats

    @classmethod
    def by_group(cls, tests: PooledTests, groups: Ints) -> list["TestedOnce"]:
        """The pools of each group. ``groups`` holds a code per row, and no pool spans two."""
        clusters = np.zeros(tests.n_tests) if tests.clusters is None else tests.test_groups
        of_tests = groups[tests.membership.first_rows]
        kinds = np.array(
            [tests.pool_sizes, tests.sensitivity, tests.specificity, clusters, of_tests]
        )
        order = np.lexsort(kinds)
        starts = np.flatnonzero(np.append(True, np.diff(kinds[:, order]).any(axis=0)))
        counts = tests.test_repeats * np.array([np.ones(tests.n_tests), tests.results])
        table = np.vstack([kinds[:, order[starts]], np.add.reduceat(counts[:, order], starts, 1)])
        parts = np.split(table, np.flatnonzero(np.diff(table[4])) + 1, axis=1)
        return [
            cls(sizes, se, sp, np.append(0, np.cumsum(np.diff(clusters) > 0)), pools, positives)
            for sizes, se, sp, clusters, _, pools, positives in parts
        ]

    def as_single_specimens(self) -> "TestedOnce":
        """As if each positive pool held one positive specimen, and the assay never erred."""
        ones = np.ones_like(self.sizes)
        return TestedOnce(ones, ones, ones, self.clusters, self.sizes * self.pools, self.positives)

    @property
    def specimens(self) -> int:
        return int(self.sizes @ self.pools)

    @property
    def results_agree(self) -> bool:
        return self.positives.sum() in (0, self.pools.sum())

    @cached_property
    def _constants(self) -> Floats:
        """The logs of size, Youden's index, and the rates of false positives and negatives."""
        se, sp = self.sensitivity, self.specificity
        with np.errstate(divide="ignore"):
            return np.log([self.sizes, se + sp - 1, 1 - sp, 1 - se])

    def _logs(self, log_hazard: Floats | float) -> tuple[Floats, Floats, Floats]:
        """The logs of a pool's chances to test positive and negative, and of the first's slope."""
        log_size, youden, false_positive, false_negative = self._constants
        log_load = np.add.outer(log_hazard, log_size)
        load = np.exp(log_load)
        positive = np.logaddexp(false_positive, youden + np.log(-np.expm1(-load)))
        return positive, np.logaddexp(false_negative, youden - load), youden + log_load - load

    def _by_kind(self, log_hazard: Floats | float) -> tuple[Floats, Floats]:
        positive, negative, slope = self._logs(log_hazard)
        negatives = self.pools - self.positives
        return (
            self.positives * positive + negatives * negative,
            self.positives * np.exp(slope - positive) - negatives * np.exp(slope - negative),
        )

    def at(self, log_hazard: float) -> tuple[float, float]:
        values, slopes = self._by_kind(log_hazard)
        return float(values.sum()), float(slopes.sum())

    def scan(self) -> Scan:
        grid = _grid(self.specimens)
        values, slopes = self._by_kind(grid)
        return Scan.of(self.at, grid, (values.sum(axis=1), slopes.sum(axis=1)))

    def cluster_slopes(self, log_hazard: float) -> Floats:
        return np.asarray(np.bincount(self.clusters, self._by_kind(log_hazard)[1]), np.float64)

    def cluster_values(self, grid: Floats) -> Floats:
        starts = np.flatnonzero(np.diff(self.clusters, prepend=-1))
        return np.asarray(np.add.reduceat(self._by_kind(grid)[0].T, starts))

    def log_information(self, log_hazard: Floats | float) -> Floats:
        """The log of the expected information from each kind of pool."""
        positive, negative, slope = self._logs(log_hazard)
        return np.asarray(np.log(self.pools) + 2 * slope - positive - negative)

    def log_standard_error(self, log_hazard: float) -> float:
        """That of the prevalence, from the expected information."""
        information = np.logaddexp.reduce(self.log_information(log_hazard))
        return float(log_hazard - np.exp(log_hazard) - information / 2)

    def risk_slope(self, risk: float) -> float:
        """The log-likelihood's slope in the prevalence itself."""
        hazard = -math.log1p(-risk)
        return self.at(math.log(hazard))[1] / (hazard * (1 - risk))

    def standardised(self, log_hazard: Floats | float) -> tuple[Floats, Floats]:
        """The score over its standard deviation, and its skewness."""
        positive, negative, slope = self._logs(log_hazard)
        information = self.log_information(log_hazard)
        total = np.logaddexp.reduce(information, axis=-1, keepdims=True)

        def scaled(logs: Floats) -> Floats:
            return np.exp(np.minimum(logs - total / 2, 300))

        up, down = scaled(slope - positive), scaled(slope - negative)
        score = self.positives * up - (self.pools - self.positives) * down
        return score.sum(axis=-1), (np.exp(information - total) * (up - down)).sum(axis=-1)

    def firth_score(self, log_hazard: Floats | float) -> Floats:
        """Firth's score for the prevalence itself, times the chance of a negative specimen.

        The bias of order 1/n reduces to half the mean of size - 1, weighted by information.
        """
        information = self.log_information(log_hazard)
        shares = np.exp(information - np.logaddexp.reduce(information, axis=-1, keepdims=True))
        slope = self._by_kind(log_hazard)[1].sum(axis=-1)
        return np.asarray(slope * np.exp(-log_hazard) - shares @ (self.sizes - 1) / 2)


RiskCurve: TypeAlias = AnyProtocol | TestedOnce


def curves_of(tests: PooledTests, groups: Ints) -> Iterator[RiskCurve]:
    """The likelihood of each group, in order. No pool may span two."""
    if tests.n_tests == tests.n_subgroups:
        return iter(TestedOnce.by_group(tests, groups))
    return (AnyProtocol(part) for part, _ in split(tests, np.arange(len(groups)), groups))


def split(tests: PooledTests, rows: Ints, codes: Ints) -> Iterator[tuple[PooledTests, Ints]]:
    """The tests and rows of each code. Halving keeps the work near linear with many codes."""
    if codes.min() == codes.max():
        yield tests, rows
        return
    lower = codes <= (codes.min() + codes.max()) // 2
    for half in (lower, ~lower):
        yield from split(tests[half], rows[half], codes[half])


def families_of(tests: PooledTests, groups: Ints) -> Ints:
    """For each group, the set of groups that pools link it to, even if no one test holds both."""
    if is_within(tests.subgroups, groups):
        return np.arange(groups.max() + 1)
    return linked_codes(groups, tests.subgroups)
