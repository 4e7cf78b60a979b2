"""Quick profile limits for models with many levels, some of which have a risk of 0 or 1.

Such a level's score is infinite, and a general search must walk out to it again at every trial.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.inference.direct_limit import direct_limit
from poolboost.inference.objective import Objective
from poolboost.inference.one_parameter import root_between
from poolboost.inference.solution import Solution
from poolboost.inference.surface import Point, Surface, blocks_of
from poolboost.inference.targets import Target

_LEAST, _MOST = 1e-12, 1 - 1e-9


class GroupRisks(Surface[Point]):
    """A model with one risk for each group, in terms of the risks and the squared angles.

    A risk of zero is then a bound, which a group can reach or leave as its pool-mates' risks move.
    """

    def __init__(self, solution: Solution, groups: Ints) -> None:
        self._solution, self._objective, self._groups = solution, solution.objective, groups
        self._count, extra = self._objective.width, self._objective.assay.size
        self.blocks = blocks_of(groups=self._count, assay=extra)
        highest = np.append(np.full(self._count, _MOST), np.full(extra, (np.pi / 2) ** 2))
        self._box = np.full(self.size, _LEAST), highest

    def at(self, parameters: Floats) -> Point:
        link, assay = self._objective.link, self._objective.assay
        score, angles = link.score(parameters[: self._count]), np.sqrt(parameters[self._count :])
        likelihood = assay.likelihood(angles)
        found = likelihood.evaluate(score[self._groups], link, test_posterior=assay.size > 0)
        value = found.log_likelihood
        gradient: Floats = np.exp(-link.log_slope(score)) * np.bincount(
            self._groups, found.gradient
        )
        if found.test_posterior is not None:
            validated, by_angle = assay.validation(angles)
            by_angle += assay.gradient(angles, found.test_posterior)
            value, gradient = value + validated, np.append(gradient, by_angle / (2 * angles))
        return Point(
            parameters, value if np.isfinite(value + gradient.sum()) else -np.inf, gradient
        )

    @cached_property
    def _tops(self) -> list[Point]:
        objective, tops = self._objective, []
        for peak in self._solution.peaks:
            scores = self._solution.contrasts @ objective.folded(peak.parameters)
            natural = np.append(
                objective.link.risk(scores[: self._count]), scores[self._count :] ** 2
            )
            tops.append(self.at(np.clip(np.where(natural < 1e-9, 0, natural), *self._box)))
        return tops

    @cached_property
    def _spread(self) -> Floats:
        """The inverse information, with each parameter on a bound taken apart from the others."""
        top = self._tops[0]
        nudges = np.where(top.parameters < 0.5, 1, -1) * 1e-4 * np.maximum(top.parameters, 1e-4)
        changes = [
            top.gradient - self.at(top.parameters + step).gradient for step in np.diag(nudges)
        ]
        information = np.array(changes) / nudges[:, None]
        own = np.maximum(np.abs(np.diag(information)), np.maximum(top.gradient**2 / 10, 1))
        inner = (top.parameters > self._box[0]) & (top.parameters < self._box[1])
        scale = np.outer(own, own) ** -0.5
        correlation = (information + information.T) / 2 * scale * np.outer(inner, inner)
        np.fill_diagonal(correlation, 1)
        values, axes = np.linalg.eigh(correlation)
        return np.asarray(axes / np.maximum(values, 1e-3) @ axes.T * scale)

    def upper(self, which: int, way: int, critical: float) -> float | None:
        """The limit of a group's score times ``way``, or None if it was not found."""
        floor, target = (
            self._solution.peak.value - critical**2 / 2,
            way * self.axis("groups", which),
        )
        limits = []
        for top in (top for top in self._tops if top.value > floor):
            found = direct_limit(self, Target.of(target), top, self._spread, floor, self._box)
            if found is None:
                return None
            limits.append(found[0])
        if not limits:
            return None
        risk = way * max(limits)
        if not _LEAST < risk < _MOST:
            return np.inf
        return way * float(self._objective.link.score(np.array(risk)))


@dataclass(frozen=True)
class SeparatedLevels:
    """Levels whose scores are infinite, each with a direction that moves its rows alone.

    ``codes`` give each row's level from 1, or 0. ``directions`` has a column for each level.
    """

    solution: Solution
    codes: Ints
    directions: Floats

    @classmethod
    def of(cls, solution: Solution) -> "SeparatedLevels | None":
        """None if the separation is of another kind, as at a threshold in a number."""
        objective: Objective = solution.objective
        tails = solution.flat.tails
        moves = np.vstack([np.zeros(tails.shape[1]), objective.columns @ tails[: objective.width]])
        key = (moves @ np.random.default_rng(0).normal(size=tails.shape[1])).round(6)
        _, first, codes = np.unique(np.abs(key), return_index=True, return_inverse=True)
        if (
            len(first) != tails.shape[1] + 1
            or np.abs(moves - moves[first][codes]).max(initial=0) > 1e-6
        ):
            return None
        return cls(solution, codes[1:], tails @ np.linalg.pinv(moves[first[1:]]))

    def upper(self, which: int, way: int, critical: float) -> float | None:
        """The limit of a coefficient times ``way``, while all other such levels stay infinite."""
        solution = self.solution
        objective, top = solution.objective, solution.peak.point
        contrast, floor = way * solution.contrasts[which], top.value - critical**2 / 2
        start, spread, rises = top, solution.root @ solution.root.T, contrast @ self.directions
        moved = np.abs(rises) > 1e-7 * np.linalg.norm(contrast)
        if moved.sum() > 1 or np.isnan(solution.estimates[which]):
            return None
        for level in np.flatnonzero(moved):
            back = self.directions[:, level] * np.sign(rises[level])

            def excess(distance: float, back: Floats = back) -> float:
                return max(objective.at(top.parameters + distance * back).value - floor, -9)

            furthest = float(np.abs(top.score[self.codes == level + 1]).max()) + 3
            start = objective.at(top.parameters + root_between(excess, 0, furthest, 0.1) * back)
            spread = spread + np.outer(back, back) * 2 / critical**2
        found = direct_limit(objective, Target.of(contrast), start, spread, floor)
        if found is None:
            return None
        # A level that would now gain by coming back must be left to the general search.
        before, after = (np.bincount(self.codes, at.residual)[1:] for at in (top, found[1]))
        return found[0] if (before * after >= 0)[~moved].all() else None
