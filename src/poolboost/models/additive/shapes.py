"""The shapes that an effect can take along one axis, and how likely each is beforehand."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from poolboost.arrays import Floats, Ints
from poolboost.models.additive.axes import BinnedAxis

# A smooth curve is a Gaussian process. Its length scales, as shares of the axis, and their priors.
CURVE_SCALES = {0.5: 0.35, 0.25: 0.32, 0.125: 0.23, 0.06: 0.1}
SURFACE_SCALES = {0.5: 0.55, 0.25: 0.3, 0.125: 0.15}
# Directions of a process that hold less than this share of its variance are dropped.
NEGLIGIBLE_VARIANCE = 1e-3


class Atoms(NamedTuple):
    """Fixed shapes, one per row, each rising by about one. Only a size is left to estimate."""

    values: Floats
    squares: Floats
    log_prior: Floats


class SmoothBasis(NamedTuple):
    """The ``curves`` of a process, one per row. Each length scale's begin at its ``starts``."""

    curves: Floats
    starts: Ints
    log_prior: Floats

    @classmethod
    def of(cls, axis: BinnedAxis, scales: dict[float, float]) -> "SmoothBasis":
        # The constant does nothing for a main effect, but a factor of a product needs its level.
        blocks = [np.column_stack([np.ones(len(axis)), smooth_columns(axis, s)]) for s in scales]
        starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
        return cls(np.hstack(blocks).T.copy(), starts, np.log(list(scales.values())))


def atoms(axis: BinnedAxis, *, places: int, centred: bool, thresholds: bool = True) -> Atoms:
    """Lines, thresholds, bends and peaks, the last two at ``places`` evenly spread places."""
    count = len(axis) - 1
    kinds: list[tuple[float, Floats]] = []
    if count > 1 and thresholds:
        sides = np.eye(count) if axis.kind == "category" else np.tri(count - 1, count)
        # Once centred, a side and its complement differ only in where the blanks go.
        both = axis.has_blanks or not centred
        kinds.append((0.35, np.vstack([sides, 1 - sides]) if both else sides))
    if count > 2 and axis.kind != "category":
        apart = axis.position - (np.arange(places)[:, None] + 0.5) / places
        bends = np.vstack([np.maximum(apart, 0), np.maximum(-apart, 0)])
        peaks = [np.exp(-0.5 * (apart / width) ** 2) for width in (0.2, 0.08)]
        waves = np.cos(np.pi * np.arange(2, 5)[:, None] * axis.position)
        kinds += [
            (0.45, lines(axis) / 2),
            (0.08, bends / np.maximum(bends.max(axis=1, keepdims=True), 0.3)),
            (0.08, np.vstack(peaks)),
            (0.04, _standardised(waves, axis.filled) / 2),
        ]
    kinds = [(prior, np.hstack([values, np.zeros((len(values), 1))])) for prior, values in kinds]
    if axis.has_blanks or not kinds:
        kinds.append((0.1, np.eye(1, count + 1, count)))
    values = np.vstack([values for _, values in kinds])
    if centred:
        values -= (values @ axis.shares)[:, None]
    prior = np.concatenate([np.full(len(values), prior / len(values)) for prior, values in kinds])
    return Atoms(values, values**2, np.log(prior / prior.sum()))


def smooth_columns(axis: BinnedAxis, scale: float) -> Floats:
    """Columns that, with standard normal coefficients, draw a centred curve of unit variance.

    They come in order of falling variance. A category's levels are independent.
    """
    count = len(axis) - 1
    if count < 2:
        return np.zeros((count + 1, 0))
    # Evenly spaced basis functions span the process, far more cheaply than its covariance does.
    if axis.kind == "category":
        basis = np.eye(count)
    elif axis.kind == "year-round":
        centres = np.linspace(0, 1, int(2 / scale) + 2, endpoint=False)
        basis = np.exp(-((np.sin(np.pi * (axis.position[:, None] - centres)) / np.pi / scale) ** 2))
    else:
        centres = np.arange(-2 * scale, 1 + 2.2 * scale, scale / 1.5)
        basis = np.exp(-(((axis.position[:, None] - centres) / scale) ** 2))
    basis -= axis.filled @ basis
    variance, directions = np.linalg.eigh(basis.T @ (axis.filled[:, None] * basis))
    total = max(variance.sum(), 1e-300)
    kept = np.flatnonzero(variance > NEGLIGIBLE_VARIANCE * total)[::-1]
    return np.vstack([basis @ directions[:, kept] / np.sqrt(total), np.zeros(len(kept))])


def lines(axis: BinnedAxis) -> Floats:
    """A line in the value and, for a skewed feature, one in its normal score (nearly its log)."""
    spread = (axis.knots - axis.knots[0]) / (axis.knots[-1] - axis.knots[0])
    both = _standardised(np.array([spread, ndtri(axis.ranks)]), axis.filled)
    skewed = (both[0] * both[1]) @ axis.filled < 0.95
    return both[: 1 + int(skewed)]


def _standardised(rows: Floats, shares: Floats) -> Floats:
    centred = rows - (rows @ shares)[:, None]
    return np.asarray(centred / np.sqrt(np.maximum(centred**2 @ shares, 1e-12))[:, None])
