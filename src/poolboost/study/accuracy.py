"""The assumed accuracy of a planned test, which may depend on its stage and its pool's size."""

from typing import Any

import numpy as np

from poolboost.arrays import Floats, Ints
from poolboost.assay import matching
from poolboost.assay.accuracy import AccuracyModel
from poolboost.assay.grammar import SENSITIVITY, SPECIFICITY, Rules, parse_dilution, parse_rules
from poolboost.assay.rates import Rates
from poolboost.data.validation import check_informative
from poolboost.errors import InputError
from poolboost.study.notation import as_protocol
from poolboost.study.protocols import Protocol
from poolboost.text import setting


class Assay:
    """The sensitivity, specificity and dilution of the tests of one protocol.

    A pool size that the protocol leaves open is chosen here, to suit them.
    """

    def __init__(
        self, protocol: Protocol | str, sensitivity: Any, specificity: Any, dilution: Any = None
    ) -> None:
        self.protocol, self.dilution = as_protocol(protocol), parse_dilution(dilution)
        self.sensitivity = parse_rules(sensitivity, SENSITIVITY)
        self.specificity = parse_rules(specificity, SPECIFICITY)
        matching.refuse_dilution_by_size(self.sensitivity, self.dilution)
        self.protocol = self.protocol.sized_for(self)

    @property
    def largest_known_size(self) -> float:
        return min(map(matching.largest_known_size, (self.sensitivity, self.specificity)))

    def model(self, stage: int | Ints, sizes: Ints) -> AccuracyModel:
        """For pools of these sizes at a stage, counted from 1. Its unknowns all have counts."""
        stages = np.full(len(sizes), stage)
        tests = matching.StagedTests(sizes, stages, self.protocol.pooled_stages)
        model = AccuracyModel(
            self._rates(self.sensitivity, tests, SENSITIVITY),
            self._rates(self.specificity, tests, SPECIFICITY),
            self.dilution,
        )
        for unknown in model.unknowns:
            if unknown.counts is None:
                raise InputError(
                    f"There are no results yet from which to estimate the {unknown.quantity}. "
                    f"Give {setting(unknown.quantity)} the value to assume."
                )
        return model

    def _rates(self, rules: Rules, tests: matching.StagedTests, quantity: str) -> Rates:
        counts = [n for n in matching.stage_counts(rules) if n != self.protocol.n_stages]
        if counts:
            raise InputError(
                f"The {quantity} has {max(counts)} values, one per stage, but {self.protocol} "
                f"has {self.protocol.n_stages}. To cover several protocols, give it by pool size "
                "or for 'pool' and 'individual' tests."
            )
        shared = matching.RulesByAssay.shared(rules, len(tests.sizes))
        return matching.rates_of(shared, tests, quantity)

    def at(self, stage: int | Ints, sizes: Ints) -> tuple[Floats, Floats]:
        """The sensitivity, after dilution, and the specificity."""
        model, stages = self.model(stage, sizes), np.full(len(sizes), stage)
        se, sp = model.diluted(sizes), np.array(model.specificity.values)
        check_informative(
            se, sp, self.dilution, lambda test: f"a test of {sizes[test]} at stage {stages[test]}"
        )
        return se, sp

    def alone(self) -> list[tuple[float, float]]:
        """The accuracy of the individual test, then of each confirmatory one."""
        stages = range(self.protocol.pooled_stages + 1, self.protocol.n_stages + 1)
        rates = (self.at(stage, np.ones(1, np.int64)) for stage in stages)
        return [(float(se[0]), float(sp[0])) for se, sp in rates]
