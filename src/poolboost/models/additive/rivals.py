"""Sums of effects that explain the tests in different ways, and their weighted average."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from scipy.special import softmax

from poolboost.models.additive.candidates import EffectCandidate
from poolboost.models.additive.effects import EffectSum
from poolboost.models.ensemble.terms import EnsembleTerm

# Evidence is only approximate, so a difference counts for this share of itself.
TRUST = 0.5
# A sum whose log evidence is this far behind the best is dropped.
OUTCLASSED = 5.0


class Rivals:
    """The best sum so far, and those that come close to it."""

    def __init__(self, start: EffectSum) -> None:
        self._sums = [start]

    @property
    def best(self) -> EffectSum:
        return self._sums[0]

    def __iter__(self) -> Iterator[EffectSum]:
        return iter(self._sums)

    def offer(self, *rivals: EffectSum) -> None:
        ranked = sorted([*self._sums, *rivals], key=lambda each: -each.evidence)
        distinct: dict[object, EffectSum] = {}
        for each in ranked:
            if each.evidence > ranked[0].evidence - OUTCLASSED:
                distinct.setdefault(_structure(each), each)
        self._sums = list(distinct.values())

    def average(self) -> tuple[float, list[EnsembleTerm]]:
        """The intercept and terms of the sums, weighted by their evidence."""
        self.offer()
        weights = softmax([TRUST * each.evidence for each in self._sums])
        values: defaultdict[EffectCandidate, Any] = defaultdict(float)
        for weight, each in zip(weights, self._sums, strict=True):
            for effect in each.effects:
                values[effect.candidate] += weight * effect.values
        quadratic = self.best.quadratic.copy()
        quadratic.score = weights @ [each.quadratic.score for each in self._sums]
        quadratic.intercept = float(weights @ [each.quadratic.intercept for each in self._sums])
        quadratic.refresh(force=True)
        terms = [term for candidate, each in values.items() for term in candidate.terms(each)]
        return quadratic.intercept, terms


def _structure(found: EffectSum) -> object:
    """Sums that differ only in their main effects are one explanation."""
    return frozenset(
        (type(effect.candidate), frozenset(effect.features))
        for effect in found.effects
        if effect.chance > 0.5 and len(effect.features) > 1
    )
