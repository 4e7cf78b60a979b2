"""Try interactions in a sum of effects: pure pairs, products of two or three, and an index."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import combinations

from poolboost.models.additive.binned_rows import BinnedRows
from poolboost.models.additive.candidates import (
    EffectCandidate,
    MainEffect,
    PairEffect,
    RidgeSlopes,
)
from poolboost.models.additive.effects import LEAST_LOG_ODDS, MAX_REFITS, EffectSum, FittedEffect
from poolboost.models.additive.products import ProductEffect
from poolboost.models.additive.rivals import Rivals
from poolboost.models.additive.screening import Features, Screen
from poolboost.models.additive.single_index import IndexEffect, promising_weights

MAX_BATCHES = 6
MOST_IN_INDEX = 50
# The log Bayes factor that earns a pair a closer look. Less will do for two features that both
# have effects, since one corner may explain those more cheaply.
PROMISING, PROMISING_CORNER = 1.0, -0.5
# The same for an index: beside its numbers' own effects, and in place of them.
INDEX_BESIDE, INDEX_INSTEAD = 2.0, -1.0
# A product is given up once so many more rounds of refitting, each as good as the last, would
# still leave its log evidence this far behind.
GAINS_TO_COME, BEHIND = 3, 8.0
# The path that starts with an index is given up at this far behind the other.
PATH_BEHIND = 80.0


def add_interactions(rivals: Rivals, mains: dict[int, MainEffect], screen: Screen) -> None:
    """An index can mimic a product and the reverse, so each has a path on which it comes first."""
    start = rivals.best
    plain, indexed = (InteractionSearch(each, mains, screen) for each in (rivals, Rivals(start)))
    indexed.try_index()
    plain.try_products()
    if indexed.best is not start and indexed.best.evidence > plain.best.evidence - PATH_BEHIND:
        indexed.try_products()
    rivals.offer(*indexed.rivals)
    if plain.best.evidence > start.evidence + 1:
        plain.try_index()


@dataclass
class InteractionSearch:
    rivals: Rivals
    mains: dict[int, MainEffect]
    screen: Screen
    _tried: set[Hashable] = field(default_factory=set, init=False)

    @property
    def rows(self) -> BinnedRows:
        return self.screen.rows

    @property
    def best(self) -> EffectSum:
        return self.rivals.best

    def try_products(self) -> None:
        """Try batches of pairs and triples while they help."""
        for _ in range(MAX_BATCHES):
            before = self.best.evidence
            for pair in self.screen.pairs(self.best):
                self._try_pair(PairEffect(self.rows, pair))
            self._try_joining_pairs()
            if self.best.evidence < before + 1:
                break
            self.best.add_best(list(self.mains.values()))
            self.best.refit()
            self.rows.measure_design_effects(self.best.quadratic)

    def try_index(self) -> None:
        """Try a curve of a weighted sum, beside and then in place of its numbers' own effects."""
        numbers = set(self.rows.numbers)
        if len(numbers) > MOST_IN_INDEX or not any(
            map(self.screen.allows, combinations(numbers, 2))
        ):
            return
        for order, weights in enumerate(promising_weights(self.rows, self.best.quadratic)):
            start, candidate = self.best, IndexEffect.along(self.rows, weights)
            proposal = start.appraise(candidate)[1]
            if proposal.log_evidence > INDEX_BESIDE:
                beside = start.without()
                index = beside.add(candidate, proposal)
                if index.chance > 0.5:
                    beside.refit(touching=index.features)
                if index.chance > 0.5:
                    self.rivals.offer(beside)
                    self._try_index_instead(beside, index.candidate)
                    continue
            real = [
                each.features for each in start.within(numbers, slopes=True) if each.chance > 0.5
            ]
            if not order and proposal.log_evidence > INDEX_INSTEAD and len(set().union(*real)) > 1:
                self._try_index_instead(start, candidate)

    def _try_index_instead(self, start: EffectSum, index: EffectCandidate) -> None:
        rival = start.without(start.within(set(index.features), slopes=True))
        if rival.add(index).chance < 0.5:
            return
        if len(self.rows.numbers) > 2:
            rival.add(RidgeSlopes(self.rows, tuple(self.rows.numbers)))
        rival.refit()
        rival.add_best(list(self.mains.values()))
        self.rivals.offer(rival)

    def _try_pair(self, pair: PairEffect) -> None:
        """Try a pure interaction, and one product in place of one or both main effects.

        A corner such as "young and symptomatic" is one shape, which three would pay for thrice.
        """
        start, features = self.best, set(pair.features)
        if any(each.features == features and each.chance < 0.5 for each in start.effects):
            return
        log_odds, proposal = start.appraise(pair)
        both = all(any(each.chance > 0.9 for each in start.within({j})) for j in features)
        if proposal.log_evidence < (PROMISING_CORNER if both else PROMISING):
            return
        if log_odds > LEAST_LOG_ODDS:
            rival = start.without()
            rival.add(pair, proposal)
            rival.refit(touching=features)
            self.rivals.offer(rival)
        if pair.features not in self._tried:
            self._tried.add(pair.features)
            own = [effects for j in pair.features if (effects := start.within({j}))]
            for removed in [start.within(features), *own * (len(own) == 2)]:
                self._try_product(start, pair.features, removed)
            if triple := self.screen.triple(self.best, pair.features, pair.scores(proposal.values)):
                self._try_triple(triple)

    def _try_joining_pairs(self) -> None:
        """Two pairs with a feature in common may be faces of one box."""
        found = [each.features for each in self.best.effects if len(each.features) == 2]
        for first, second in combinations(found, 2):
            if len(both := first | second) == 3 and self.screen.allows(both):
                self._try_triple(tuple(sorted(both)))

    def _try_triple(self, triple: Features) -> None:
        """Try a product in place of all its features' effects, or else of their interactions."""
        start, everything = self.best, self.best.within(set(triple))
        interactions = [effect for effect in everything if len(effect.features) > 1]
        # It earns another try once it would replace more.
        if (attempt := (triple, len(interactions))) not in self._tried:
            self._tried.add(attempt)
            self._try_product(start, triple, everything)
            if self.best is start and len(interactions) < len(everything):
                self._try_product(start, triple, interactions)

    def _try_product(
        self, start: EffectSum, features: Features, removed: list[FittedEffect]
    ) -> None:
        rival = start.without(removed)
        if not rival.add(ProductEffect.best_of(self.rows, features, rival.quadratic)).chance:
            return
        for j in features:
            if j in self.mains and not rival.within({j}):
                rival.add(self.mains[j])
        for _ in range(MAX_REFITS):
            before = rival.evidence
            rival.refit(touching=set(features), most=1)
            gain = max(rival.evidence - before, 0)
            if rival.evidence + GAINS_TO_COME * gain < self.best.evidence - BEHIND:
                return
            if gain < 1:
                break
        rival.refit(touching=set(features))
        self.rivals.offer(rival)
