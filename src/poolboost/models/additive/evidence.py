"""Weigh every shape against a histogram, and average them by their evidence.

In each bin the log-likelihood of an effect ``f`` is taken as ``pull f - weight f^2 / 2``. The
effect's size has a normal prior at each of several scales, so Bayes factors against "no effect"
and posterior means have closed forms. The intercept is free: ``pull`` sums to zero, and shapes are
centred by ``weight``.
"""

from dataclasses import dataclass

import numpy as np

from poolboost.arrays import Floats
from poolboost.models.additive.shapes import Atoms

# Prior variances, in log-odds: of an atom's rise, and of a whole curve about its mean.
ATOM_VARIANCES = np.array([0.2, 0.4, 0.8, 1.6, 3.2])[:, None] ** 2
CURVE_VARIANCES = np.array([0.1, 0.2, 0.4, 0.8, 1.6])[:, None] ** 2
LOG_SIZE_PRIOR = np.log([0.2, 0.3, 0.3, 0.15, 0.05])
# Atoms this many nats behind the best one add nothing to the average.
HOPELESS = 12.0


@dataclass(frozen=True)
class Finding:
    """A log Bayes factor, and the posterior mean of the effect in each bin were there one."""

    log_evidence: float
    effect: Floats


def mixture(findings: list[tuple[float, Finding]]) -> Finding:
    """Average findings, each given with its prior weight."""
    priors = np.array([prior for prior, _ in findings])
    total, shares = _normalise(
        np.log(priors / priors.sum()) + [finding.log_evidence for _, finding in findings]
    )
    effects = [share * finding.effect for share, (_, finding) in zip(shares, findings, strict=True)]
    return Finding(total, np.sum(effects, axis=0))


def of_atoms(atoms: Atoms, pull: Floats, weight: Floats) -> Finding:
    information = atoms.squares @ weight - (atoms.values @ weight) ** 2 / weight.sum()
    total, sizes = _sizes(atoms.values @ pull, information, atoms.log_prior)
    return Finding(total, sizes @ atoms.values)


def of_products(left: Atoms, right: Atoms, pull: Floats, weight: Floats) -> Finding:
    """Each atom of one axis times each of the other: corners, slopes that vary, hot spots."""
    score, information = products(left, right, pull, weight)
    log_prior = left.log_prior[:, None] + right.log_prior
    total, sizes = _sizes(score.ravel(), information.ravel(), log_prior.ravel())
    return Finding(total, left.values.T @ sizes.reshape(score.shape) @ right.values)


def products(left: Atoms, right: Atoms, pull: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The score and the information of every product of atoms."""
    information = left.squares @ weight @ right.squares.T
    information -= (left.values @ (weight / np.sqrt(weight.sum())) @ right.values.T) ** 2
    return left.values @ pull @ right.values.T, information


def rough_log_evidence(score: Floats, information: Floats) -> Floats:
    """A cheap stand-in for the Bayes factor, good enough to rank atoms."""
    return 0.5 * score**2 / (information + 1)


def of_curve(basis: Floats, pull: Floats, weight: Floats) -> Finding:
    mean = weight @ basis
    gram = basis.T @ (weight[:, None] * basis) - np.outer(mean, mean / weight.sum())
    total, coefficients = of_process(gram, pull @ basis)
    return Finding(total, basis @ coefficients)


def of_surface(left: Floats, right: Floats, pull: Floats, weight: Floats) -> Finding:
    """A smooth interaction: the product of two processes, each given by its basis."""
    a, b = left.shape[1], right.shape[1]
    left_pairs = (left[:, :, None] * left[:, None, :]).reshape(len(left), -1)
    right_pairs = (right[:, :, None] * right[:, None, :]).reshape(len(right), -1)
    gram = (left_pairs.T @ weight @ right_pairs).reshape(a, a, b, b).transpose(0, 2, 1, 3)
    mean = (left.T @ weight @ right).ravel()
    gram = gram.reshape(a * b, a * b) - np.outer(mean, mean / weight.sum())
    total, coefficients = of_process(gram, (left.T @ pull @ right).ravel())
    return Finding(total, left @ coefficients.reshape(a, b) @ right.T)


def of_levels(pull: Floats, weight: Floats) -> Finding:
    """A random effect for each level."""
    variance = CURVE_VARIANCES / (1 + CURVE_VARIANCES * weight)
    retained = weight / (1 + CURVE_VARIANCES * weight)
    shift = (variance @ (pull * weight) / retained.sum(axis=1))[:, None]
    effects = variance * (pull + shift * weight)
    cost = np.log1p(CURVE_VARIANCES * weight).sum(axis=1) + np.log(retained.sum(1) / weight.sum())
    total, shares = _normalise(LOG_SIZE_PRIOR + (effects @ pull - cost) / 2)
    return Finding(total, shares @ effects)


def of_single_levels(pull: Floats, weight: Floats) -> Finding:
    """One level apart from all the others."""
    log_prior = np.full(len(pull), -np.log(len(pull)))
    return Finding(*_sizes(pull, weight - weight**2 / weight.sum(), log_prior))


def _sizes(score: Floats, information: Floats, log_prior: Floats) -> tuple[float, Floats]:
    """The evidence that one of these atoms is present, and the expected size of each."""
    rough = rough_log_evidence(score, information) + log_prior
    kept = np.flatnonzero(rough > rough.max() - HOPELESS)
    spread = 1 + ATOM_VARIANCES * np.maximum(information[kept], 0)
    mean = ATOM_VARIANCES * score[kept] / spread
    log_evidence = (mean * score[kept] - np.log(spread)) / 2
    total, shares = _normalise(log_evidence + log_prior[kept] + LOG_SIZE_PRIOR[:, None])
    sizes = np.zeros(len(score))
    sizes[kept] = (shares * mean).sum(axis=0)
    return total, sizes


def of_process(gram: Floats, score: Floats) -> tuple[float, Floats]:
    """The evidence for, and the mean of, coefficients that share one normal prior."""
    information, directions = np.linalg.eigh(gram)
    score = score @ directions
    spread = 1 + CURVE_VARIANCES * np.maximum(information, 0)
    mean = CURVE_VARIANCES * score / spread
    total, shares = _normalise(LOG_SIZE_PRIOR + (mean @ score - np.log(spread).sum(axis=1)) / 2)
    return total, directions @ (shares @ mean)


def _normalise(logs: Floats) -> tuple[float, Floats]:
    largest = logs.max()
    shares = np.exp(logs - largest)
    total = shares.sum()
    return float(largest + np.log(total)), shares / total
