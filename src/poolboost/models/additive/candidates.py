"""Where an effect can live, in one fit: on a feature, on a pair, or as a slope on every number."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.disclosure.counts import MIN_ROWS
from poolboost.models.additive import evidence, shapes
from poolboost.models.additive.axes import Codes
from poolboost.models.additive.profiles import Profile
from poolboost.models.additive.quadratic import Working


class Rows:
    """The bins of the rows in one fit, and each feature's design effects."""

    def __init__(self, profiles: list[Profile], rows: Ints | slice, count: int) -> None:
        self.profiles = profiles
        self.fine = [profile.fine.codes[rows] for profile in profiles]
        self.medium = [profile.medium.codes[rows] for profile in profiles]
        self.coarse = [profile.coarse.codes[rows] for profile in profiles]
        self.no_codes = np.zeros(count, np.uint16)
        self.stiffness, self.dispersion = np.ones((2, len(profiles)))
        self._lonely: dict[tuple[int, ...], Bools] = {}

    def lonely(self, pair: tuple[int, ...]) -> Bools:
        """The cells of a pair with so few rows nearby that an effect would show their results."""
        if pair not in self._lonely:
            down, across = (self.profiles[j].medium for j in pair)
            cells = self.medium[pair[0]] * len(across) + self.medium[pair[1]]
            counts = np.bincount(cells, minlength=len(down) * len(across)).reshape(len(down), -1)
            self._lonely[pair] = down.neighbours @ counts @ across.neighbours < MIN_ROWS
        return self._lonely[pair]

    def measure_design(self, working: Working) -> None:
        for j, profile in enumerate(self.profiles):
            self.stiffness[j], self.dispersion[j] = working.design_effects(
                profile.fine, self.fine[j]
            )


@dataclass(frozen=True)
class Proposal:
    """What an effect would be, were it real, and the quadratic on which that rests.

    ``weight`` is a matrix for slopes, and one value a bin for tables.
    """

    log_evidence: float
    values: Floats
    pull: Floats
    weight: Floats
    dispersion: float

    def inner(self, left: Floats, right: Floats) -> float:
        if self.weight.shape == left.shape:
            return float((left * self.weight * right).sum())
        return float(left @ self.weight @ right)

    def gain(self, values: Floats) -> float:
        return float((self.pull * values).sum()) - self.inner(values, values) / 2


class Site(Protocol):
    @property
    def features(self) -> tuple[int, ...]: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    def propose(self, working: Working, current: Floats) -> Proposal:
        """Refit the effect here to what the other effects leave."""

    def reach(self, change: Floats) -> float:
        """The most that a change moves any score."""

    def move(self, working: Working, change: Floats) -> None: ...


@dataclass(frozen=True)
class Table:
    """A value for each bin of one feature or two.

    An ordinary table on two features is a pure interaction, and a *joint* one carries their main
    effects too. A *sharp* table on one feature takes fixed shapes only, and no free curve.
    """

    rows: Rows
    features: tuple[int, ...]
    form: Literal["ordinary", "joint", "sharp"] = "ordinary"

    @cached_property
    def shape(self) -> tuple[int, int]:
        first, last = (self.rows.profiles[self.features[end]] for end in (0, -1))
        return (len(first.fine), 1) if first is last else (len(first.medium), len(last.medium))

    @property
    def _codes(self) -> tuple[Codes, Codes]:
        if len(self.features) == 1:
            return self.rows.fine[self.features[0]], self.rows.no_codes
        return self.rows.medium[self.features[0]], self.rows.medium[self.features[1]]

    def _design_effect(self, by_feature: Floats) -> float:
        # Mates share a product of centred features only as far as they share both.
        return float((max if self.form == "joint" else min)(by_feature[j] for j in self.features))

    def propose(self, working: Working, current: Floats) -> Proposal:
        dispersion = self._design_effect(self.rows.dispersion)
        pull, weight = working.histogram(*self._codes, self.shape) / dispersion
        weight *= self._design_effect(self.rows.stiffness)
        if len(self.features) == 2:
            lonely = self.rows.lonely(self.features)
            pull[lonely], weight[lonely] = 0, 1e-12
        pull += weight * current
        pull -= weight * (pull.sum() / weight.sum())
        first, *others = (self.rows.profiles[j] for j in self.features)
        if others:
            finding = first.weigh_with(others[0], pull, weight, pure=self.form != "joint")
        else:
            finding = first.weigh(pull[:, 0], weight[:, 0], curves=self.form != "sharp")
        values = finding.effect.reshape(self.shape)
        if first.direction and len(values) > 2:
            values[:-1, 0] = isotonic_regression(
                values[:-1, 0], weights=weight[:-1, 0] + 1e-12, increasing=first.direction > 0
            ).x
        values -= (values * weight).sum() / weight.sum()
        return Proposal(finding.log_evidence, values, pull, weight, dispersion)

    def reach(self, change: Floats) -> float:
        return float(np.abs(change).max())

    def move(self, working: Working, change: Floats) -> None:
        working.move(*self._codes, change, self._design_effect(self.rows.stiffness))


@dataclass(frozen=True)
class Slopes:
    """Slopes on many features at once, with one prior.

    Fitting effects one at a time misses features that matter only together, and is slow to share
    an effect between correlated ones. The last value is a shift that keeps the sum centred.
    """

    rows: Rows
    features: tuple[int, ...]

    @property
    def shape(self) -> tuple[int]:
        return (len(self.features) + 1,)

    @cached_property
    def lines(self) -> list[Floats]:
        """Each feature's line over its bins. A unit slope gives it a standard deviation of 1/2."""
        axes = (self.rows.profiles[j].fine for j in self.features)
        return [np.append(shapes.lines(axis)[0] / 2, 0) for axis in axes]

    @cached_property
    def _design(self) -> NDArray[np.float32]:
        design = np.ones((*self.shape, len(self.rows.no_codes)), np.float32)
        for column, line, j in zip(design, self.lines, self.features, strict=False):
            column[:] = line[self.rows.fine[j]]
        return design

    def propose(self, working: Working, current: Floats) -> Proposal:
        chosen = list(self.features)
        dispersion = float(self.rows.dispersion[chosen].mean())
        scaled = self._design * np.sqrt(working.weight).astype(np.float32)
        gram = (scaled @ scaled.T).astype(np.float64) / dispersion
        pull = (self._design @ working.residual.astype(np.float32)).astype(np.float64) / dispersion
        means = gram[-1, :-1] / gram[-1, -1]
        root = np.sqrt(self.rows.stiffness[chosen])
        weight = np.zeros_like(gram)
        weight[:-1, :-1] = (gram[:-1, :-1] - np.outer(means, gram[-1, :-1])) * np.outer(root, root)
        pull = np.append(pull[:-1] - means * pull[-1], 0) + weight @ current
        log_evidence, slopes = evidence.of_process(weight[:-1, :-1], pull[:-1])
        return Proposal(log_evidence, np.append(slopes, -means @ slopes), pull, weight, dispersion)

    def reach(self, change: Floats) -> float:
        return float(np.abs(self._scores(change)).max())

    def move(self, working: Working, change: Floats) -> None:
        sizes = change[:-1] ** 2 + 1e-300
        stiffness = np.average(self.rows.stiffness[list(self.features)], weights=sizes)
        working.move_rows(self._scores(change), float(stiffness))

    def _scores(self, values: Floats) -> Floats:
        return (values.astype(np.float32) @ self._design).astype(np.float64)
