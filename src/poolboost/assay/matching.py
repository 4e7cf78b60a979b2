"""From rules to a rate for each test, by its stage, its kind and its pool's size."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from poolboost.arrays import Floats, Ints
from poolboost.assay.grammar import ROLES, SIZE, STAGE, Rules, Value, rules_under
from poolboost.assay.rates import Rates, Unknown
from poolboost.errors import InputError
from poolboost.text import fold, quoted, quoted_list


@dataclass(frozen=True)
class StagedTests:
    """What a rate may depend on, for tests that were done or are planned.

    Stages count from 1. The ``pooled_stages`` are followed by the individual test, and then by
    confirmatory ones.
    """

    sizes: Ints
    stages: Ints
    pooled_stages: int
    labels: NDArray[Any] | None = None


@dataclass(frozen=True)
class RulesByAssay:
    """Each assay's name and rules, which name only conditions, and each test's assay among them."""

    assays: Sequence[tuple[str, Rules]]
    of_test: Ints

    @classmethod
    def shared(cls, rules: Rules, count: int) -> "RulesByAssay":
        return cls([("", rules)], np.zeros(count, np.int64))


def is_condition(part: str) -> bool:
    part = fold(part)
    return bool(part in ROLES or SIZE.fullmatch(part) or STAGE.fullmatch(part))


def stage_counts(names: Iterable[str]) -> set[int]:
    """The lengths of the lists by stage from which these rules came."""
    return {int(found[2]) for name in names for found in STAGE.finditer(name)}


def largest_known_size(rules: Rules) -> float:
    """The largest first pool for which an accuracy was stated; infinite if size does not matter."""
    largest: dict[str, int] = {}
    for name in rules:
        tests, _, size = fold(name).rpartition(":")
        is_later = any(int(found[1]) > 1 for found in STAGE.finditer(tests))
        if SIZE.fullmatch(size) and not is_later and not set(tests.split(":")) & set(ROLES[1:]):
            largest[tests] = max(largest.get(tests, 0), int(size))
    return min(largest.values(), default=math.inf)


def refuse_dilution_by_size(names: Iterable[str], dilution: float) -> None:
    """A dilution on top of sensitivities by pool size would count twice."""
    if dilution != 0 and any(SIZE.fullmatch(name.rpartition(":")[2]) for name in names):
        raise InputError(
            "`sensitivity=` by pool size already allows for dilution. Leave out `dilution=`, "
            "or give the sensitivity for a single specimen."
        )


def rates_of(stated: RulesByAssay, tests: StagedTests, quantity: str) -> Rates:
    """Each assay label has its own estimate. A validation study serves every test that cites it."""
    count = len(tests.sizes)
    only = stated.assays[0][1] if len(stated.assays) == 1 else {}
    if only.keys() == {""} and (rate := only[""].known) is not None:
        return Rates(np.broadcast_to(rate, count))
    total = np.zeros(count)
    parts: dict[Unknown, list[tuple[Ints, Floats]]] = {}
    for code in np.flatnonzero(np.bincount(stated.of_test)).tolist():
        (assay, rules), own = stated.assays[code], np.flatnonzero(stated.of_test == code)
        what = f"{quantity} of {quoted(assay)}" if assay else quantity
        for conditions, value, chosen, weights in _matches(rules, tests, own, (), what):
            if value.known is not None:
                total[chosen] += weights * value.known
                continue
            codes, names = np.zeros(len(chosen), np.int64), [assay]
            if value.counts is None and tests.labels is not None:
                codes, labels = pd.factorize(tests.labels[chosen].astype(str))
                names = labels.tolist()
            for index, name in enumerate(names):
                governed = ":".join(filter(None, [name, *conditions])) or None
                part = chosen[codes == index], weights[codes == index]
                parts.setdefault(Unknown(quantity, governed, value.counts), []).append(part)
    if not parts:
        return Rates(total)
    unknowns = sorted(parts, key=lambda unknown: unknown.name)
    cells = [(w, t, np.full(len(t), i)) for i, one in enumerate(unknowns) for t, w in parts[one]]
    weights, rows, columns = map(np.concatenate, zip(*cells, strict=True))
    matrix = sparse.csr_array((weights, (rows, columns)), (count, len(unknowns)))
    return Rates(total, tuple(unknowns), matrix)


def _matches(
    rules: Rules, tests: StagedTests, chosen: Ints, met: tuple[str, ...], quantity: str
) -> Iterator[tuple[tuple[str, ...], Value, Ints, Floats]]:
    """Each rule that some chosen tests meet: its conditions and value, the tests and their weights.

    It takes the names a part at a time. ``met`` are the parts already taken.
    """
    if rules.keys() == {""}:
        yield met, rules[""], chosen, np.ones(len(chosen))
    elif all(map(SIZE.fullmatch, rules)):
        values = {int(name): value for name, value in rules.items()}
        for size, weights in _interpolated(sorted(values), tests.sizes[chosen], quantity):
            if (near := weights > 0).any():
                yield (*met, f"size {size}"), values[size], chosen[near], weights[near]
    else:
        branches, codes = _branches(rules, tests.stages[chosen], tests.pooled_stages)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            name, inner = branches[code]
            if not inner:
                raise InputError(
                    f"Give the {quantity} for 'pool' and 'individual' tests, and optionally for "
                    "'confirm', or else by pool size. It was given for "
                    f"{quoted_list(filter(None, rules), 6)}."
                )
            yield from _matches(inner, tests, chosen[codes == code], (*met, name), quantity)


def _branches(
    rules: Rules, stages: Ints, pooled_stages: int
) -> tuple[list[tuple[str, Rules]], Ints]:
    """The name and rules of each stage, or else of each kind of test, and which each test is.

    Names that are neither, or a mixture, leave every test without rules.
    """
    heads = {fold(name.partition(":")[0]) for name in rules}
    if all(map(STAGE.fullmatch, heads)):
        count = max(stage_counts(heads))
        names = [f"stage {stage}" for stage in range(1, count + 1)]
        return [(name, rules_under(rules, f"{name} of {count}")) for name in names], stages - 1
    if not heads <= {"", *ROLES}:
        return [("", {})], np.zeros_like(stages)
    branches = [(role, rules_under(rules, role)) for role in ROLES]
    if "" in heads:
        # The rule for all tests serves the kinds that have none. If that is both, it is one rate.
        left = [code for code, role in enumerate(ROLES[:2]) if role not in heads]
        for code in left:
            branches[code] = ROLES[code] if len(left) == 1 else "", {"": rules[""]}
    return branches, np.clip(stages - pooled_stages, 0, 2 if "confirm" in heads else 1)


def _interpolated(known: list[int], sizes: Ints, quantity: str) -> list[tuple[int, Floats]]:
    """Each known size's weight in pools of these sizes."""
    if sizes.max(initial=0) > known[-1]:
        # Dilution goes on growing, so carrying the last value forward would overrate large pools.
        raise InputError(
            f"The {quantity} is given for pools of up to {known[-1]}, but a pool holds "
            f"{sizes.max()}. Add a value for that size or a larger one."
        )
    return [(size, np.interp(sizes, known, np.equal(known, size))) for size in known]
