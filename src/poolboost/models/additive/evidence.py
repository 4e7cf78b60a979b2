"""Weigh every shape of one feature against a histogram, and average them by their evidence.

An effect's size has a normal prior at each of several scales, and the log-likelihood is taken as
quadratic, so Bayes factors against "no effect" and posterior means have closed forms. The arrays
are so small that NumPy would spend longer on its calls than on the arithmetic, and would hold the
interpreter's lock meanwhile.
"""

import math
from typing import NamedTuple

import numpy as np

from poolboost.arrays import Floats
from poolboost.likelihood.compiling import kernel, summing_kernel
from poolboost.models.additive.histogram import Histogram
from poolboost.models.additive.shapes import Atoms, SmoothBasis

# Prior variances, in log-odds: of an atom's rise, and of a whole curve about its mean.
ATOM_VARIANCES = np.array([0.2, 0.4, 0.8, 1.6, 3.2]) ** 2
CURVE_VARIANCES = np.array([0.1, 0.2, 0.4, 0.8, 1.6]) ** 2
LOG_SIZE_PRIOR = np.log([0.2, 0.3, 0.3, 0.15, 0.05])
N_SIZES = len(LOG_SIZE_PRIOR)
SLOPE_VARIANCE = 0.3**2
# Shapes whose log-odds are this far behind the best add nothing to the average.
NEGLIGIBLE_LOG_ODDS = 12.0


class EffectPosterior(NamedTuple):
    """A log Bayes factor, and the posterior mean of the effect were there one."""

    log_evidence: float
    effect: Floats


def mixture(parts: list[tuple[float, EffectPosterior]]) -> EffectPosterior:
    """Average posteriors, each given with its prior weight."""
    priors = np.array([prior for prior, _ in parts])
    logs = np.log(priors / priors.sum()) + [part.log_evidence for _, part in parts]
    total, effect = _average(logs, np.array([part.effect.ravel() for _, part in parts]))
    return EffectPosterior(total, effect.reshape(parts[0][1].effect.shape))


def size_cost(slope: float, curvature: float) -> float:
    """The log evidence that an effect of known shape, rising by one, loses to its unknown size."""
    log_evidence, (size,) = one_of(np.array([slope]), np.array([curvature]), np.zeros(1))
    return float(size * slope - size**2 * curvature / 2 - log_evidence)


@kernel
def of_any_shape(
    atoms: Atoms, basis: SmoothBasis, line: Floats, priors: Floats, bins: Histogram
) -> tuple[EffectPosterior, Floats]:
    """The average over four kinds of shape with these ``priors``, and each kind's log posterior.

    They are thresholds, other atoms, curves, and thresholds on a slope.
    """
    thresholds = of_thresholds(bins, np.zeros(len(line)))
    # Without prior weight, as in a product's factor, anything can stand in for the last kind.
    sloped = of_thresholds(bins, line) if priors[-1] else thresholds
    kinds = thresholds, of_atoms(atoms, bins), of_curves(basis, bins), sloped
    logs, effects = np.zeros(len(kinds)), np.zeros((len(kinds), len(line)))
    for kind, found in enumerate(kinds):
        logs[kind] = math.log(priors[kind]) + found.log_evidence
        _add_to(effects[kind], 1.0, found.effect)
    return _average(logs, effects), logs


@kernel
def of_atoms(atoms: Atoms, bins: Histogram) -> EffectPosterior:
    gradient, information = np.zeros(len(atoms.values)), np.zeros(len(atoms.values))
    for atom in range(len(gradient)):
        gradient[atom] = _dot(atoms.values[atom], bins.gradient)
        shared = _dot(atoms.values[atom], bins.overlap)
        information[atom] = _dot(atoms.squares[atom], bins.information) - shared * shared
    total, sizes = one_of(gradient, information, atoms.log_prior)
    return EffectPosterior(total, _combined(sizes, atoms.values))


@kernel
def of_thresholds(bins: Histogram, line: Floats) -> EffectPosterior:
    """The bins below a threshold, or those above it, apart from the rest and from blanks.

    Unless the ``line`` is zero, it has a slope on that as well, which is integrated out first.
    """
    n_bins, n_cuts = len(line), len(line) - 2
    with_line, shared = np.zeros(n_bins), _dot(bins.overlap, line)
    for at in range(n_bins):
        with_line[at] = bins.information[at] * line[at] - bins.overlap[at] * shared
    precision = _dot(with_line, line) + 1 / SLOPE_VARIANCE
    slope = _dot(bins.gradient, line) / precision
    of_line = (slope * slope * precision - math.log(precision * SLOPE_VARIANCE)) / 2

    # Each side's atoms grow by one bin at a time, from its own end of the axis.
    gradient, information = np.zeros(2 * n_cuts), np.zeros(2 * n_cuts)
    for side in range(2):
        residual = weight = on_level = on_line = 0.0
        for cut in range(n_cuts):
            at = n_cuts - cut if side else cut
            residual += bins.gradient[at] - slope * with_line[at]
            weight += bins.information[at]
            on_level += bins.overlap[at]
            on_line += with_line[at]
            gradient[side * n_cuts + cut] = residual
            information[side * n_cuts + cut] = weight - on_level**2 - on_line**2 / precision
    total, sizes = one_of(gradient, information, np.zeros(2 * n_cuts))
    effect = np.zeros(n_bins)
    for side in range(2):
        level = 0.0
        for cut in range(n_cuts - 1, -1, -1):
            level += sizes[side * n_cuts + cut]
            effect[n_cuts - cut if side else cut] += level
    _add_to(effect, slope - _dot(with_line, effect) / precision, line)
    return EffectPosterior(total - math.log(2 * n_cuts) + of_line, effect)


