"""Several pathogens on one assay: a pool is split if it is positive for any of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from poolboost.arguments import number, proportion
from poolboost.arrays import Bools, Floats
from poolboost.assay.grammar import for_pathogen
from poolboost.errors import InputError
from poolboost.study.accuracy import Assay
from poolboost.study.arrangement import Layer
from poolboost.study.grouping import arrange
from poolboost.study.protocols import Array
from poolboost.study.simulation import run_protocol

MAX_PATHOGENS = 6
_FEWEST_BATCHES = 20


@dataclass(frozen=True)
class Infections:
    """Every combination of infections that a specimen may have, and its chance."""

    names: list[str]
    has: Bools
    """(combinations, pathogens)"""
    chances: Floats

    @classmethod
    def of(cls, prevalences: Any, coinfection: float | None) -> Self:
        """Independent infections, or two with the given chance of both."""
        if not isinstance(prevalences, Mapping) or not 1 < len(prevalences) <= MAX_PATHOGENS:
            raise InputError(
                f"Give `prevalence=` for 2 to {MAX_PATHOGENS} pathogens, as in "
                "`prevalence={'CT': 0.06, 'NG': 0.02}`."
            )
        values = [proportion(f"The prevalence of {name}", p) for name, p in prevalences.items()]
        has = np.array(list(product([False, True], repeat=len(values))))
        chances = np.where(has, values, np.subtract(1, values)).prod(axis=1)
        if coinfection is not None:
            if len(values) != 2:
                raise InputError("`coinfection=` is the chance of having both of two pathogens.")
            number(
                "`coinfection=`",
                coinfection,
                at_least=max(sum(values) - 1, 0),
                at_most=min(values) + 1e-15,
                example="the chance of having both, at these prevalences",
            )
            chances = np.maximum(chances + (coinfection - chances[3]) * np.array([1, -1, -1, 1]), 0)
        return cls(list(map(str, prevalences)), has, chances)

    @property
    def prevalences(self) -> Floats:
        return np.asarray(self.chances @ self.has)

    def tests_per_person(
        self, assays: Sequence[Assay], batch: int | None, simulated: int, seed: int
    ) -> tuple[float, float]:
        """The expected tests, and their Monte Carlo error. Only arrays are simulated."""
        protocol, rng = assays[0].protocol, np.random.default_rng(seed)
        n = batch or protocol.block_size
        if isinstance(protocol, Array):
            return self._simulated(assays, n, max(simulated // n, _FEWEST_BATCHES), rng)
        arrangement = arrange(n, assays[0], rng, grouping="arrival")
        layers, tests = protocol.layers(arrangement), 0.0
        for stage, layer in enumerate(layers):
            reached = self.chances @ self._passing(layers[:stage], assays, n)
            tests += reached @ layer.spread(1 / layer.sizes, 0.0)
        reached = self.chances * self._passing(layers, assays, n).sum(axis=1)
        for accuracy in zip(*(assay.alone() for assay in assays), strict=True):
            se, sp = np.array(accuracy).T
            tests += reached.sum()
            reached = reached * (1 - np.where(self.has, 1 - se, sp).prod(axis=1))
        return float(tests / n), 0.0

    def _passing(self, layers: Sequence[Layer], assays: Sequence[Assay], n: int) -> Floats:
        """(combinations, specimens): the chance that all of a specimen's pools test positive.

        Working outwards, each pool adds its other members' infections to those of the one inside.
        A union is a product once chances are summed over subsets.
        """
        subset = np.asarray((self.has[:, None] <= self.has[None]).all(axis=2), np.float64)
        within, inverse = self.chances @ subset, np.linalg.inv(subset)
        weights, inside = np.eye(len(subset))[:, None].repeat(n, axis=1), np.ones(n)
        for layer in reversed(layers):
            size = np.maximum(layer.spread(layer.sizes, 0), inside)
            weights = (weights @ subset * within ** (size - inside)[:, None]) @ inverse
            all_negative = np.ones(weights.shape[1:])
            for has, assay in zip(self.has.T, assays, strict=True):
                se, sp = (layer.spread(rate, 0.0) for rate in assay.at(layer.stage, layer.sizes))
                all_negative *= np.where(has, 1 - se[:, None], sp[:, None])
            weights *= 1 - all_negative * (layer.of_row >= 0)[:, None]
            inside = size
        return np.asarray(weights.sum(axis=2))

    def _simulated(
        self, assays: Sequence[Assay], batch: int, count: int, rng: np.random.Generator
    ) -> tuple[float, float]:
        arrangement = arrange(batch * count, assays[0], rng, grouping="arrival", batch=batch)
        statuses = rng.choice(self.has, batch * count, p=self.chances).T
        outcomes, _ = run_protocol(list(statuses), arrangement, assays, rng)
        shares = np.sum([one.layer.spread(one.due / one.layer.sizes, 0.0) for one in outcomes], 0)
        by_batch = shares.reshape(count, batch).mean(axis=1)
        return float(by_batch.mean()), float(by_batch.std(ddof=1) / np.sqrt(count))


def accuracy_for(
    name: str, names: Sequence[str], sensitivity: Any, specificity: Any, dilution: Any
) -> tuple[Any, Any, Any]:
    """One pathogen's part of the assay's accuracy."""
    return (
        for_pathogen(sensitivity, "sensitivity", name, names),
        for_pathogen(specificity, "specificity", name, names),
        dilution,
    )
