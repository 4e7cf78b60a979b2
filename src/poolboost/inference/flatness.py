"""Directions in which the likelihood is flat at its top, so that no estimate is determined."""

from dataclasses import dataclass

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.inference.newton import complement
from poolboost.inference.objective import Fit, Objective, complete_information

# A climb runs until the rows on a tail have residuals near 1e-11.
_INFLUENTIAL = 1e-8
_NO_INFORMATION = 1e-5
# As a share of what the true statuses would tell.
_RIDGE = 1e-7
_NO_PART = 1e-7


@dataclass(frozen=True)
class Flatness:
    """Orthonormal directions in parameter space, as columns.

    Along ``tails`` only rows move that no longer matter, mostly because their risk has gone to 0
    or 1: that is separation. Along ``ridges`` risks trade against one another, or against an
    accuracy, and leave every result as likely as before.
    """

    tails: Floats
    ridges: Floats

    @property
    def directions(self) -> Floats:
        return np.hstack([self.tails, self.ridges])


def has_part(contrasts: Floats, directions: Floats) -> Bools:
    """Which rows of ``contrasts`` change along some of the directions."""
    moved = np.linalg.norm(contrasts @ directions, axis=1)
    return np.asarray(moved > _NO_PART * np.linalg.norm(contrasts, axis=1))


def flatness_at(objective: Objective, peak: Fit) -> Flatness:
    none = np.empty((objective.size, 0))
    if np.linalg.eigvalsh(peak.information)[0] > 0.05:
        return Flatness(none, none)
    width, columns = objective.width, objective.columns
    information = objective.information(peak.point)

    influential = columns[np.abs(peak.point.residual) > _INFLUENTIAL]
    triangle = np.linalg.qr(np.vstack([influential, np.zeros((width, width))]), mode="r")
    _, lengths, axes = np.linalg.svd(triangle)
    idle = np.eye(objective.size, width) @ axes[lengths < 1e-7 * np.sqrt(len(columns))].T
    values, axes = np.linalg.eigh(idle.T @ information @ idle)
    tails = idle @ axes[:, values < _NO_INFORMATION]

    rest = complement(tails)
    values, axes = np.linalg.eigh(rest.T @ information @ rest)
    axes = rest @ axes
    weights = complete_information(objective.tests, peak.point.score, objective.link)
    complete = weights @ (columns @ axes[:width]) ** 2
    complete += objective.tests.test_repeats.sum() * (axes[width:] ** 2).sum(axis=0)
    return Flatness(tails, axes[:, values <= _RIDGE * complete])


def limits_of(contrasts: Floats, objective: Objective, peak: Fit, flat: Flatness) -> Floats:
    """For each contrast: its estimate, an infinity, or NaN where not even a sign is determined."""
    estimates = contrasts @ peak.parameters
    unbounded = has_part(contrasts, flat.tails)
    if unbounded.any():
        cone = _outward(objective, peak, flat.tails)
        for which in np.flatnonzero(unbounded):
            part = contrasts[which] @ flat.tails
            rises, falls = (_can_grow(way * part, cone) for way in (1, -1))
            estimates[which] = np.nan if rises == falls else np.inf if rises else -np.inf
    estimates[has_part(contrasts, flat.ridges) & ~unbounded] = np.nan
    return estimates


def _outward(objective: Objective, peak: Fit, tails: Floats) -> Floats:
    """One row for each way in which a risk of 0 or 1 must not be undone: ``cone @ move >= 0``."""
    link, score = objective.link, peak.point.score
    log_none = objective.tests.sizes * link.log_complement(score)
    side = (log_none < np.log(_NO_INFORMATION)).astype(float) - (log_none > -_NO_INFORMATION)
    cone = side[:, None] * (objective.columns @ tails[: objective.width])
    lengths = np.linalg.norm(cone, axis=1)
    cone = cone[lengths > 1e-6] / lengths[lengths > 1e-6, None]
    return np.asarray(cone[np.unique(cone.round(9) + 0.0, axis=0, return_index=True)[1]])


def _can_grow(part: Floats, cone: Floats) -> bool:
    """By Farkas' lemma it can, unless its negative is a positive mix of the cone's rows."""
    from scipy.optimize import nnls

    if not len(cone):
        return True
    return bool(nnls(cone.T, -part / np.linalg.norm(part), maxiter=50 * len(cone))[1] > 1e-7)
