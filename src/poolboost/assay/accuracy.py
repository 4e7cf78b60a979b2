"""The accuracy of a set of tests: their rates before dilution, and the dilution."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.assay.grammar import DILUTION
from poolboost.assay.rates import Rates, Unknown
from poolboost.text import percentage


def chance_positive(infected: Any, sensitivity: Any, specificity: Any) -> Floats:
    """The chance that a pool tests positive, given the chance that it holds a positive specimen."""
    return np.asarray(sensitivity * infected + (1 - specificity) * (1 - infected))


def log_retained(dilution: float, sizes: Ints) -> Floats:
    """The log of the share of the sensitivity that pools of these sizes keep."""
    return np.where(sizes > 1, np.log2(sizes) * math.log1p(-dilution), 0.0)


@dataclass(frozen=True)
class AccuracyModel:
    """A pool of n is found with chance ``sensitivity * (1 - dilution) ** log2(n)``.

    The dilution is NaN if it is to be estimated.
    """

    sensitivity: Rates
    specificity: Rates
    dilution: float = 0.0

    @property
    def unknowns(self) -> list[Unknown]:
        diluted = [Unknown(DILUTION)] if math.isnan(self.dilution) else []
        return [*self.sensitivity.unknowns, *self.specificity.unknowns, *diluted]

    def details(self) -> list[str]:
        """Phrases for what the tests' rates alone do not show."""
        phrases = [
            f"{one} from a validation study ({one.counts[0]:.0f} of {one.counts[1]:.0f})"
            for one in self.unknowns
            if one.counts is not None
        ]
        if self.dilution:
            share = (
                "an estimated share" if math.isnan(self.dilution) else percentage(self.dilution, 3)
            )
            phrases.append(f"{share} of positives lost with each doubling of a pool")
        return phrases

    def diluted(self, sizes: Ints) -> Floats:
        return self.sensitivity.values * np.exp(log_retained(self.dilution, sizes))

    def take(self, tests: Ints) -> "AccuracyModel":
        rates = self.sensitivity.take(tests), self.specificity.take(tests)
        return AccuracyModel(*rates, self.dilution)

    def filled_in(self, values: Mapping[Unknown, float]) -> "AccuracyModel":
        """With these unknowns stated."""
        dilution = self.dilution
        if math.isnan(dilution):
            dilution = values.get(Unknown(DILUTION), dilution)
        rates = self.sensitivity.filled_in(values), self.specificity.filled_in(values)
        return AccuracyModel(*rates, dilution)

    def guessed(self) -> "AccuracyModel":
        """With a fair guess at whatever is to be estimated."""
        wanted = [one for one in self.unknowns if one.counts is None]
        return self.filled_in({one: 0.02 if one.quantity == DILUTION else 0.97 for one in wanted})

    def redrawn(self, rng: np.random.Generator) -> "AccuracyModel":
        """As after other validation studies of the same sizes.

        Each rate is drawn from its Jeffreys posterior, which varies even if there were no errors.
        """

        def again(unknown: Unknown) -> Unknown:
            if unknown.counts is None:
                return unknown
            correct, total = unknown.counts
            rate = rng.beta(correct + 0.5, total - correct + 0.5)
            return replace(unknown, counts=(rate * total, total))

        sensitivity, specificity = (
            replace(rates, unknowns=tuple(map(again, rates.unknowns)))
            for rates in (self.sensitivity, self.specificity)
        )
        return AccuracyModel(sensitivity, specificity, self.dilution)
