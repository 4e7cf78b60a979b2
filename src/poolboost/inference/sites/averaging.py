"""Risks averaged over a normal effect on the scale of the link."""

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.likelihood.links import Link


def normal_nodes(sd: float) -> tuple[Floats, Floats]:
    """Standard normal nodes and weights for averaging any link's risk, to about seven digits.

    They are evenly spaced: Gauss-Hermite nodes miss the bend of the link when the SD is large.
    """
    if sd == 0:
        return np.zeros(1), np.ones(1)
    spacing = min(0.9, 0.55 / sd)
    count = np.ceil((6 + min(sd, 3)) / spacing)
    nodes = spacing * np.arange(-count, count + 1)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


def mean_risk(link: Link, score: Floats, variance: Floats | float) -> Floats:
    """E[risk] over an effect with this variance. It is above the risk at a typical site."""
    sd, total = np.sqrt(variance), np.zeros(np.shape(score))
    for node, weight in zip(*normal_nodes(float(np.max(sd, initial=0))), strict=True):
        total += weight * link.risk(score + sd * node)
    return np.minimum(total, 1)


def mean_risk_slopes(
    link: Link, score: Floats, variance: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """`mean_risk`, and its derivatives in the score and in any variance above zero."""
    sd, (by_score, by_sd) = np.sqrt(variance), np.zeros((2, *np.shape(score)))
    for node, weight in zip(*normal_nodes(float(np.max(sd, initial=0))), strict=True):
        slope = weight * np.exp(link.log_slope(score + sd * node))
        by_score += slope
        by_sd += node * slope
    return mean_risk(link, score, variance), by_score, by_sd / (2 * sd + 1e-300)


def marginal_score(link: Link, score: Floats, variance: Floats | float) -> Floats:
    """The score of `mean_risk`, finite wherever ``score`` is."""
    risk = mean_risk(link, score, variance)
    return np.where((risk > 0) & (risk < 1 - 1e-12), link.score(risk), score)


def intraclass_correlation(
    link: Link, score: Floats, weights: Ints, shared: float, unshared: float
) -> float:
    """Var(site prevalence) / (p (1 - p)), for sites that each hold this mix of scores.

    ``shared`` is the variance of the effects that a site's specimens have in common, and
    ``unshared`` that of the others.
    """
    bins = np.unique(np.round(score * 50), return_inverse=True)[1]
    shares = np.bincount(bins, weights)
    centres = np.bincount(bins, weights * score) / shares
    nodes, chances = normal_nodes(2 * np.sqrt(shared))
    risks = mean_risk(link, centres + np.sqrt(shared) * nodes[:, None], unshared)
    prevalences = risks @ shares / shares.sum()
    mean = chances @ prevalences
    return float(chances @ (prevalences - mean) ** 2 / (mean * (1 - mean)))
