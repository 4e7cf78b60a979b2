"""Cluster-robust variances that keep their coverage with few or unequal clusters.

The plain sandwich is too small, because the fit has already absorbed part of each cluster's
gradient. Each gradient is scaled back up by its cluster's leverage (known as CR2), and each
contrast gets Satterthwaite's degrees of freedom, as Bell and McCaffrey proposed for linear models.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import group_of_subgroups
from poolboost.inference.curvature import curvature_along

_WHOLE = 1 - 1e-6


@dataclass(frozen=True)
class Sandwich:
    """A robust covariance.

    ``root @ root.T`` is the model's own covariance. In the coordinates of ``root``, ``shares`` and
    ``axes`` are the eigenvalues and vectors of each cluster's part of the information. ``added``
    holds parts of the covariance from elsewhere, each with the sandwich that estimated it, if any.
    """

    covariance: Floats
    n_clusters: int
    root: Floats
    shares: Floats | None = None
    axes: Floats | None = None
    added: tuple[tuple[Floats, "Sandwich | None"], ...] = ()

    @classmethod
    def plain(cls, root: Floats, gradients: Floats) -> "Sandwich":
        """With only the factor G / (G - 1), for G clusters."""
        count, moves = len(gradients), gradients @ root @ root.T
        return cls(moves.T @ moves * count / (count - 1), count, root)

    @classmethod
    def corrected(cls, root: Floats, gradients: Floats, information: Floats) -> "Sandwich":
        shares, axes = np.linalg.eigh(root.T @ information @ root)
        shares = np.clip(shares, 0, 1)
        along = np.einsum("gij,gi->gj", axes, gradients @ root) * _inflation(shares)
        moves = np.einsum("gij,gj->gi", axes, along)
        # What one cluster alone decides leaves no trace in the gradients, and would get no
        # variance at all. It keeps the model's.
        alone = axes.transpose(0, 2, 1)[shares >= _WHOLE]
        moves = np.vstack([moves, alone]) @ root.T
        return cls(moves.T @ moves, len(gradients), root, shares, axes)

    def plus(self, covariance: Floats, source: "Sandwich | None" = None) -> "Sandwich":
        added = (*self.added, (covariance, source))
        return replace(self, covariance=self.covariance + covariance, added=added)

    def crossed(self, other: "Sandwich", overlap: "Sandwich") -> "Sandwich":
        """With the positive part of what other clusters hold beyond their overlap with these."""
        unroot = np.linalg.pinv(self.root)
        values, axes = np.linalg.eigh(unroot @ (other.covariance - overlap.covariance) @ unroot.T)
        excess = self.root @ axes * np.sqrt(np.maximum(values, 0))
        return self.plus(excess @ excess.T, other)

    def degrees_of_freedom(self, contrast: Floats) -> float:
        own, total = self._own_degrees(contrast), contrast @ self.covariance @ contrast
        if not self.added or not total > 0:
            return own
        shares = np.array([contrast @ part @ contrast / total for part, _ in self.added])
        degrees = [np.inf if by is None else by._own_degrees(contrast) for _, by in self.added]
        return float(1 / ((1 - shares.sum()) ** 2 / own + (shares**2 / degrees).sum() + 1e-9))

    def _own_degrees(self, contrast: Floats) -> float:
        whitened = contrast @ self.root
        if self.shares is None or self.axes is None or not whitened.any():
            return self.n_clusters - 1.0
        along = (whitened / np.linalg.norm(whitened)) @ self.axes * _inflation(self.shares)
        absorbed = np.einsum("gij,gj->gi", self.axes, self.shares * along)
        own, lost = (self.shares * along**2).sum(axis=1), (absorbed**2).sum(axis=1)
        spread = (own**2 - 2 * own * lost).sum() + ((absorbed.T @ absorbed) ** 2).sum()
        return float(np.clip(1 / max(spread, 1e-300), 1, self.n_clusters - 1))

    def rests_on_one_cluster(self, contrast: Floats) -> bool:
        """Whether much of its variance comes from something seen in a single cluster."""
        if self.shares is None or self.axes is None:
            return False
        whitened = contrast @ self.root
        alone = (whitened @ self.axes)[self.shares >= _WHOLE]
        return bool(alone @ alone > 0.1 * (whitened @ whitened))

    def design_effect(self, contrasts: Floats) -> float:
        """The mean factor by which clustering raises the variance of some contrasts, or 1.

        Those that have no variance, being infinite, take the mean over all that have one.
        """
        whitened = np.atleast_2d(contrasts) @ self.root
        if not whitened.size:
            return 1.0
        _, lengths, axes = np.linalg.svd(whitened, full_matrices=False)
        scale = np.linalg.norm(contrasts) * np.linalg.norm(self.root)
        seen = axes[lengths > 1e-12 * scale]
        unroot = np.linalg.pinv(self.root)
        unroot = seen @ unroot if len(seen) else unroot
        return max(1.0, float(np.trace(unroot @ self.covariance @ unroot.T)) / len(unroot))

    def critical_value(self, contrast: Floats, level: float) -> float:
        """What takes the place of 1.96 in a likelihood-ratio or score interval."""
        quantile = critical_value(level, self.degrees_of_freedom(contrast))
        return float(quantile * np.sqrt(self.design_effect(contrast)))


def design_effect(
    scores: Floats, clusters: Ints, *, nuisance: Floats | None = None, repeats: Ints | int = 1
) -> float:
    """The factor, at least 1, by which clusters raise the variance of the total of ``scores``.

    It serves a score test, where there is no fitted information for a `Sandwich`. Without clusters
    the terms would be independent with mean zero: give one per subgroup, or one per test. A term
    that sums ``repeats`` identical ones counts as those. A parameter whose score is ``nuisance`` is
    taken as fitted.
    """

    def variance(terms: Floats, copies: Ints | int) -> float:
        products = terms / copies @ terms.T
        explained = 0 if nuisance is None else products[0, 1] ** 2 / (products[1, 1] + 1e-300)
        return float(max(products[0, 0] - explained, 1e-9 * products[0, 0]))

    terms = np.array([scores] if nuisance is None else [scores, nuisance])
    independent = variance(terms, repeats)
    clustered = variance(np.array([np.bincount(clusters, each) for each in terms]), 1)
    return max(clustered / independent, 1.0) if independent > 0 else 1.0


def shift_design_effect(tests: PooledTests, by_row: Floats) -> float:
    """The design effect of a score with one term per row, such as a gradient times a direction."""
    if tests.clusters is None:
        return 1.0
    subgroups, repeats = tests.subgroups[tests.tested], np.ones(tests.n_subgroups, np.int64)
    repeats[subgroups] = tests.repeats[tests.tested]
    scores = np.bincount(subgroups, by_row[tests.tested]).astype(np.float64)
    return design_effect(scores, group_of_subgroups(tests), repeats=repeats)


def scalar_sandwich(cluster_slopes: Callable[[float], Floats], estimate: float) -> Sandwich | None:
    """For a model of one parameter, from each cluster's slope. None if it cannot be measured."""
    slopes = cluster_slopes(estimate)
    information = curvature_along(lambda at: cluster_slopes(at[0]), np.array([estimate]))
    if len(slopes) < 2 or not information.sum() > 0:
        return None
    root = np.array([[information.sum() ** -0.5]])
    return Sandwich.corrected(root, slopes[:, None], information[:, None, None])


def _inflation(shares: Floats) -> Floats:
    return np.where(shares < _WHOLE, 1 / np.sqrt(1 - np.minimum(shares, _WHOLE)), 0)


def critical_value(level: float, degrees_of_freedom: float = np.inf) -> float:
    """The two-sided quantile of Student's t, or of the normal."""
    if degrees_of_freedom == np.inf:
        return float(special.ndtri((1 + level) / 2))
    return float(special.stdtrit(degrees_of_freedom, (1 + level) / 2))
