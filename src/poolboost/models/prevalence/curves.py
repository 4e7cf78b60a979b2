"""The log-likelihood of one prevalence.

Its argument is the log of the hazard, -log(1 - prevalence), which keeps its digits at both ends.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.errors import ConvergenceError
from poolboost.likelihood.links import LINKS

_CLOGLOG = LINKS["cloglog"]


def prevalence_at(log_hazard: float) -> float:
    return float(-np.expm1(-np.exp(log_hazard)))


class Curve(Protocol):
    @property
    def specimens(self) -> int: ...

    def at(self, log_hazard: float) -> tuple[float, float]:
        """The log-likelihood and its slope."""

    def on(self, grid: Floats) -> tuple[Floats, Floats]:
        """The same at many points."""

    def cluster_slopes(self, log_hazard: float) -> Floats: ...


@dataclass(frozen=True)
class AnyProtocol:
    tests: PooledTests

    @property
    def specimens(self) -> int:
        return int(self.tests.sizes.sum())

    def at(self, log_hazard: float) -> tuple[float, float]:
        found = self.tests.likelihood.evaluate(np.full(self.tests.n_rows, log_hazard), _CLOGLOG)
        return found.log_likelihood, float(found.gradient.sum())

    def on(self, grid: Floats) -> tuple[Floats, Floats]:
        found = np.full((len(grid), 2), np.nan)
        for position, point in enumerate(grid):
            # Belief propagation may not settle at a prevalence that the results belie.
            with suppress(ConvergenceError):
                found[position] = self.at(point)
        return found[:, 0], found[:, 1]

    def cluster_slopes(self, log_hazard: float) -> Floats:
        found = self.tests.likelihood.evaluate(np.full(self.tests.n_rows, log_hazard), _CLOGLOG)
        return np.asarray(np.bincount(self.tests.groups, found.gradient), dtype=np.float64)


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
    def count(cls, kinds: Floats, results: Floats) -> "TestedOnce":
        """``kinds`` holds each pool's size, sensitivity, specificity and cluster."""
        order = np.lexsort(kinds.T)
        kinds = kinds[order]
        starts = np.flatnonzero(np.append(True, (kinds[1:] != kinds[:-1]).any(axis=1)))
        sizes, sensitivity, specificity, clusters = kinds[starts].T
        pools = np.diff(np.append(starts, len(kinds))).astype(np.float64)
        codes = np.unique(clusters, return_inverse=True)[1]
        positives = np.add.reduceat(results[order], starts)
        return cls(sizes, sensitivity, specificity, codes, pools, positives)

    @property
    def specimens(self) -> int:
        return int(self.sizes @ self.pools)

    def _logs(self, log_hazard: Floats | float) -> tuple[Floats, Floats, Floats]:
        """The logs of a pool's chances to test positive and negative, and of the first's slope."""
        log_load = np.add.outer(log_hazard, np.log(self.sizes))
        load, gain = np.exp(log_load), np.log(self.sensitivity + self.specificity - 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            positive = np.logaddexp(np.log1p(-self.specificity), gain + np.log(-np.expm1(-load)))
            negative = np.logaddexp(np.log1p(-self.sensitivity), gain - load)
        return positive, negative, gain + log_load - load

    def _by_kind(self, log_hazard: Floats | float) -> tuple[Floats, Floats]:
        positive, negative, slope = self._logs(log_hazard)
        negatives = self.pools - self.positives
        return (
            self.positives * positive + negatives * negative,
            self.positives * np.exp(slope - positive) - negatives * np.exp(slope - negative),
        )

    def on(self, grid: Floats) -> tuple[Floats, Floats]:
        values, slopes = self._by_kind(grid)
        return values.sum(axis=-1), slopes.sum(axis=-1)

    def at(self, log_hazard: float) -> tuple[float, float]:
        values, slopes = self._by_kind(log_hazard)
        return float(values.sum()), float(slopes.sum())

    def cluster_slopes(self, log_hazard: float) -> Floats:
        return np.asarray(np.bincount(self.clusters, self._by_kind(log_hazard)[1]), np.float64)

    def log_information(self, log_hazard: Floats | float) -> Floats:
        """The log of the expected information from each kind of pool."""
        positive, negative, slope = self._logs(log_hazard)
        return np.asarray(np.log(self.pools) + 2 * slope - positive - negative)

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
