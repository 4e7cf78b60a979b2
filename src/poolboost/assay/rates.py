"""A sensitivity or specificity for each test, of which some may be unknown."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.assay.grammar import Counts, rate_from
from poolboost.text import quoted


@dataclass(frozen=True)
class Unknown:
    """One parameter of the assay. ``assay`` names the tests that it governs, unless that is all.

    It is left to the retests, or else has the ``counts`` of a validation study as well.
    """

    quantity: str
    assay: str | None = None
    counts: Counts | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return self.quantity if self.assay is None else f"{self.quantity}[{self.assay}]"

    def __str__(self) -> str:
        return f"the {self.quantity}" + ("" if self.assay is None else f" of {quoted(self.assay)}")

    @property
    def validated_rate(self) -> float:
        """What is known before any fit: the validation study's rate, or NaN."""
        return math.nan if self.counts is None else rate_from(self.counts)


def take(values: Any, chosen: Ints) -> Any:
    """``values[chosen]``, or None. One value shared by all takes no memory, and stays so."""
    if values is None:
        return None
    shared = getattr(values, "strides", None) == (0,) and len(values) > 0
    return np.broadcast_to(values[0], len(chosen)) if shared else values[chosen]


@dataclass(frozen=True)
class Rates:
    """One rate per test: ``stated + weights @ (the values of the unknowns)``.

    A weight is 1, or a share where a pool's size lies between two that were given.
    """

    stated: Floats
    unknowns: tuple[Unknown, ...] = ()
    weights: sparse.csr_array | None = None

    @property
    def values(self) -> Floats:
        """NaN where there is nothing to go on before a fit."""
        if self.weights is None:
            return self.stated
        validated = [each.validated_rate for each in self.unknowns]
        return np.asarray(self.stated + self.weights @ validated)

    def take(self, tests: Ints) -> "Rates":
        stated = take(self.stated, tests)
        if self.weights is None:
            return Rates(stated)
        weights = self.weights[tests]
        return replace(self, stated=stated, weights=weights)._keeping(np.unique(weights.indices))

    def filled_in(self, values: Mapping[Unknown, float]) -> "Rates":
        """With these unknowns stated."""
        if self.weights is None:
            return self
        stated = self.stated + self.weights @ [values.get(each, 0.0) for each in self.unknowns]
        left = np.flatnonzero([each not in values for each in self.unknowns])
        return replace(self, stated=np.minimum(stated, 1))._keeping(left)

    def _keeping(self, kept: Ints) -> "Rates":
        if self.weights is None or not len(kept):
            return Rates(self.stated)
        return Rates(self.stated, tuple(self.unknowns[i] for i in kept), self.weights[:, kept])
