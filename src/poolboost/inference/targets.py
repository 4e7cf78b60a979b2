"""Quantities to profile, and the log-likelihood with one of them held fixed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from poolboost.arrays import Floats
from poolboost.inference.curvature import information_of
from poolboost.inference.one_parameter import root_between
from poolboost.inference.surface import Point, Surface

Smooth: TypeAlias = Callable[[Floats], tuple[float, Floats]]
"""Takes the parameters, and gives a quantity and its gradient."""


@dataclass(frozen=True)
class Target:
    """A smooth function of the parameters. One that is linear has its ``contrast``."""

    at: Smooth
    contrast: Floats | None = None

    @classmethod
    def of(cls, target: Floats | Smooth) -> "Target":
        if callable(target):
            return cls(target)
        return cls(lambda parameters: (float(target @ parameters), target), target)

    def negated(self) -> "Target":
        def opposite(parameters: Floats) -> tuple[float, Floats]:
            value, gradient = self.at(parameters)
            return -value, -gradient

        return Target(opposite, None if self.contrast is None else -self.contrast)


@dataclass(frozen=True)
class HeldPoint(Point):
    unrestricted: Point


class Held(Surface[HeldPoint]):
    """A surface whose parameters first move along ``way`` until the target is in position."""

    def __init__(self, surface: Surface[Any], target: Target, position: float, way: Floats) -> None:
        self.surface, self.target, self.position, self.way = surface, target, position, way
        self.blocks, self.n_terms = surface.blocks, surface.n_terms

    def restored(self, parameters: Floats) -> Floats:
        """The parameters so moved, or as they were if no move would do."""
        if (contrast := self.target.contrast) is not None:
            gap = self.position - contrast @ parameters
            return np.asarray(parameters + self.way * gap / (contrast @ self.way))
        way = self.way / np.abs(self.way).max()

        def excess(distance: float) -> float:
            return self.target.at(parameters + distance * way)[0] - self.position

        near, sign = 0.0, np.sign(excess(0.0))
        for far in -sign * 4.0 ** np.arange(-3, 6):
            if excess(far) * sign <= 0:
                return np.asarray(parameters + root_between(excess, near, far) * way)
            near = far
        return parameters

    def at(self, parameters: Floats) -> HeldPoint:
        point = self.surface.at(self.restored(parameters))
        value, slope = self.target.at(point.parameters)
        rise = float(self.way @ slope)
        if not rise > 0 or abs(value - self.position) > 1e-9 * rise / np.abs(self.way).max():
            return HeldPoint(point.parameters, -np.inf, point.gradient, point)
        gradient = point.gradient - slope * (self.way @ point.gradient) / rise
        return HeldPoint(point.parameters, point.value, gradient, point)

    def information(self, point: HeldPoint) -> Floats:
        """That of the Lagrangian, along the directions that keep the target in position."""
        slope = self.target.at(point.parameters)[1]
        rise = self.way @ slope
        bend = information_of(lambda parameters: self.target.at(parameters)[1], point.parameters)
        multiplier = self.way @ point.unrestricted.gradient / rise
        lagrangian = self.surface.information(point.unrestricted) - multiplier * bend
        keeping = np.eye(self.size) - np.outer(self.way, slope) / rise
        return np.asarray(keeping.T @ lagrangian @ keeping)

    def reach(self, point: HeldPoint, step: Floats) -> float:
        slope = self.target.at(point.parameters)[1]
        kept = step - self.way * (slope @ step) / (slope @ self.way)
        return self.surface.reach(point.unrestricted, kept)
