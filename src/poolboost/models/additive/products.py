"""Interactions that are a product of functions of one feature each: corners, boxes, hot spots."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.disclosure.terms import rests_on_few_rows
from poolboost.models.additive import evidence
from poolboost.models.additive.binned_rows import BinnedRows
from poolboost.models.additive.candidates import EffectCandidate, Proposal
from poolboost.models.additive.joint_evidence import rough_log_odds
from poolboost.models.additive.quadratic import LocalQuadratic
from poolboost.models.ensemble.terms import EnsembleTerm, ProductTerm


@dataclass(frozen=True, eq=False)
class ProductEffect(EffectCandidate):
    """Its values are the first feature's factor, and the features take turns at being first.

    ``factors`` are those of the other features, by bin, and ``costs`` their complexity.
    """

    factors: tuple[Floats, ...]
    costs: tuple[float, ...]
    own_cost: float = 0.0

    @classmethod
    def best_of(
        cls, rows: BinnedRows, features: tuple[int, ...], quadratic: LocalQuadratic
    ) -> Self:
        """Start from the product of plain shapes that best fits the residuals."""
        shapes = [rows.features[j] for j in features]
        atoms = [each.factor_atoms for each in shapes]
        log_odds = rough_log_odds(atoms, rows.coarse_histogram(quadratic, features, pure=False))
        best = np.unravel_index(log_odds.argmax(), [len(each.values) for each in atoms])
        factors = [
            each.factor_atoms.values[at][each.coarse.merged]
            for each, at in zip(shapes[1:], best[1:], strict=True)
        ]
        return cls(rows, features, tuple(factors), (0.0,) * len(factors))

    @property
    def size(self) -> int:
        return len(self.rows.features[self.features[0]].fine)

    @property
    def n_steps(self) -> int:
        return len(self.features)

    @cached_property
    def _multiplier(self) -> Floats:
        others = zip(self.factors, self.features[1:], strict=True)
        return np.asarray(math.prod(factor.take(self.rows.fine[j]) for factor, j in others))

    def propose(self, quadratic: LocalQuadratic, current: Floats) -> Proposal:
        codes = self.rows.fine[self.features[0]]
        bins = quadratic.histogram(codes, current.shape, self.design_effects, self._multiplier)
        bins = bins.without(current)
        proposal = Proposal.of(self, self.rows.weigh(self.features[0], bins, factor=True), bins)
        if rests_on_few_rows(self.scores(proposal.values)):
            return proposal.less(math.inf)
        # Each factor's evidence pays for the effect's size, which needs paying for only once.
        size = self._typical(proposal.values)
        refund = evidence.size_cost(proposal.slope / size, proposal.curvature / size**2)
        own_cost = max(proposal.gain() - proposal.log_evidence - refund, 0)
        return replace(proposal, candidate=replace(self, own_cost=own_cost)).less(sum(self.costs))

    def scores(self, values: Floats) -> Floats:
        return values.take(self.rows.fine[self.features[0]]) * self._multiplier

    def advanced(
        self, quadratic: LocalQuadratic, values: Floats
    ) -> tuple[EffectCandidate, Floats, float]:
        size = self._typical(values)
        turned = replace(
            self,
            features=(*self.features[1:], self.features[0]),
            factors=(*self.factors[1:], values / size),
            costs=(*self.costs[1:], self.own_cost),
            own_cost=self.costs[0],
        )
        return turned, size * self.factors[0], 0.0

    def _typical(self, values: Floats) -> float:
        """The size of a factor where it is not near zero. For a threshold, that is its rise."""
        weights = self.rows.features[self.features[0]].fine.shares * values**2
        return math.sqrt(weights @ values**2 / max(weights.sum(), 1e-300)) or 1.0

    def terms(self, values: Floats) -> list[EnsembleTerm]:
        factors = zip(self.features, (values, *self.factors), strict=True)
        return [ProductTerm([self.rows.features[j].fine.term(j, each) for j, each in factors])]