def of_single_levels(bins: Histogram) -> EffectPosterior:
    """One level apart from all the others."""
    log_prior = np.full(len(bins.gradient), -math.log(len(bins.gradient)))
    return one_of(bins.gradient, bins.information - bins.overlap**2, log_prior)


def of_levels(bins: Histogram) -> EffectPosterior:
    """A random effect for each level."""
    spread = 1 + CURVE_VARIANCES[:, None] * bins.information
    variance = CURVE_VARIANCES[:, None] / spread
    left_over = np.maximum(1 - variance @ bins.overlap**2, 1e-12)
    shift = variance @ (bins.gradient * bins.overlap) / left_over
    effects = variance * (bins.gradient + shift[:, None] * bins.overlap)
    cost = np.log(spread).sum(axis=1) + np.log(left_over)
    return _average(LOG_SIZE_PRIOR + (effects @ bins.gradient - cost) / 2, effects)


@kernel
def of_curves(basis: SmoothBasis, bins: Histogram) -> EffectPosterior:
    """A Gaussian process at each of the basis's length scales."""
    n_scales, n_bins = len(basis.log_prior), len(bins.gradient)
    logs, effects, weighted = np.zeros(n_scales), np.zeros((n_scales, n_bins)), np.zeros(n_bins)
    for scale in range(n_scales):
        curves = basis.curves[basis.starts[scale] : basis.starts[scale + 1]]
        gram, gradient = np.zeros((len(curves), len(curves))), np.zeros(len(curves))
        for i in range(len(curves)):
            gradient[i], shared = _dot(curves[i], bins.gradient), _dot(curves[i], bins.overlap)
            for at in range(n_bins):
                weighted[at] = bins.information[at] * curves[i, at] - bins.overlap[at] * shared
            for j in range(i, len(curves)):
                gram[i, j] = _dot(weighted, curves[j])
        log_evidence, coefficients = of_coefficients(gram, gradient)
        logs[scale] = basis.log_prior[scale] + log_evidence
        _add_to(effects[scale], 1.0, _combined(coefficients, curves))
    return _average(logs, effects)


@kernel
def of_coefficients(gram: Floats, gradient: Floats) -> EffectPosterior:
    """Coefficients that share one normal prior, by Gaussian elimination of the upper triangle."""
    count = len(gradient)
    logs, means, work = np.zeros(N_SIZES), np.zeros((N_SIZES, count)), np.zeros((count, count))
    for size in range(N_SIZES):
        mean, variance = means[size], CURVE_VARIANCES[size]
        logs[size] = LOG_SIZE_PRIOR[size]
        for i in range(count):
            mean[i] = gradient[i]
            for j in range(i, count):
                work[i, j] = gram[i, j]
        for i in range(count):
            pivot = work[i, i] = max(work[i, i], 0.0) + 1 / variance
            logs[size] += (mean[i] ** 2 / pivot - math.log(pivot * variance)) / 2
            for j in range(i + 1, count):
                factor = work[i, j] / pivot
                mean[j] -= factor * mean[i]
                _add_to(work[j, j:], -factor, work[i, j:])
        for i in range(count - 1, -1, -1):
            mean[i] = (mean[i] - _dot(work[i, i + 1 :], mean[i + 1 :])) / work[i, i]
    return _average(logs, means)


@kernel
def one_of(gradient: Floats, information: Floats, log_prior: Floats) -> EffectPosterior:
    """The evidence that one of these atoms is present, and the expected size of each."""
    sizes, best, total = np.zeros(len(gradient)), -math.inf, 0.0
    for atom in range(len(sizes)):
        widest = information[atom] + 1 / ATOM_VARIANCES[-1]
        sizes[atom] = log_prior[atom] + 0.5 * gradient[atom] ** 2 / widest
        best = max(best, sizes[atom])
    for atom in range(len(sizes)):
        matters, sizes[atom] = sizes[atom] > best - NEGLIGIBLE_LOG_ODDS, 0
        for size in range(N_SIZES if matters else 0):
            spread = 1 + ATOM_VARIANCES[size] * information[atom]
            mean = ATOM_VARIANCES[size] * gradient[atom] / spread
            log_odds = 0.5 * mean * gradient[atom] + log_prior[atom] + LOG_SIZE_PRIOR[size]
            share = math.exp(log_odds - best) / math.sqrt(spread)
            total += share
            sizes[atom] += share * mean
    total = max(total, 1e-300)
    for atom in range(len(sizes)):
        sizes[atom] /= total
    return EffectPosterior(best + math.log(total), sizes)


@kernel
def _average(logs: Floats, effects: Floats) -> EffectPosterior:
    """Of the rows of ``effects``, given the logs of their priors times their evidence."""
    best, total, effect = -math.inf, 0.0, np.zeros(effects.shape[1])
    for each in logs:
        best = max(best, each)
    for each in logs:
        total += math.exp(each - best)
    for row in range(len(logs)):
        _add_to(effect, math.exp(logs[row] - best) / total, effects[row])
    return EffectPosterior(best + math.log(total), effect)


@kernel
def _combined(weights: Floats, rows: Floats) -> Floats:
    total = np.zeros(rows.shape[1])
    for row in range(len(rows)):
        if weights[row]:
            _add_to(total, weights[row], rows[row])
    return total


@kernel
def _add_to(total: Floats, weight: float, values: Floats) -> None:
    for at in range(len(total)):
        total[at] += weight * values[at]


@summing_kernel
def _dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for at in range(len(x)):
        total += x[at] * y[at]
    return total
