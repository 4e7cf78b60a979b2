"""Try interactions in a sum of effects: pure pairs, products of two or three, and an index."""

from collections.abc import Collection
from itertools import combinations

import numpy as np

from poolboost.arrays import Floats
from poolboost.models.additive import evidence
from poolboost.models.additive.binned_rows import BinnedRows
from poolboost.models.additive.candidates import MainEffect, PairEffect, RidgeSlopes
from poolboost.models.additive.effects import LEAST_LOG_ODDS, EffectSum, FittedEffect
from poolboost.models.additive.products import ProductEffect
from poolboost.models.additive.single_index import IndexEffect, promising_weights

MAX_BATCHES = 6
PAIRS_PER_BATCH = 4
# Pairs are screened among as many of the strongest features as this many row visits allow.
SCREEN_VISITS = 100_000_000
FEWEST_SCREENED, MOST_SCREENED = 12, 100
# Nats by which screening favours a pair, for each of its features that already has an effect.
SCREEN_BONUS = 1.6
MOST_IN_INDEX = 50
# The log Bayes factor that earns an interaction a closer look. Less will do for two features that
# both have effects, since one corner may explain those more cheaply.
PROMISING, PROMISING_CORNER = 1.0, -0.5
# A rival is given up if it is this many nats behind after one round of refitting.
BEHIND = 8.0


