"""A sum of effects, each refitted in turn to what the others leave."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from poolboost.arrays import Floats
from poolboost.models.additive.candidates import Proposal, Site, Slopes
from poolboost.models.additive.quadratic import LARGEST_MOVE, Working

# An effect less likely than this is left out.
LEAST_CHANCE = 0.1
# Refitting stops when it moves the scores by less than this many nats of information.
SETTLED = 0.1
MAX_REFITS = 10
MAX_STEPS = 8
# Prior odds: of a second effect on a feature that has one, and the most for any effect.
SECOND_EFFECT_ODDS = 0.2
HIGHEST_ODDS = 2.0
HIGHEST_PAIR_ODDS = 0.3
# A pair's prior is this much lower for each of its features that matters nowhere else.
UNPROVEN_APPEAL = 0.2


@dataclass
class Effect:
    """``values`` are already multiplied by the ``chance`` that the effect is real.

    ``charge`` is what its flexibility costs, in nats: the evidence less the gain in fit.
    """

    site: Site
    values: Floats
    chance: float = 0.0
    charge: float = 0.0
    rate: float = 1.0
    last_change: Floats | None = None


@dataclass
class Model:
    """Effects, and the working scores that are their sum."""

    working: Working
    n_features: int
    effects: list[Effect]

    def copy(self) -> "Model":
        return Model(self.working.copy(), self.n_features, [replace(e) for e in self.effects])

    @property
    def evidence(self) -> float:
        """The variational bound on the log marginal likelihood, by which models are compared."""
        return self.working.log_likelihood - sum(effect.charge for effect in self.effects)

    def appraise(self, site: Site) -> tuple[float, Proposal]:
        """The log-odds that a new effect here is real, and what it would be."""
        proposal = site.propose(self.working, np.zeros(site.shape))
        return proposal.log_evidence + self._log_prior_odds(site, None), proposal

    def add(self, site: Site, proposal: Proposal | None = None) -> Effect:
        effect = Effect(site, np.zeros(site.shape))
        self.effects.append(effect)
        for _ in range(MAX_STEPS):
            if self._update(effect, proposal)[1]:
                break
            proposal = None
        return effect

    def remove(self, effect: Effect) -> None:
        effect.site.move(self.working, -effect.values)
        self.effects = [other for other in self.effects if other is not effect]

    def refit(self, touching: set[int] | None = None) -> None:
        """Refit every effect, or those on some features, until they settle."""
        restless = [e for e in self.effects if touching is None or touching & {*e.site.features}]
        for _ in range(MAX_REFITS):
            self.working.refresh()
            moves = [self._update(effect)[0] for effect in restless]
            if sum(moves) < SETTLED:
                break
            restless = [
                effect
                for effect, moved in zip(restless, moves, strict=True)
                if effect.values.any() and (effect.chance > 0.5 or moved > SETTLED / 4)
            ]
        self.effects = [effect for effect in self.effects if effect.values.any()]
        self.working.refresh()

    def _update(self, effect: Effect, proposal: Proposal | None = None) -> tuple[float, bool]:
        """Step towards a proposal. Return the information moved, and whether it was in reach."""
        proposal = proposal or effect.site.propose(self.working, effect.values)
        log_odds = proposal.log_evidence + self._log_prior_odds(effect.site, effect)
        effect.chance = float(expit(log_odds))
        stays = effect.chance > LEAST_CHANCE
        target = stays * effect.chance * proposal.values
        kept_evidence = float(np.logaddexp(0, log_odds))
        effect.charge = stays * proposal.dispersion * max(0, proposal.gain(target) - kept_evidence)
        change = target - effect.values
        if (last := effect.last_change) is not None:
            overshot = proposal.inner(change, last) < -0.5 * proposal.inner(last, last)
            effect.rate = effect.rate / 2 if overshot else min(1.0, 1.5 * effect.rate)
        reach = LARGEST_MOVE / max(effect.site.reach(change), LARGEST_MOVE)
        change *= min(reach, effect.rate if stays else 1)
        effect.values = effect.values + change
        effect.last_change = change
        effect.site.move(self.working, change)
        return proposal.inner(change, change) / 2, reach == 1

    def _log_prior_odds(self, site: Site, effect: Effect | None) -> float:
        """Learnt from the other effects: the more features matter, the likelier the next does."""
        if isinstance(site, Slopes):
            return 0.0
        relevance = np.zeros(self.n_features)
        n_pairs = 0.0
        has_slope = False
        for other in self.effects:
            if isinstance(other.site, Slopes):
                has_slope = other.chance > 0.5 and site.features[0] in other.site.features
            elif other is not effect:
                relevance[list(other.site.features)] += other.chance
                n_pairs += other.chance * (len(other.site.features) == 2)
        relevance = np.minimum(relevance, 1)
        own = relevance[list(site.features)]
        if len(own) == 1:
            fresh = (relevance.sum() + 0.5) / (self.n_features - relevance.sum() + 0.5)
            fresh = min(fresh, SECOND_EFFECT_ODDS if has_slope else HIGHEST_ODDS)
            return float(np.log(own[0] * SECOND_EFFECT_ODDS + (1 - own[0]) * fresh))
        appeal = UNPROVEN_APPEAL + (1 - UNPROVEN_APPEAL) * relevance
        share = appeal[list(site.features)].prod() / ((appeal.sum() ** 2 - appeal @ appeal) / 2)
        return float(np.log(min(HIGHEST_PAIR_ODDS, (0.3 + 0.7 * n_pairs) * share)))
