"""Weigh the shapes of an interaction against a histogram with an axis for each feature."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from poolboost.arrays import Floats
from poolboost.models.additive.evidence import EffectPosterior, of_coefficients, one_of
from poolboost.models.additive.histogram import Histogram
from poolboost.models.additive.shapes import Atoms


def of_surface(left: Floats, right: Floats, bins: Histogram) -> EffectPosterior:
    """A smooth interaction: the product of two processes, each given by its columns."""
    a, b = left.shape[1], right.shape[1]
    left_pairs = (left[:, :, None] * left[:, None, :]).reshape(len(left), -1)
    right_pairs = (right[:, :, None] * right[:, None, :]).reshape(len(right), -1)
    gram = (left_pairs.T @ bins.information @ right_pairs).reshape(a, a, b, b).transpose(0, 2, 1, 3)
    shared = (left.T @ bins.overlap @ right).ravel()
    gram = gram.reshape(a * b, a * b) - shared[:, None] * shared
    total, coefficients = of_coefficients(gram, (left.T @ bins.gradient @ right).ravel())
    return EffectPosterior(total, left @ coefficients.reshape(a, b) @ right.T)


def of_products(left: Atoms, right: Atoms, bins: Histogram) -> EffectPosterior:
    """Each atom of one axis times each of the other: corners, slopes that vary, hot spots."""
    total, sizes = one_of(*_products([left, right], bins), _log_prior([left, right]))
    return EffectPosterior(
        total, left.values.T @ sizes.reshape(len(left.values), -1) @ right.values
    )


def rough_log_odds(atoms: Sequence[Atoms], bins: Histogram) -> Floats:
    """A cheap stand-in for the log posterior of each product, good enough to rank them."""
    gradient, information = _products(atoms, bins)
    return 0.5 * gradient**2 / (information + 1) + _log_prior(atoms)


def _products(atoms: Sequence[Atoms], bins: Histogram) -> tuple[Floats, Floats]:
    gradient, information, overlap = bins.gradient, bins.information, bins.overlap
    # Each step sums over the first axis of bins, and appends an axis of atoms.
    for each in atoms:
        gradient, overlap = (
            v.reshape(each.values.shape[1], -1).T @ each.values.T for v in (gradient, overlap)
        )
        information = information.reshape(each.values.shape[1], -1).T @ each.squares.T
    return gradient.ravel(), (information - overlap**2).ravel()


def _log_prior(atoms: Sequence[Atoms]) -> Floats:
    return np.ravel(reduce(np.add.outer, [each.log_prior for each in atoms]))
