"""Newton's method for any log-likelihood: to a local maximum, or to a limit at infinity."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from poolboost.arrays import Floats
from poolboost.inference.curvature import information_of

# Twice the gain that a further step promises. The parameters are then within 3e-6 standard
# errors, and the last step squares that.
_SETTLED = 1e-11
# What is accepted where rounding, or belief propagation's own tolerance, stops the climb sooner.
_NEARLY_SETTLED = 1e-6
_MAX_STEPS = 400
_MAX_IDLE_STEPS = 25
_SADDLE = -1e-7
_ON_A_BOUNDARY, _OFF_A_BOUNDARY = 1e-3, 0.01


@dataclass(frozen=True)
class Point:
    """A log-likelihood at some parameters. Its value is -inf where they are impossible."""

    parameters: Floats
    value: float
    gradient: Floats


P = TypeVar("P", bound=Point)


def blocks_of(**sizes: int) -> dict[str, slice]:
    """Consecutive named blocks of parameters, as in ``blocks_of(coefficients=3, assay=1)``."""
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


class Surface(ABC, Generic[P]):
    """A function to maximise, of unbounded parameters on about the scale of a score.

    A parameter with a boundary enters through an even function, as a standard deviation does
    through its square, so that the boundary is an ordinary stationary point.
    """

    blocks: dict[str, slice]
    n_terms: int = 1000
    """About how many terms the value sums, which sets its rounding error."""

    @abstractmethod
    def at(self, parameters: Floats) -> P: ...

    def information(self, point: P) -> Any:
        """Minus the Hessian: an array or, for many parameters, a factorisation with ``solve``."""
        return information_of(lambda parameters: self.at(parameters).gradient, point.parameters)

    def reach(self, point: P, step: Floats) -> float:
        """The largest multiple of a step to allow, lest it leap onto a flat tail and stay."""
        return 1 / max(float((np.abs(step) / (2 + np.abs(point.parameters))).max()), 1e-12)

    def folded(self, parameters: Floats) -> Floats:
        """The same model, with each parameter that has a boundary on its usual side."""
        return parameters

    def off_boundaries(self, parameters: Floats) -> Floats | None:
        """A little inside any boundary that they lie on, where no slope would lead away."""
        bounded = self.folded(-np.ones(self.size)) > 0
        stuck = bounded & (np.abs(parameters) < _ON_A_BOUNDARY)
        return np.where(stuck, _OFF_A_BOUNDARY, parameters) if stuck.any() else None

    @property
    def size(self) -> int:
        return max(int(block.stop) for block in self.blocks.values())

    def axis(self, block: str, which: int = 0) -> Floats:
        """The contrast that picks out one parameter of a block."""
        return np.eye(1, self.size, self.blocks[block].start + which).ravel()


@dataclass(frozen=True)
class Peak(Generic[P]):
    """Where a climb ended."""

    point: P
    information: Any
    converged: bool

    @property
    def value(self) -> float:
        return self.point.value

    @property
    def parameters(self) -> Floats:
        return self.point.parameters


def complement(directions: Floats) -> Floats:
    """An orthonormal basis of what is orthogonal to some independent columns."""
    return np.asarray(np.linalg.qr(directions, mode="complete")[0][:, directions.shape[1] :])


def climb(
    surface: Surface[P],
    start: Floats,
    *,
    free: Floats | None = None,
    curvature: Any = None,
    known: Peak[P] | None = None,
    confirm: bool = True,
    max_steps: int = _MAX_STEPS,
    tolerance: float = _SETTLED,
) -> Peak[P]:
    """Never step down. The curvature gets cheap BFGS updates for as long as they predict well.

    Only the span of the orthonormal columns of ``free`` is searched. ``curvature`` is a guess at
    the information. A climb that reaches the quadratic top of a ``known`` peak ends there.
    Without ``confirm``, the end is judged by the updated guess, which the peak then holds.
    A factorisation takes no ``free``, and is kept for as long as the steps shrink quickly.
    """
    point = surface.at(start)
    if point.value == -np.inf:
        return Peak(point, np.eye(surface.size), False)
    if free is not None and free.shape[1] == 0:
        return Peak(point, np.eye(surface.size), True)
    rounding = 1e-15 * (surface.n_terms + 10 * abs(point.value))
    idle, promise = 0, np.inf
    for _ in range(max_steps):
        fresh = curvature is None
        if curvature is None:
            curvature = surface.information(point)
        step, downhill = _newton_step(point, curvature, free)
        promise, before = float(step @ point.gradient), promise
        if not (fresh or isinstance(curvature, np.ndarray)) and promise > before / 10:
            curvature = None
            continue
        done = promise < tolerance or idle > _MAX_IDLE_STEPS
        moved = None if done else _line_search(surface, point, step, rounding)
        if moved is None and not fresh and (confirm or promise >= tolerance):
            curvature = None
            continue
        if moved is None and downhill is not None:
            moved = _leave_saddle(surface, point, downhill)
        if moved is None:
            last = surface.at(point.parameters + min(1, surface.reach(point, step)) * step)
            point = last if last.value >= point.value - rounding else point
            return Peak(point, curvature, promise < _NEARLY_SETTLED)
        if known is not None and _on_top_of(known, moved):
            return known
        idle = idle + 1 if moved.value - point.value <= rounding else 0
        if isinstance(curvature, np.ndarray):
            curvature = None if downhill is not None else _updated(curvature, point, moved)
        point = moved
    return Peak(point, surface.information(point), promise < _NEARLY_SETTLED)


def _newton_step(point: Point, curvature: Any, free: Floats | None) -> tuple[Floats, Floats | None]:
    """The step, and the direction in which the surface curves upward most, if there is one."""
    if not isinstance(curvature, np.ndarray):
        return curvature.solve(point.gradient), None
    values, axes = np.linalg.eigh(curvature if free is None else free.T @ curvature @ free)
    if free is not None:
        axes = free @ axes
    slopes = point.gradient @ axes
    radius = 3 + np.abs(point.parameters).max()
    sizes = np.abs(values)
    sizes = np.maximum(np.maximum(sizes, np.abs(slopes) / radius), 1e-14 * sizes.max() + 1e-20)
    return axes @ (slopes / sizes), axes[:, 0] if values[0] < _SADDLE else None


def _line_search(surface: Surface[P], point: P, step: Floats, rounding: float) -> P | None:
    reach, promise = surface.reach(point, step), float(step @ point.gradient)
    length = min(1.0, reach)
    for _ in range(20):
        moved = surface.at(point.parameters + length * step)
        if moved.value >= point.value + 1e-4 * length * promise - rounding:
            break
        length /= 3
    else:
        return None
    # On a tail Newton's steps are all of one length, and the slope stays well above zero.
    while 1 <= length <= reach / 2 and step @ moved.gradient > 0.3**length * promise > 0:
        length *= 2
        further = surface.at(point.parameters + length * step)
        if further.value <= moved.value:
            break
        moved = further
    return moved


def _leave_saddle(surface: Surface[P], point: P, direction: Floats) -> P | None:
    reach = surface.reach(point, direction)
    for length in reach * 0.25 ** np.arange(6):
        trials = [surface.at(point.parameters + way * length * direction) for way in (1, -1)]
        best = max(trials, key=lambda trial: trial.value)
        if best.value > point.value + 1e-9:
            return best
    return None


def _updated(curvature: Floats, before: Point, after: Point) -> Floats | None:
    """The BFGS update, or None where the curvature was too far out to be worth correcting."""
    step, change = after.parameters - before.parameters, before.gradient - after.gradient
    expected = curvature @ step
    bend, expected_bend = float(step @ change), float(step @ expected)
    if not 0 < 0.7 * expected_bend < bend < 1.4 * expected_bend:
        return None
    return np.asarray(
        curvature + change[:, None] * (change / bend) - expected[:, None] * expected / expected_bend
    )


def _on_top_of(peak: Peak[P], point: Point) -> bool:
    offset = point.parameters - peak.parameters
    drop = float(offset @ peak.information @ offset) / 2
    near = drop < 1 and np.abs(offset).max() < 0.25
    return bool(near and abs(peak.value - point.value - drop) < 0.2 * drop)
