"""Solve for a profile limit and the other parameters together (Venzon and Moolgavkar).

Each step goes to the limit of a quadratic model. Its curvature is one that all limits share, with
BFGS corrections, so a limit costs about ten gradients and no factorisation.
"""

from typing import TypeAlias

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.inference.surface import P, Surface
from poolboost.inference.targets import Target

_MAX_STEPS = 80
_SETTLED = 1e-11
_Corrections: TypeAlias = list[tuple[Floats, Floats]]


def direct_limit(
    surface: Surface[P],
    target: Target,
    start: P,
    spread: Floats,
    floor: float,
    box: tuple[Floats, Floats] | None = None,
) -> tuple[float, P] | None:
    """The largest target at which the surface reaches ``floor``, and the fit there.

    ``spread`` is about the inverse of the information, and nothing moves in its null space. A
    ``box`` bounds the parameters; the target must then be one of them, or its negative. None if
    the steps do not settle.
    """
    point, slope = start, target.at(start.parameters)[1]
    corrections: _Corrections = []
    free = np.ones(len(slope), np.bool_)
    for _ in range(_MAX_STEPS):
        at, gradient, on_edge = point.parameters, point.gradient, False
        if box is not None:
            free = (slope != 0) | ~_pressed(at, gradient, box)
            on_edge = bool(_pressed(at, slope, box).any())
            if on_edge and point.value >= floor:
                return target.at(at)[0], point
        to_top, outward = _solved(spread, corrections, np.column_stack([gradient, slope]), free).T
        room = 2 * (point.value - floor) + gradient @ to_top
        if not slope @ outward > 0:
            return None
        multiplier = np.sqrt(max(room, 0) / (slope @ outward))
        if on_edge:
            multiplier = min(multiplier, -(slope @ to_top) / (slope @ outward))
        step, force = to_top + multiplier * outward, gradient + multiplier * slope
        if step @ force < _SETTLED:
            return (target.at(at + step)[0], point) if room > 0 and not on_edge else None
        step *= min(1, surface.reach(point, step))
        for _ in range(12):
            moved = surface.at(at + step if box is None else np.clip(at + step, *box))
            # An overshoot is put right by the next step, unless it is far.
            if moved.value > min(floor, point.value) - (2 if point.value > floor - 1 else 0):
                break
            step /= 2
        else:
            return None
        point, slope = moved, target.at(moved.parameters)[1]
        corrections.append((point.parameters - at, force - point.gradient - multiplier * slope))
    return None


def _pressed(parameters: Floats, direction: Floats, box: tuple[Floats, Floats]) -> Bools:
    """Which parameters are at a bound that the direction would take them through."""
    return ((parameters <= box[0]) & (direction < 0)) | ((parameters >= box[1]) & (direction > 0))


def _solved(spread: Floats, corrections: _Corrections, vectors: Floats, free: Bools) -> Floats:
    """The BFGS-corrected inverse times some vectors, in the free parameters alone.

    This is the compact form of Byrd, Nocedal and Schnabel.
    """
    vectors = vectors * free[:, None]
    steps, changes = np.reshape(corrections, (-1, 2, len(free))).transpose(1, 0, 2) * free
    bends = np.einsum("ij,ij->i", steps, changes)
    steps, changes, bends = steps[bends > 0], changes[bends > 0], bends[bends > 0]
    unwind = np.linalg.inv(np.triu(steps @ changes.T))
    weights = unwind @ (steps @ vectors)
    solved = free[:, None] * (spread @ (vectors - changes.T @ weights))
    return np.asarray(solved + steps.T @ (unwind.T @ (bends[:, None] * weights - changes @ solved)))