class InteractionSearch:
    """``best`` is the best sum so far. Interactions join ``free`` features, and if ``allowed`` is
    given, only those within one of its sets.
    """

    def __init__(
        self,
        start: EffectSum,
        mains: dict[int, MainEffect],
        rows: BinnedRows,
        free: list[int],
        allowed: Collection[frozenset[int]] | None,
    ) -> None:
        self.best, self._mains, self._rows = start, mains, rows
        self._free, self._allowed = free, allowed
        self._tried: set[frozenset[int]] = set()

    def run(self) -> tuple[EffectSum, list[PairEffect]]:
        """The best sum, and the pairs for which there is still some evidence."""
        start, pairs = self.best, self._promising_pairs()
        # An index can mimic an interaction and the reverse, so each gets a try from the start.
        if self._try_index():
            indexed, self.best = self.best, start
            for _, pair in pairs[:1]:
                self._try_pair(pair)
            self._adopt(indexed)
            pairs = self._promising_pairs()
            self._tried.clear()
        found_any = False
        for _ in range(MAX_BATCHES):
            before = self.best.evidence
            for _, pair in pairs:
                self._try_pair(pair)
            if self.best.evidence < before + 1:
                break
            found_any = True
            self.best.add_best(list(self._mains.values()))
            self.best.refit()
            self._rows.measure_design_effects(self.best.quadratic)
            pairs = self._promising_pairs()
        if found_any:
            self._try_index()
        return self.best, [pair for _, pair in pairs]

    def _adopt(self, rival: EffectSum) -> None:
        if rival.evidence > self.best.evidence:
            self.best = rival

    def _try_index(self) -> bool:
        """Try a curve of a weighted sum, beside and then in place of its numbers' own effects."""
        rows, start = self._rows, self.best
        if not 2 <= len(rows.numbers) <= MOST_IN_INDEX:
            return False
        if self._allowed is not None and not any(
            len(each & set(rows.numbers)) > 1 for each in self._allowed
        ):
            return False
        for weights in promising_weights(rows, start.quadratic):
            candidate = IndexEffect.along(rows, weights)
            proposal = self.best.appraise(candidate)[1]
            if proposal.log_evidence < 2 * PROMISING:
                continue
            beside = self.best.without()
            index = beside.add(candidate, proposal)
            if index.chance < 0.5:
                continue
            beside.refit(touching=index.features)
            if index.chance < 0.5:
                continue
            instead = beside.without(beside.within(index.features, slopes=True))
            instead.add(index.candidate)
            if len(rows.numbers) > 2:
                instead.add(RidgeSlopes(rows, tuple(rows.numbers)))
            instead.refit()
            instead.add_best(list(self._mains.values()))
            self._adopt(beside)
            self._adopt(instead)
        return self.best is not start

    def _try_pair(self, pair: PairEffect) -> None:
        """Try a pure interaction, and one product in place of one or both main effects.

        A corner such as "young and symptomatic" is one shape, which three would pay for thrice.
        """
        start, features = self.best, frozenset(pair.features)
        log_odds, proposal = start.appraise(pair)
        if not self._is_promising(pair, proposal.log_evidence):
            return
        if log_odds > LEAST_LOG_ODDS:
            self.best = start.without()
            self.best.add(pair, proposal)
            self.best.refit(touching=features)
        if features in self._tried:
            return
        self._tried.add(features)
        own = [effects for j in pair.features if (effects := start.within({j}))]
        for removed in [start.within(features), *own * (len(own) == 2)]:
            self._try_product(start, pair.features, removed)
        self._try_triple(pair, pair.scores(proposal.values))

    def _try_product(
        self, start: EffectSum, features: tuple[int, ...], removed: list[FittedEffect]
    ) -> None:
        rival = start.without(removed)
        if not rival.add(ProductEffect.best_of(self._rows, features, rival.quadratic)).chance:
            return
        for j in features:
            if j in self._mains and not rival.within({j}):
                rival.add(self._mains[j])
        rival.refit(touching=set(features), most=1)
        if rival.evidence > self.best.evidence - BEHIND:
            rival.refit(touching=set(features))
            self._adopt(rival)

    def _try_triple(self, pair: PairEffect, interaction: Floats) -> None:
        """Find the feature with which a pair's interaction varies most, and try all three."""
        rows, quadratic, strength, ranked = self._rows, self.best.quadratic, self._strengths(), []
        interaction = interaction / max(np.abs(interaction).max(), 1e-300)
        for j in self._strongest():
            triple = (*pair.features, j)
            if j not in pair.features and self._may_interact(triple):
                shape, inflation = (len(rows.features[j].coarse),), rows.design_effects_of(triple)
                bins = quadratic.histogram(rows.coarse[j], shape, inflation, interaction)
                nats = evidence.rough_log_odds([rows.features[j].screen_atoms], bins).max()
                ranked.append((nats + SCREEN_BONUS * min(strength[j], 1), triple))
        nats, triple = max(ranked, default=(0, ()))
        if nats > PROMISING and frozenset(triple) not in self._tried:
            self._tried.add(frozenset(triple))
            start, everything = self.best, self.best.within(set(triple))
            self._try_product(start, triple, everything)
            interactions = [effect for effect in everything if len(effect.features) > 1]
            if self.best is start and len(interactions) < len(everything):
                self._try_product(start, triple, interactions)

    def _is_promising(self, pair: PairEffect, log_evidence: float) -> bool:
        both = all(any(e.chance > 0.9 for e in self.best.within({j})) for j in pair.features)
        return log_evidence > (PROMISING_CORNER if both else PROMISING)

    def _may_interact(self, features: Collection[int]) -> bool:
        # A date's course already covers how its season differs between years.
        if any(date in features and date + 1 in features for date in self._rows.dates):
            return False
        return self._allowed is None or any(each.issuperset(features) for each in self._allowed)

    def _strengths(self) -> Floats:
        strength = np.zeros(len(self._rows.features))
        for effect in self.best.effects:
            sloped = isinstance(effect.candidate, RidgeSlopes)
            size = np.abs(effect.values) if sloped else effect.chance * (1 + effect.complexity)
            strength[list(effect.candidate.features)] += size
        return strength

    def _strongest(self) -> list[int]:
        strength, affordable = self._strengths(), np.sqrt(2 * SCREEN_VISITS / self._rows.count)
        count = int(np.clip(affordable, FEWEST_SCREENED, MOST_SCREENED))
        return sorted(sorted(self._free, key=lambda j: -strength[j])[:count])

    def _promising_pairs(self) -> list[tuple[float, PairEffect]]:
        """Pairs with their log Bayes factors, best first. They are screened on coarse bins."""
        rows, strength, ranked = self._rows, np.minimum(self._strengths(), 1), []
        self.best.quadratic.refresh()
        for pair in filter(self._may_interact, combinations(self._strongest(), 2)):
            bins = rows.coarse_histogram(self.best.quadratic, pair, pure=True)
            nats = evidence.rough_log_odds(
                [rows.features[j].screen_atoms for j in pair], bins
            ).max()
            ranked.append((-nats - SCREEN_BONUS * (strength[pair[0]] + strength[pair[1]]), pair))
        doubtful = [effect.features for effect in self.best.effects if effect.chance < 0.5]
        pairs = [
            PairEffect(rows, p)
            for _, p in sorted(ranked)[:PAIRS_PER_BATCH]
            if set(p) not in doubtful
        ]
        appraised = [(self.best.appraise(pair)[1].log_evidence, pair) for pair in pairs]
        return sorted(
            (each for each in appraised if self._is_promising(each[1], each[0])),
            key=lambda e: -e[0],
        )
