"""Choose the interactions to try, by a quick look at the residuals on coarse bins."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from poolboost.arrays import Floats
from poolboost.models.additive.binned_rows import BinnedRows
from poolboost.models.additive.candidates import RidgeSlopes
from poolboost.models.additive.effects import EffectSum
from poolboost.models.additive.histogram import Histogram
from poolboost.models.additive.joint_evidence import rough_log_odds

PAIRS_PER_BATCH = 4
# Pairs are screened among as many of the strongest features as this many row visits allow.
SCREEN_VISITS = 100_000_000
FEWEST_SCREENED, MOST_SCREENED = 12, 100
# The log-odds by which screening favours a feature that already has an effect.
SCREEN_BONUS = 1.6
PROMISING_THIRD = 1.0

Features = tuple[int, ...]


@dataclass(frozen=True)
class Screen:
    """Interactions join ``free`` features, and if ``allowed`` is given, only within its sets."""

    rows: BinnedRows
    free: list[int]
    allowed: Collection[frozenset[int]] | None

    def allows(self, features: Collection[int]) -> bool:
        # A date's course already covers how its season differs between years.
        if any(date in features and date + 1 in features for date in self.rows.dates):
            return False
        return self.allowed is None or any(each.issuperset(features) for each in self.allowed)

    def pairs(self, found: EffectSum) -> list[Features]:
        """The few that seem to interact most, best first."""
        bonus, log_odds = self._bonuses(found), dict[Features, float]()
        found.quadratic.refresh()
        for pair in filter(self.allows, combinations(bonus, 2)):
            bins = self.rows.coarse_histogram(found.quadratic, pair, pure=True)
            log_odds[pair] = self._log_odds(pair, bins) + bonus[pair[0]] + bonus[pair[1]]
        return sorted(log_odds, key=lambda pair: -log_odds[pair])[:PAIRS_PER_BATCH]

    def triple(self, found: EffectSum, pair: Features, interaction: Floats) -> Features:
        """The pair and the feature with which its ``interaction`` varies most, if any will do."""
        rows, ranked = self.rows, []
        interaction = interaction / max(np.abs(interaction).max(), 1e-300)
        for j, bonus in self._bonuses(found).items():
            triple = tuple(sorted((*pair, j)))
            if j not in pair and self.allows(triple):
                shape, inflation = (len(rows.features[j].coarse),), rows.design_effects_of(triple)
                bins = found.quadratic.histogram(rows.coarse[j], shape, inflation, interaction)
                ranked.append((self._log_odds((j,), bins) + bonus, triple))
        log_odds, triple = max(ranked, default=(0, ()))
        return triple if log_odds > PROMISING_THIRD else ()

    def _log_odds(self, features: Features, bins: Histogram) -> float:
        atoms = [self.rows.features[j].screen_atoms for j in features]
        return float(rough_log_odds(atoms, bins).max())

    def _bonuses(self, found: EffectSum) -> dict[int, float]:
        """For the strongest features, in their own order."""
        strength = np.zeros(len(self.rows.features))
        for effect in found.effects:
            sloped = isinstance(effect.candidate, RidgeSlopes)
            size = np.abs(effect.values) if sloped else effect.chance * (1 + effect.complexity)
            strength[list(effect.candidate.features)] += size
        affordable = np.sqrt(2 * SCREEN_VISITS / self.rows.count)
        count = int(np.clip(affordable, FEWEST_SCREENED, MOST_SCREENED))
        strongest = sorted(self.free, key=lambda j: -strength[j])[:count]
        return {j: SCREEN_BONUS * min(strength[j], 1) for j in sorted(strongest)}
