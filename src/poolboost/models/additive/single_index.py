"""A curve of a weighted sum of numbers, such as a risk that levels off as a score rises."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import ndtr

from poolboost.arrays import Floats
from poolboost.data.disclosure.terms import rests_on_few_rows
from poolboost.models.additive import evidence, shapes
from poolboost.models.additive.axes import BinCodes, BinnedAxis
from poolboost.models.additive.binned_rows import BinnedRows, normal_equations
from poolboost.models.additive.candidates import EffectCandidate, Proposal
from poolboost.models.additive.quadratic import LocalQuadratic
from poolboost.models.ensemble.terms import EnsembleTerm, IndexTerm

# The index has unit variance, and these bins.
KNOTS = np.linspace(-4, 4, 81)
INDEX_SCALES = {0.5: 0.5, 0.25: 0.35, 0.125: 0.15}
# A weight's prior: the chance that it is not zero, and its variance if so.
WEIGHT_CHANCE, WEIGHT_VARIANCE = 0.4, 0.3
LEAST_WEIGHT_CHANCE = 0.1
# The weights' common scale is the curve's, which has paid for it already.
SIZE_COST = 1.5


@cache
def _basis() -> shapes.SmoothBasis:
    shares = np.append(np.diff(ndtr(np.r_[-np.inf, KNOTS[:-1] + 0.05, np.inf])), 0)
    axis = BinnedAxis("number", np.empty(0, np.uint16), shares, KNOTS, np.empty(0, np.int64))
    return shapes.SmoothBasis.of(axis, INDEX_SCALES)


@dataclass(frozen=True, eq=False)
class IndexEffect(EffectCandidate):
    """Its values are the curve. ``weights`` has one per standardised number, and costs ``cost``."""

    weights: Floats
    codes: BinCodes
    cost: float

    log_prior_odds = -1.0

    @classmethod
    def along(cls, rows: BinnedRows, weights: Floats, cost: float = 0.0) -> Self:
        index = weights.astype(np.float32) @ rows.standardised
        spread = float(index.std()) or 1.0
        index *= 1 / (spread * (KNOTS[1] - KNOTS[0]))
        codes = np.clip(index + len(KNOTS) / 2, 0, len(KNOTS) - 1).astype(np.uint16)
        features = tuple(j for j, weight in zip(rows.numbers, weights, strict=True) if weight)
        return cls(rows, features, weights / spread, codes, cost)

    @property
    def size(self) -> int:
        return len(KNOTS) + 1

    @property
    def n_steps(self) -> int:
        return 2

    @cached_property
    def design_effects(self) -> tuple[float, float]:
        pools, clusters = self.rows.design_effects[:, self.rows.numbers]
        shares = self.weights**2 / (self.weights @ self.weights)
        return float(pools @ shares), float(clusters @ shares)

    def propose(self, quadratic: LocalQuadratic, current: Floats) -> Proposal:
        bins = quadratic.histogram(self.codes, current.shape, self.design_effects).without(current)
        proposal = Proposal.of(self, evidence.of_curves(_basis(), bins), bins)
        usable = len(self.features) > 1 and not rests_on_few_rows(self.scores(proposal.values))
        return proposal.less(self.cost if usable else math.inf)

    def scores(self, values: Floats) -> Floats:
        return values.take(self.codes)

    def advanced(
        self, quadratic: LocalQuadratic, values: Floats
    ) -> tuple[EffectCandidate, Floats, float]:
        """Take a Gauss-Newton step in the weights."""
        slope = np.gradient(values[:-1], KNOTS).astype(np.float32).take(self.codes)
        gram, gradient = normal_equations(self.rows.standardised * slope, quadratic)
        pools, clusters = self.design_effects
        gram *= pools / clusters
        weights, cost = _sparse_weights(gram, gradient / clusters, self.weights)
        if not weights.any():
            return replace(self, cost=math.inf), values, 0.0
        turned = self.along(self.rows, weights, max(cost - SIZE_COST, 0))
        stretch = np.abs(weights).sum() / np.abs(turned.weights).sum()
        stretched = np.append(np.interp(stretch * KNOTS, KNOTS, values[:-1]), 0)
        change = quadratic.measure(turned.scores(stretched) - self.scores(values))
        quadratic.move(change, 1.0, pools)
        step = weights - self.weights
        return turned, stretched, float(step @ gram @ step) / 2

    def terms(self, values: Floats) -> list[EnsembleTerm]:
        lines = [
            self.rows.features[j].fine.line(j, weight * line)
            for j, weight, line in zip(
                self.rows.numbers, self.weights, self.rows.lines, strict=True
            )
            if weight
        ]
        return [IndexTerm(lines, KNOTS, values[:-1])]


def _sparse_weights(gram: Floats, gradient: Floats, start: Floats) -> tuple[Floats, float]:
    """Mean-field posterior means under a spike-and-slab prior, and their complexity."""
    weights, left = start.copy(), gradient.copy()
    information = np.maximum(np.diag(gram), 0)
    variance = WEIGHT_VARIANCE / (1 + WEIGHT_VARIANCE * information)
    log_odds = np.log(variance / WEIGHT_VARIANCE) / 2 + math.log(
        WEIGHT_CHANCE / (1 - WEIGHT_CHANCE)
    )
    costs = np.zeros(len(weights))
    for j in list(range(len(weights))) * 4:
        own = left[j] + information[j] * weights[j]
        odds = log_odds[j] + variance[j] * own**2 / 2
        chance = (1 + math.tanh(odds / 2)) / 2
        mean = chance * variance[j] * own * (chance > LEAST_WEIGHT_CHANCE)
        log_evidence = np.logaddexp(0, odds) + math.log(1 - WEIGHT_CHANCE)
        costs[j] = mean * own - information[j] * mean**2 / 2 - log_evidence
        left -= gram[j] * (mean - weights[j])
        weights[j] = mean
    return weights, float(costs.sum())


def promising_weights(rows: BinnedRows, quadratic: LocalQuadratic) -> list[Floats]:
    """The direction in which the fit rises, and the one along which the residuals bend most."""
    columns, weight = rows.standardised, quadratic.weight
    gram = normal_equations(columns, quadratic)[0] + np.eye(len(columns))
    fitted = weight * (quadratic.score - weight @ quadratic.score / weight.sum())
    bending = (columns * quadratic.residual.astype(np.float32)) @ columns.T
    bends, directions = linalg.eigh(bending, gram)
    rising = np.linalg.solve(gram, columns @ fitted.astype(np.float32))
    return [each for each in (rising, directions[:, np.abs(bends).argmax()]) if each.any()]
