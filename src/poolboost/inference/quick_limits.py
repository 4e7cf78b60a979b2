"""Solve for a profile limit and the other parameters together (Venzon and Moolgavkar).

Each step goes to the limit of a quadratic model. Its curvature is one that all limits share, with
BFGS corrections, so a limit costs about ten gradients and no factorisation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from poolboost.arrays import Bools, Floats
from poolboost.inference.newton import P, Point, Surface
from poolboost.inference.objective import Fit, Objective
from poolboost.inference.scaling import SparseForm

Smooth: TypeAlias = Callable[[Floats], tuple[float, Floats]]
"""Takes the parameters, and gives a quantity and its gradient."""
_Corrections: TypeAlias = list[tuple[Floats, Floats]]
_MAX_STEPS = 80
_SETTLED = 1e-11
# A value that is not rejected this many standard errors out has no limit.
_BOUNDLESS = 1000
_LEAST, _MOST = 1e-12, 1 - 1e-9


@dataclass(frozen=True)
class Target:
    """A contrast or a smooth function, times ``way``, so that each limit is an upper one.

    ``lever`` is a direction along which the quantity takes every value, if one is known.
    """

    quantity: Floats | Smooth
    way: int
    lever: Floats | None = None

    @property
    def linear(self) -> bool:
        return not callable(self.quantity)

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        own = self.quantity
        value, slope = own(parameters) if callable(own) else (float(own @ parameters), own)
        return self.way * value, self.way * slope


def floored_inverse(information: Floats, least: float) -> Floats:
    """The inverse, kept finite by raising each eigenvalue to ``least``."""
    values, axes = np.linalg.eigh(information)
    return np.asarray(axes / np.maximum(values, least) @ axes.T)


def quick_limit(
    surface: Surface[P],
    target: Target,
    start: P,
    spread: Floats,
    floor: float,
    edge: float = np.inf,
    box: tuple[Floats, Floats] | None = None,
) -> tuple[float, P] | None:
    """The largest target at which the surface reaches ``floor``, and the fit there.

    It is infinite if the surface is still that high past ``edge``. ``spread`` is about the inverse
    of the information, and nothing moves in its null space. A ``box`` bounds the parameters; the
    target must then be one of them. None if the steps do not settle.
    """
    point, (value, slope) = start, target.at(start.parameters)
    if box is None:
        edge = min(edge, value + _BOUNDLESS * np.sqrt(abs(slope @ spread @ slope)))
    corrections: _Corrections = []
    free = np.ones(len(slope), np.bool_)
    for _ in range(_MAX_STEPS):
        at, gradient, on_edge = point.parameters, point.gradient, False
        if box is not None:
            free = (slope != 0) | ~_pressed(at, gradient, box)
            on_edge = bool(_pressed(at, slope, box).any())
        if point.value >= floor and (on_edge or value > edge):
            return np.inf, point
        to_top, outward = _solved(spread, corrections, np.column_stack([gradient, slope]), free).T
        room = 2 * (point.value - floor) + gradient @ to_top
        if not slope @ outward > 1e-200:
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
        point, (value, slope) = moved, target.at(moved.parameters)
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


class GroupRisks(Surface[Point]):
    """A model that is one risk for each of many groups, in terms of the risks and squared angles.

    A risk of zero is then a bound, which a group can reach or leave as its pool-mates' risks move.
    As a score it is infinite, and a search must walk out to it again at every trial.
    """

    def __init__(self, objective: Objective, form: SparseForm, peaks: Sequence[Fit]) -> None:
        self._objective, self._count, self.blocks = objective, objective.width, objective.blocks
        self._groups, self._scale = form.basis.indices, form.rotation.diagonal()
        highest = np.where(np.arange(self.size) < self._count, _MOST, (np.pi / 2) ** 2)
        self._box = np.full(self.size, _LEAST), highest
        self._tops = [self._top(objective.folded(peak.parameters)) for peak in peaks]
        self._spread = self._inverse_information(peaks[0])

    @classmethod
    def of(cls, objective: Objective, peaks: Sequence[Fit]) -> "GroupRisks | None":
        """None for any other model."""
        form, with_sites = objective.sparse_form, objective.sds(objective.start).size
        if form is None or with_sites or objective.penalty is not None or objective.offset.any():
            return None
        one_each = (np.diff(form.basis.indptr) == 1).all() and (form.basis.data == 1).all()
        return cls(objective, form, peaks) if one_each else None

    def at(self, parameters: Floats) -> Point:
        link, assay = self._objective.link, self._objective.assay
        score, angles = link.score(parameters[: self._count]), np.sqrt(parameters[self._count :])
        likelihood = assay.likelihood(angles)
        found = likelihood.evaluate(score[self._groups], link, test_posterior=assay.size > 0)
        value, by_score = found.log_likelihood, np.bincount(self._groups, found.gradient)
        gradient: Floats = np.exp(-link.log_slope(score)) * by_score
        if found.test_posterior is not None:
            validated, by_angle = assay.terms(angles, found.test_posterior)
            value, gradient = value + validated, np.append(gradient, by_angle / (2 * angles))
        finite = np.isfinite(value + gradient.sum())
        return Point(parameters, value if finite else -np.inf, gradient)

    def _top(self, parameters: Floats) -> Point:
        risks = self._objective.link.risk(self._scale * parameters[: self._count])
        natural = np.append(risks, parameters[self._count :] ** 2)
        return self.at(np.clip(np.where(natural < 1e-9, 0, natural), *self._box))

    def _inverse_information(self, peak: Fit) -> Floats:
        """By the chain rule, with each parameter on a bound taken apart from the others."""
        top, link, tests = self._tops[0], self._objective.link, self._objective.tests
        inner = (top.parameters > self._box[0]) & (top.parameters < self._box[1])
        by_risk = self._scale * np.exp(link.log_slope(link.score(top.parameters[: self._count])))
        slopes = np.append(by_risk, 2 * peak.parameters[self._count :])
        shares = np.divide(1, slopes, out=np.zeros(self.size), where=inner)
        information = peak.information * np.outer(shares, shares)
        specimens = np.bincount(self._groups, tests.specimens, self.size)
        on_bound = np.maximum(top.gradient**2 / 10, specimens)
        own = np.maximum(np.where(inner, information.diagonal(), on_bound), 1)
        scale = np.outer(own, own) ** -0.5
        correlation = information * scale
        np.fill_diagonal(correlation, 1)
        return np.asarray(floored_inverse(correlation, 1e-3) * scale)

    def limit(self, which: int, way: int, floor: float) -> float | None:
        """Of a group's score, or None if it was not found."""
        target = Target(self.axis("coefficients", which), way)
        found = [
            quick_limit(self, target, top, self._spread, floor, box=self._box)
            for top in self._tops
            if top.value > floor
        ]
        if not (limits := [each[0] for each in found if each]) or len(limits) < len(found):
            return None
        risk = np.array(way * max(limits))
        return float(self._objective.link.score(risk)) if _LEAST < risk < _MOST else way * np.inf
