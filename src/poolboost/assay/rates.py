"""From the form that the user gave to a rate for each test."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.assay.grammar import (
    ROLES,
    ByName,
    ByStage,
    Counts,
    Form,
    FromColumn,
    Value,
    rate_from,
)
from poolboost.errors import InputError
from poolboost.text import fold, quoted, quoted_list, setting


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
    """``values[chosen]``. One value shared by all takes no memory, and should not begin to."""
    shared = getattr(values, "strides", None) == (0,) and len(values) > 0
    return np.broadcast_to(values[0], len(chosen)) if shared else values[chosen]


class Described(Protocol):
    """What a rate may depend on, with one value per test."""

    @property
    def sizes(self) -> Ints: ...

    @property
    def roles(self) -> Ints:
        """Positions in `ROLES`."""

    @property
    def labels(self) -> NDArray[Any] | None: ...

    def stages(self, count: int, quantity: str) -> Ints:
        """From 1. It refuses a ``count`` of stages that the tests cannot have."""


@dataclass(frozen=True)
class Choices:
    """Each test's position among some named forms."""

    forms: Sequence[tuple[str, Form]]
    codes: Ints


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


class _Term(NamedTuple):
    tests: Ints
    weights: Floats
    value: Value
    path: tuple[str, ...]


def rates_of(form: Form | Choices, tests: Described, count: int, quantity: str) -> Rates:
    """Each assay label has its own estimate. A validation study serves every test that cites it."""
    if isinstance(form, Value) and form.number is not None and form.counts is None:
        return Rates(np.broadcast_to(form.number, count))
    stated = np.zeros(count)
    parts: dict[Unknown, list[tuple[Ints, Floats]]] = {}
    for term in _terms(form, tests, np.arange(count), (), quantity):
        name, counts = ":".join(filter(None, term.path)) or None, term.value.counts
        if counts is None and term.value.number is not None:
            stated[term.tests] += term.weights * term.value.number
        elif counts is not None or tests.labels is None:
            parts.setdefault(Unknown(quantity, name, counts), []).append((term.tests, term.weights))
        else:
            codes, labels = pd.factorize(tests.labels[term.tests].astype(str))
            # A label already tells apart what the names of a `Choices` do.
            within = term.path[isinstance(form, Choices) :]
            for code, label in enumerate(labels.tolist()):
                part = term.tests[codes == code], term.weights[codes == code]
                parts.setdefault(Unknown(quantity, ":".join([label, *within])), []).append(part)
    if not parts:
        return Rates(stated)
    unknowns = sorted(parts, key=lambda unknown: unknown.name)
    cells = [(w, t, np.full(len(t), i)) for i, one in enumerate(unknowns) for t, w in parts[one]]
    weights, rows, columns = map(np.concatenate, zip(*cells, strict=True))
    matrix = sparse.csr_array((weights, (rows, columns)), (count, len(unknowns)))
    return Rates(stated, tuple(unknowns), matrix)


def _terms(
    form: Form | Choices, tests: Described, chosen: Ints, path: tuple[str, ...], quantity: str
) -> Iterator[_Term]:
    if isinstance(form, Value):
        yield _Term(chosen, np.ones(len(chosen)), form, path)
    elif isinstance(form, FromColumn):
        raise InputError(
            f"The {quantity} ({setting(quantity)}) cannot be {quoted(form.name)} here. Give a "
            "number such as 0.95: a column can be named only when test results are read."
        )
    elif isinstance(form, ByName) and form.sizes:
        yield from _by_size(form, tests.sizes[chosen], chosen, path, quantity)
    else:
        choices = form if isinstance(form, Choices) else _choices(form, tests, chosen, quantity)
        codes = choices.codes[chosen]
        for code in np.unique(codes).tolist():
            name, inner = choices.forms[code]
            yield from _terms(inner, tests, chosen[codes == code], (*path, name), quantity)


def _choices(form: ByStage | ByName, tests: Described, chosen: Ints, quantity: str) -> Choices:
    if isinstance(form, ByStage):
        named = [(f"stage {number}", each) for number, each in enumerate(form.stages, 1)]
        return Choices(named, tests.stages(len(named), quantity) - 1)
    names = list(map(fold, form.entries))
    of_role = [names.index(role) if role in names else -1 for role in ROLES]
    codes = np.array([*of_role[:2], of_role[2 if "confirm" in names else 1]])[tests.roles]
    if not form.by_role or (codes[chosen] < 0).any():
        raise InputError(
            f"Give the {quantity} for 'pool' and 'individual' tests, and optionally for 'confirm', "
            f"or else by pool size. It was given for {quoted_list(form.entries, 6)}."
        )
    return Choices(list(zip(names, form.entries.values(), strict=True)), codes)


def _by_size(
    form: ByName, sizes: Ints, chosen: Ints, path: tuple[str, ...], quantity: str
) -> Iterator[_Term]:
    entries = dict(zip(form.sizes, form.entries.values(), strict=True))
    known = sorted(entries)
    if sizes.max(initial=0) > known[-1]:
        # Dilution goes on growing, so carrying the last value forward would overrate large pools.
        raise InputError(
            f"The {quantity} is given for pools of up to {known[-1]}, but a pool holds "
            f"{sizes.max()}. Add a value for that size or a larger one."
        )
    for size in known:
        if not isinstance(value := entries[size], Value):
            raise InputError(f"Give a single {quantity} for pools of {size}.")
        weights = np.interp(sizes, known, np.equal(known, size))
        if (near := weights > 0).any():
            yield _Term(chosen[near], weights[near], value, (*path, f"size {size}"))
