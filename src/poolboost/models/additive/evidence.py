"""Weigh every shape against a histogram, and average them by their evidence.

An effect's size has a normal prior at each of several scales, and the log-likelihood is taken as
quadratic, so Bayes factors against "no effect" and posterior means have closed forms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.likelihood.compiling import kernel
from poolboost.models.additive.shapes import Atoms, SmoothBasis

# Prior variances, in log-odds: of an atom's rise, and of a whole curve about its mean.
ATOM_VARIANCES = np.array([0.2, 0.4, 0.8, 1.6, 3.2]) ** 2
CURVE_VARIANCES = np.array([0.1, 0.2, 0.4, 0.8, 1.6]) ** 2
LOG_SIZE_PRIOR = np.log([0.2, 0.3, 0.3, 0.15, 0.05])
SLOPE_VARIANCE = 0.3**2
# Shapes this many nats behind the best one add nothing to the average.
NEGLIGIBLE_NATS = 12.0
# In pools, information falls with this power of the risk. A small fall in log-odds is ignored.
FALL_POWER, FREE_FALL = 2.0, 0.5


@dataclass(frozen=True)
class Histogram:
    """The log-likelihood of an effect with one value per bin, once the intercept is refitted.

    For values ``f`` it is ``gradient . f - (information . f^2 - (overlap . f)^2) / 2``, where
    ``overlap`` is what each bin shares with the intercept.
    """

    gradient: Floats
    information: Floats
    overlap: Floats

    def curvature_times(self, values: Floats) -> Floats:
        return self.information * values - self.overlap * np.vdot(self.overlap, values)

    def slope_and_curvature(self, values: Floats) -> tuple[float, float]:
        curvature = np.vdot(values, self.curvature_times(values))
        return float(np.vdot(self.gradient, values)), float(curvature)

    def averaged_from_zero(self, values: Floats) -> "Histogram":
        """With each bin's information averaged over the way from no effect to these values.

        Where an effect has lowered the risk little information is left, so that a strong effect
        would seem weak (Hauck and Donner's effect). It applies to a main effect's histogram.
        """
        mean = self.information @ values / self.information.sum()
        fall = np.clip(FALL_POWER * (mean - values - FREE_FALL), 1e-3, 4)
        information = self.information * 2 * (np.expm1(fall) - fall) / fall**2
        return Histogram(self.gradient, information, information / math.sqrt(information.sum()))

    def without(self, values: Floats) -> "Histogram":
        """As it would be if these values were taken out of the fit."""
        gradient = self.gradient + self.curvature_times(values)
        return Histogram(gradient, self.information, self.overlap)


@dataclass(frozen=True)
class EffectPosterior:
    """A log Bayes factor, and the posterior mean of the effect in each bin were there one."""

    log_evidence: float
    effect: Floats


def mixture(parts: list[tuple[float, EffectPosterior]]) -> EffectPosterior:
    """Average posteriors, each given with its prior weight."""
    best = max(part.log_evidence for _, part in parts)
    weights = [prior * math.exp(part.log_evidence - best) for prior, part in parts]
    total = sum(weights)
    effect = sum(w / total * part.effect for w, (_, part) in zip(weights, parts, strict=True))
    priors = sum(prior for prior, _ in parts)
    return EffectPosterior(best + math.log(total / priors), np.asarray(effect))


def of_atoms(atoms: Atoms, bins: Histogram) -> EffectPosterior:
    information = atoms.squares @ bins.information - (atoms.values @ bins.overlap) ** 2
    total, sizes = _one_of(atoms.values @ bins.gradient, information, atoms.log_prior)
    return EffectPosterior(total, sizes @ atoms.values)


def of_thresholds(bins: Histogram, line: Floats | None = None) -> EffectPosterior:
    """The bins below a threshold, or those above it, apart from the rest and from blanks.

    With a ``line``, it has a slope on that as well, which is integrated out first.
    """
    shared, fit, log_evidence = np.zeros(len(bins.gradient)), 0.0, 0.0
    if line is not None:
        slope, curvature = bins.slope_and_curvature(line)
        root = math.sqrt(curvature + 1 / SLOPE_VARIANCE)
        shared, fit = bins.curvature_times(line) / root, slope / root
        log_evidence = fit**2 / 2 - math.log(root) - math.log(SLOPE_VARIANCE) / 2
    by_bin = np.array([bins.gradient - fit * shared, bins.information, bins.overlap, shared])
    sums = np.cumsum(by_bin[:, :-1], axis=1)
    below = sums[:, :-1]
    gradient, information, *overlaps = np.concatenate([below, sums[:, -1:] - below], axis=1)
    total, sizes = _one_of(gradient, information - overlaps[0] ** 2 - overlaps[1] ** 2)
    low, high = sizes.reshape(2, -1)
    effect = np.zeros(len(bins.gradient))
    effect[:-2] = np.cumsum(low[::-1])[::-1]
    effect[1:-1] += np.cumsum(high)
    if line is not None:
        effect += line * (fit - shared @ effect) / root
    return EffectPosterior(total + log_evidence, effect)


def of_single_levels(bins: Histogram) -> EffectPosterior:
    """One level apart from all the others."""
    return EffectPosterior(*_one_of(bins.gradient, bins.information - bins.overlap**2))


def of_products(left: Atoms, right: Atoms, bins: Histogram) -> EffectPosterior:
    """Each atom of one axis times each of the other: corners, slopes that vary, hot spots."""
    total, sizes = _one_of(*_products([left, right], bins), _log_prior([left, right]))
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


def size_cost(slope: float, curvature: float) -> float:
    """The nats that an effect of a known shape, rising by one, pays for its unknown size."""
    log_evidence, (size,) = _one_of(np.array([slope]), np.array([curvature]))
    return float(size * slope - size**2 * curvature / 2 - log_evidence)


def of_curves(basis: SmoothBasis, bins: Histogram) -> EffectPosterior:
    """A Gaussian process at each of the basis's length scales."""
    columns = basis.columns
    weighted, shared = columns * np.sqrt(bins.information)[:, None], bins.overlap @ columns
    gram = weighted.T @ weighted - shared[:, None] * shared
    total, coefficients = of_coefficients(gram, bins.gradient @ columns, basis)
    return EffectPosterior(total, columns @ coefficients)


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


def of_levels(bins: Histogram) -> EffectPosterior:
    """A random effect for each level."""
    spread = 1 + CURVE_VARIANCES[:, None] * bins.information
    variance = CURVE_VARIANCES[:, None] / spread
    left_over = np.maximum(1 - variance @ bins.overlap**2, 1e-12)
    shift = variance @ (bins.gradient * bins.overlap) / left_over
    effects = variance * (bins.gradient + shift[:, None] * bins.overlap)
    cost = np.log(spread).sum(axis=1) + np.log(left_over)
    logs = LOG_SIZE_PRIOR + (effects @ bins.gradient - cost) / 2
    total = float(np.logaddexp.reduce(logs))
    return EffectPosterior(total, np.exp(logs - total) @ effects)


def of_coefficients(
    gram: Floats, gradient: Floats, basis: SmoothBasis | None = None
) -> tuple[float, Floats]:
    """The evidence for, and the mean of, coefficients that share one normal prior.

    With a ``basis``, the coefficients of just one of its length scales are present.
    """
    starts = np.array([0, len(gradient)]) if basis is None else basis.starts
    log_prior = np.zeros(1) if basis is None else basis.log_prior
    logs = log_prior[:, None] + LOG_SIZE_PRIOR
    means = np.zeros((len(CURVE_VARIANCES), len(gradient)))
    _solve_blocks(gram, gradient, starts, CURVE_VARIANCES, np.empty_like(gram), logs, means)
    total = float(np.logaddexp.reduce(logs, axis=None))
    shares = np.exp(logs - total).repeat(starts[1:] - starts[:-1], axis=0)
    return total, np.einsum("ij,ji->i", shares, means)


def _one_of(
    gradient: Floats, information: Floats, log_prior: Floats | None = None
) -> tuple[float, Floats]:
    """The evidence that one of these atoms is present, and the expected size of each."""
    if log_prior is None:
        log_prior = np.full(len(gradient), -math.log(len(gradient)))
    sizes = np.zeros(len(gradient))
    priors = (log_prior, ATOM_VARIANCES, LOG_SIZE_PRIOR)
    return _average_atoms(gradient, information, *priors, NEGLIGIBLE_NATS, sizes), sizes


@kernel
def _average_atoms(
    gradient: Floats,
    information: Floats,
    log_prior: Floats,
    variances: Floats,
    log_size_prior: Floats,
    negligible: float,
    sizes: Floats,
) -> float:
    widest = 1 / variances[-1]
    best = -math.inf
    for atom in range(len(sizes)):
        sizes[atom] = log_prior[atom] + 0.5 * gradient[atom] ** 2 / (information[atom] + widest)
        best = max(best, sizes[atom])
    total = 0.0
    for atom in range(len(sizes)):
        matters, sizes[atom] = sizes[atom] > best - negligible, 0
        for scale in range(len(variances) if matters else 0):
            spread = 1 + variances[scale] * information[atom]
            mean = variances[scale] * gradient[atom] / spread
            log_odds = 0.5 * mean * gradient[atom] + log_prior[atom] + log_size_prior[scale]
            share = math.exp(log_odds - best) / math.sqrt(spread)
            total += share
            sizes[atom] += share * mean
    total = max(total, 1e-300)
    for atom in range(len(sizes)):
        sizes[atom] /= total
    return best + math.log(total)


@kernel
def _solve_blocks(
    gram: Floats,
    gradient: Floats,
    starts: Ints,
    variances: Floats,
    work: Floats,
    logs: Floats,
    means: Floats,
) -> None:
    """Gaussian elimination of each diagonal block under each prior variance.

    The blocks are so small that calls to LAPACK would cost more than the arithmetic.
    """
    for block in range(len(starts) - 1):
        first, end = starts[block], starts[block + 1]
        for scale in range(len(variances)):
            mean = means[scale]
            for i in range(first, end):
                mean[i] = gradient[i]
                for j in range(i, end):
                    work[i, j] = gram[i, j]
            for i in range(first, end):
                pivot = work[i, i] = max(work[i, i], 0) + 1 / variances[scale]
                fit = mean[i] ** 2 / pivot - math.log(pivot * variances[scale])
                logs[block, scale] += fit / 2
                for j in range(i + 1, end):
                    factor = work[i, j] / pivot
                    mean[j] -= factor * mean[i]
                    source, target = work[i, j:end], work[j, j:end]
                    for k in range(end - j):
                        target[k] -= factor * source[k]
            for i in range(end - 1, first - 1, -1):
                for j in range(i + 1, end):
                    mean[i] -= work[i, j] * mean[j]
                mean[i] /= work[i, i]
