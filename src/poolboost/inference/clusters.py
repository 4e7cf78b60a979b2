"""Cluster-robust variances that keep their coverage with few or unequal clusters.

The plain sandwich is too small, because the fit has already absorbed part of each cluster's
gradient. Each gradient is scaled back up by its cluster's leverage (known as CR2), and each
contrast gets Satterthwaite's degrees of freedom, as Bell and McCaffrey proposed for linear models.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from poolboost.arrays import Floats

_WHOLE = 1 - 1e-6


@dataclass(frozen=True)
class Sandwich:
    """A robust covariance.

    ``root @ root.T`` is the model's own covariance. In the coordinates of ``root``, ``shares`` and
    ``axes`` are the eigenvalues and vectors of each cluster's part of the information.
    """

    covariance: Floats
    n_clusters: int
    root: Floats
    shares: Floats | None = None
    axes: Floats | None = None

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

    def degrees_of_freedom(self, contrast: Floats) -> float:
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


def _inflation(shares: Floats) -> Floats:
    return np.where(shares < _WHOLE, 1 / np.sqrt(1 - np.minimum(shares, _WHOLE)), 0)


def critical_value(level: float, degrees_of_freedom: float = np.inf) -> float:
    """The two-sided quantile of Student's t, or of the normal."""
    if degrees_of_freedom == np.inf:
        return float(special.ndtri((1 + level) / 2))
    return float(special.stdtrit(degrees_of_freedom, (1 + level) / 2))
