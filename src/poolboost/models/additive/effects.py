"""A sum of effects, each refitted in turn to what the others leave."""

import heapq
import math
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from poolboost.arrays import Floats
from poolboost.models.additive.candidates import EffectCandidate, Proposal, RidgeSlopes
from poolboost.models.additive.quadratic import LARGEST_MOVE, LocalQuadratic, ScoreChange

LEAST_LOG_ODDS = -1.5
# Refitting stops when it moves the fit by less than this, in log-likelihood.
SETTLED = 0.2
MAX_REFITS = 10
MAX_STEPS = 8
# Prior odds: of a second effect on a feature that has one, and the most for any effect.
SECOND_EFFECT_ODDS = 0.2
HIGHEST_ODDS = 1.0
HIGHEST_PAIR_ODDS = 0.6
# The number of interactions expected of each order: at first, and for each that has been found.
FIRST_INTERACTIONS, MORE_INTERACTIONS = 1.5, 0.7
# An interaction's prior is this much lower for each of its features that matters nowhere else.
UNPROVEN_WEIGHT = 0.4


@dataclass(eq=False)
class FittedEffect:
    """``values`` are already multiplied by the ``chance`` that the effect is real.

    ``complexity`` is what its flexibility costs: its gain in log-likelihood less its log evidence.
    """

    candidate: EffectCandidate
    values: Floats
    chance: float = 0.0
    complexity: float = 0.0
    damping: float = 1.0
    last_change: ScoreChange | None = None

    @property
    def features(self) -> set[int]:
        return set(self.candidate.features)


