"""The effects that the search can propose, and the three that are linear in their values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.optimize import isotonic_regression

from poolboost.arrays import Floats
from poolboost.models.additive import evidence
from poolboost.models.additive.binned_rows import BinnedRows, normal_equations
from poolboost.models.additive.evidence import EffectPosterior
from poolboost.models.additive.histogram import Histogram
from poolboost.models.additive.quadratic import LocalQuadratic
from poolboost.models.ensemble.terms import EnsembleTerm, SurfaceAxis, SurfaceTerm


@dataclass(frozen=True)
class Proposal:
    """What an effect's values would be, were it real, and how the log-likelihood runs that way.

    ``candidate`` is the one that made the proposal, with whatever it learnt in doing so.
    """

    candidate: "EffectCandidate"
    log_evidence: float
    values: Floats
    slope: float
    curvature: float

    @classmethod
    def of(
        cls, candidate: "EffectCandidate", found: EffectPosterior, bins: Histogram
    ) -> "Proposal":
        values = found.effect
        return cls(candidate, found.log_evidence, values, *bins.slope_and_curvature(values))

    def gain(self, share: float = 1.0) -> float:
        return share * self.slope - share**2 * self.curvature / 2

    def less(self, penalty: float) -> "Proposal":
        return replace(self, log_evidence=self.log_evidence - penalty)


@dataclass(frozen=True, eq=False)
class EffectCandidate(ABC):
    """A kind of effect on some features. The scores that it adds are linear in its values."""

    rows: BinnedRows
    features: tuple[int, ...]

    log_prior_odds: ClassVar[float | None] = None
    """None if they depend on which other effects have been found."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of its values."""

    @property
    def n_steps(self) -> int:
        """The proposals that it takes to refit every part of it."""
        return 1

    @property
    def design_effects(self) -> tuple[float, float]:
        return self.rows.design_effects_of(self.features)

    @abstractmethod
    def propose(self, quadratic: LocalQuadratic, current: Floats) -> Proposal:
        """Refit the effect to what the other effects leave."""

    @abstractmethod
    def scores(self, values: Floats) -> Floats: ...

    @abstractmethod
    def terms(self, values: Floats) -> list[EnsembleTerm]: ...

    def advanced(
        self, quadratic: LocalQuadratic, values: Floats
    ) -> tuple["EffectCandidate", Floats, float]:
        """The candidate and values for the next proposal, and the information moved on the way."""
        return self, values, 0.0


@dataclass(frozen=True, eq=False)
class MainEffect(EffectCandidate):
    """A value for each bin of one feature."""

    @property
    def size(self) -> int:
        return len(self.rows.features[self.features[0]].fine)

    def propose(self, quadratic: LocalQuadratic, current: Floats) -> Proposal:
        feature, bins = self.rows.features[self.features[0]], self._histogram(quadratic, current)
        found = self.rows.weigh(self.features[0], bins)
        if feature.direction and self.size > 2:
            found.effect[:-1] = isotonic_regression(
                found.effect[:-1],
                weights=bins.information[:-1] + 1e-12,
                increasing=feature.direction > 0,
            ).x
        return Proposal.of(self, found, bins)

    def note_shape(self, quadratic: LocalQuadratic, current: Floats) -> None:
        """Let the kind of shape that this effect has guide those of the other features."""
        self.rows.note_shape(self.features[0], self._histogram(quadratic, current))

    def _histogram(self, quadratic: LocalQuadratic, current: Floats) -> Histogram:
        codes = self.rows.fine[self.features[0]]
        bins = quadratic.histogram(codes, current.shape, self.design_effects)
        return bins.averaged_from_zero(current).without(current) if current.any() else bins

    def scores(self, values: Floats) -> Floats:
        return values.take(self.rows.fine[self.features[0]])

    def terms(self, values: Floats) -> list[EnsembleTerm]:
        return [self.rows.features[self.features[0]].fine.term(self.features[0], values)]


@dataclass(frozen=True, eq=False)
class PairEffect(EffectCandidate):
    """A pure interaction: a table over two features that averages to zero along each."""

    @property
    def size(self) -> int:
        return self.rows.cells(self.features)[1].size

    @property
    def design_effects(self) -> tuple[float, float]:
        return self.rows.design_effects_of(self.features, pure=True)

    def propose(self, quadratic: LocalQuadratic, current: Floats) -> Proposal:
        cells, sparse = self.rows.cells(self.features)
        bins = quadratic.histogram(cells, sparse.shape, self.design_effects, hidden=sparse)
        bins = bins.without(current.reshape(sparse.shape))
        # Where most information lies in a season's peak, season by place can pass for place alone,
        # and would turn the chance differences of traps into evidence at the lower design effect.
        for axis, clusters in enumerate(self.rows.design_effects[1, list(self.features)]):
            if share := 1 - self.design_effects[1] / clusters:
                bins = bins.less_margin(axis, share)
        first, second = (self.rows.features[j] for j in self.features)
        proposal = Proposal.of(self, first.weigh_with(second, bins), bins)
        return replace(proposal, values=proposal.values.ravel())

    def scores(self, values: Floats) -> Floats:
        return values.take(self.rows.cells(self.features)[0])

    def terms(self, values: Floats) -> list[EnsembleTerm]:
        first, second = self.features
        down, across = self.rows.features[first].medium, self.rows.features[second].medium
        down_knots, table = down.tabulated(values.reshape(len(down), -1))
        across_knots, table = across.tabulated(table.T)
        axes = SurfaceAxis(first, down_knots), SurfaceAxis(second, across_knots)
        return [SurfaceTerm(axes, table.T.copy())]


@dataclass(frozen=True, eq=False)
class RidgeSlopes(EffectCandidate):
    """A slope on every number at once, with one prior. Values are per two standard deviations.

    Fitting effects one at a time misses features that matter only together, and is slow to share
    an effect between correlated ones.
    """

    log_prior_odds = 1.0

    @property
    def size(self) -> int:
        return len(self.features)

    @property
    def design_effects(self) -> tuple[float, float]:
        pools, clusters = self.rows.design_effects[:, self.rows.numbers]
        return float(pools.max()), float(clusters.mean())

    def propose(self, quadratic: LocalQuadratic, current: Floats) -> Proposal:
        gram, gradient = normal_equations(self.rows.standardised, quadratic)
        root, clusters = (
            np.sqrt(self.rows.design_effects[0, self.rows.numbers]),
            self.design_effects[1],
        )
        gram *= np.outer(root, root) / (4 * clusters)
        gradient = gradient / (2 * clusters) + gram @ current
        log_evidence, slopes = evidence.of_coefficients(gram, gradient)
        return Proposal(
            self, log_evidence, slopes, float(gradient @ slopes), float(slopes @ gram @ slopes)
        )

    def scores(self, values: Floats) -> Floats:
        return (values.astype(np.float32) / 2 @ self.rows.standardised).astype(np.float64)

    def terms(self, values: Floats) -> list[EnsembleTerm]:
        lines = zip(self.features, values / 2, self.rows.lines, strict=True)
        return [self.rows.features[j].fine.term(j, slope * line) for j, slope, line in lines]