@dataclass(eq=False)
class EffectSum:
    """Effects, and the likelihood near the scores that are their sum."""

    quadratic: LocalQuadratic
    effects: list[FittedEffect]

    @property
    def evidence(self) -> float:
        """The variational bound on the log marginal likelihood, by which sums are compared."""
        self.quadratic.refresh()
        return self.quadratic.log_likelihood - sum(effect.complexity for effect in self.effects)

    def without(self, removed: Iterable[FittedEffect] = ()) -> "EffectSum":
        """A copy, less these effects."""
        removed = list(removed)
        kept = [replace(effect) for effect in self.effects if effect not in removed]
        other = EffectSum(self.quadratic.copy(), kept)
        if removed:
            other.quadratic.jump(
                -np.sum([each.candidate.scores(each.values) for each in removed], 0)
            )
        return other

    def within(self, features: Set[int], *, slopes: bool = False) -> list[FittedEffect]:
        """The effects on these features alone, and if asked the slopes on all numbers."""
        return [
            effect
            for effect in self.effects
            if (
                slopes if isinstance(effect.candidate, RidgeSlopes) else effect.features <= features
            )
        ]

    def appraise(self, candidate: EffectCandidate) -> tuple[float, Proposal]:
        """The log-odds that a new effect of this kind is real, and what it would be."""
        proposal = candidate.propose(self.quadratic, np.zeros(candidate.size))
        return proposal.log_evidence + self._log_prior_odds(candidate, None), proposal

    def add(self, candidate: EffectCandidate, proposal: Proposal | None = None) -> FittedEffect:
        effect = FittedEffect(candidate, np.zeros(candidate.size))
        self.effects.append(effect)
        steps_left = candidate.n_steps
        for _ in range(MAX_STEPS * candidate.n_steps):
            steps_left -= self._step(effect, proposal)[1]
            proposal = None
            if not (steps_left and effect.values.any()):
                break
        if not effect.values.any():
            self.effects.remove(effect)
        return effect

    def add_best(self, candidates: Sequence[EffectCandidate]) -> bool:
        """Add at most one effect per candidate, best first. Return whether any is probably real."""
        # A doubtful effect needs no second one beside it, and a monotone curve is a single effect.
        doubtful = {effect.candidate.features for effect in self.effects if effect.chance < 0.5}
        occupied = {effect.candidate.features for effect in self.effects}
        self.quadratic.refresh()
        queue = []
        for order, candidate in enumerate(candidates):
            monotone = candidate.rows.features[candidate.features[0]].direction
            if candidate.features not in (occupied if monotone else doubtful):
                log_odds, proposal = self.appraise(candidate)
                queue.append((-log_odds, order, 0, proposal))
        heapq.heapify(queue)
        added: list[FittedEffect] = []
        while queue and -queue[0][0] > LEAST_LOG_ODDS:
            _, order, appraised_at, proposal = heapq.heappop(queue)
            if appraised_at < len(added):
                log_odds, proposal = self.appraise(candidates[order])
                if log_odds <= max(LEAST_LOG_ODDS, -queue[0][0] - 1 if queue else -math.inf):
                    heapq.heappush(queue, (-log_odds, order, len(added), proposal))
                    continue
            added.append(self.add(candidates[order], proposal))
        if added:
            self.refit()
        return any(effect.chance > 0.5 for effect in added)

    def refit(self, touching: Set[int] | None = None, most: int = MAX_REFITS) -> None:
        """Refit every effect, or those on some features, until they settle."""
        unsettled = [e for e in self.effects if touching is None or touching & e.features]
        for _ in range(most):
            self.quadratic.refresh()
            moves = [
                sum(self._step(effect)[0] for _ in range(effect.candidate.n_steps))
                for effect in unsettled
            ]
            if sum(moves) < SETTLED:
                break
            unsettled = [
                effect
                for effect, moved in zip(unsettled, moves, strict=True)
                if effect.values.any() and (effect.chance > 0.5 or moved > SETTLED / 4)
            ]
        self.effects = [effect for effect in self.effects if effect.values.any()]

    def _step(self, effect: FittedEffect, proposal: Proposal | None = None) -> tuple[float, bool]:
        """Step towards a proposal. Return the information moved, and whether it was in reach."""
        proposal = proposal or effect.candidate.propose(self.quadratic, effect.values)
        candidate = effect.candidate = proposal.candidate
        log_odds = proposal.log_evidence + self._log_prior_odds(candidate, effect)
        stays = log_odds > LEAST_LOG_ODDS
        effect.chance = stays * (1 + math.tanh(log_odds / 2)) / 2
        pools, clusters = candidate.design_effects
        unpaid = proposal.gain(effect.chance) - float(np.logaddexp(0, log_odds))
        effect.complexity = stays * clusters * max(0, unpaid)

        step, last = effect.chance * proposal.values - effect.values, effect.last_change
        change = self.quadratic.measure(candidate.scores(step), None if last is None else last.rows)
        if last is not None:
            overshot = change.with_earlier < -0.5 * last.information
            effect.damping = effect.damping / 2 if overshot else min(1.0, 1.5 * effect.damping)
        reach = LARGEST_MOVE / max(change.reach, LARGEST_MOVE)
        share = min(reach, effect.damping) if stays else 1.0
        effect.values, effect.last_change = effect.values + share * step, change
        self.quadratic.move(change, share, pools)
        moved = share**2 * change.information * pools / clusters / 2
        if stays and reach == 1:
            effect.candidate, effect.values, more = candidate.advanced(
                self.quadratic, effect.values
            )
            moved += more
        return moved, reach == 1

    def _log_prior_odds(self, candidate: EffectCandidate, effect: FittedEffect | None) -> float:
        """Learnt from the other effects: the more features matter, the likelier the next does."""
        if candidate.log_prior_odds is not None:
            return candidate.log_prior_odds
        relevance = [0.0] * len(candidate.rows.features)
        n_interactions, has_slope = 0.0, False
        for other in self.effects:
            if isinstance(other.candidate, RidgeSlopes):
                has_slope = other.chance > 0.5 and candidate.features[0] in other.features
            elif other is not effect:
                for j in other.candidate.features:
                    relevance[j] = min(1, relevance[j] + other.chance)
                if other.candidate.log_prior_odds is None and len(other.candidate.features) > 1:
                    n_interactions += other.chance
        if (order := len(candidate.features)) == 1:
            own, total = relevance[candidate.features[0]], sum(relevance)
            fresh = (total + 0.5) / (len(relevance) - total + 0.5)
            fresh = min(fresh, SECOND_EFFECT_ODDS if has_slope else HIGHEST_ODDS)
            return math.log(own * SECOND_EFFECT_ODDS + (1 - own) * fresh)
        weights = [UNPROVEN_WEIGHT + (1 - UNPROVEN_WEIGHT) * each for each in relevance]
        # The sums, over every set of so many features, of the product of their weights.
        totals = [1.0] + [0.0] * order
        for weight in weights:
            totals[1:] = [more + weight * fewer for fewer, more in pairwise(totals)]
        share = math.prod(weights[j] for j in candidate.features) / totals[order]
        expected = FIRST_INTERACTIONS + MORE_INTERACTIONS * n_interactions
        return math.log(min(HIGHEST_PAIR_ODDS, expected * share))
