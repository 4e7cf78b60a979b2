"""From the results so far to the tests that are due, and a call for each specimen."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.reading.layouts.results import CONFLICT, NEGATIVE, POSITIVE, UNFINISHED
from poolboost.study.arrangement import UNKNOWN, Layer, LayerResults
from poolboost.study.protocols import Protocol

CALLS = ("positive", "review", "pending", "negative")
AWAITED, FAILED = 2, 3
"""Two kinds of unfinished test, beside the reader's marks for results."""


class Reason(StrEnum):
    """Why a specimen has its call, which is the first word of the name."""

    POSITIVE_ALONE = "Positive when tested alone"
    POSITIVE_POOL = "Its pool is positive; this protocol does not say which member"
    NEGATIVE_ALONE = "Negative when tested alone"
    NEGATIVE_POOL = "Cleared by a negative pool"
    PENDING = "Awaits a result"
    REVIEW_UNEXPLAINED = "Its pool is positive, but all of that pool's retests are negative"
    REVIEW_UNCONFIRMED = "Positive when tested alone, but negative on the confirmatory test"
    REVIEW_UNEXPECTED = "A positive result contradicts an earlier negative one"
    REVIEW_MISTYPED = "Its pool has different results on different rows"
    REVIEW_FAILED = "Its pool is negative, but its own result says invalid, QNS or the like"

    @cached_property
    def call(self) -> str:
        return self.name.partition("_")[0].lower()


@dataclass(frozen=True)
class Recorded:
    """What a sheet says of one layer's pools. The arrays are (pathogens, pools)."""

    layer: Layer
    results: Floats
    """1, 0 or `UNKNOWN`."""
    awaited: Bools
    unfinished: Bools
    """The tests that have a word in place of a result, and are not awaited."""
    failed: Bools
    """Those of them whose word says that something went wrong."""
    mistyped: Bools

    @classmethod
    def of(cls, layer: Layer, outcomes: Ints) -> Self:
        """From each specimen's outcome, (pathogens, specimens)."""

        def pools(*marks: int) -> Bools:
            return np.array([layer.any(np.isin(row, marks)) for row in outcomes])

        results = np.where(pools(POSITIVE, NEGATIVE), pools(POSITIVE), UNKNOWN)
        unfinished = pools(UNFINISHED, FAILED)
        return cls(layer, results, pools(AWAITED), unfinished, pools(FAILED), pools(CONFLICT))


@dataclass(frozen=True)
class Decision:
    """``reasons`` has an entry per pathogen, and the others one per layer."""

    to_run: list[Bools]
    awaited: list[Bools]
    outcomes: list[LayerResults]
    reasons: list[NDArray[np.object_]]


def decide(protocol: Protocol, recorded: Sequence[Recorded], block: Ints) -> Decision:
    """Pools are split for any pathogen, and each pathogen's calls rest on its own results."""
    layers, by_name = [one.layer for one in recorded], {one.layer.name: one for one in recorded}

    def followed(pathogens: slice) -> tuple[list[LayerResults], Floats]:
        return protocol.follow(
            layers, block, lambda layer, _: by_name[layer.name].results[pathogens]
        )

    outcomes, overall = followed(slice(None))
    each = [followed(slice(index, index + 1)) for index in range(len(recorded[0].results))]
    to_run, awaited = [], []
    for index, one in enumerate(recorded):
        unknown = (one.results == UNKNOWN) & ~one.mistyped
        own = np.array([own_outcomes[index].due for own_outcomes, _ in each])
        wanted = unknown & (own | (outcomes[index].due & unknown.all(axis=0)))
        if protocol.tests_individuals and not one.layer.alone:
            # A pool whose members all have results of their own has nothing to add.
            alone = by_name[protocol.individual_tests[0]].results
            wanted &= [one.layer.any(results == UNKNOWN) for results in alone]
        awaited.append(wanted.any(axis=0) & one.awaited.any(axis=0))
        to_run.append(wanted.any(axis=0) & ~awaited[-1])
    reasons = [
        _reasons(protocol, own, state, overall, recorded, index)
        for index, (own, state) in enumerate(each)
    ]
    return Decision(to_run, awaited, outcomes, reasons)


def _reasons(
    protocol: Protocol,
    outcomes: Sequence[LayerResults],
    state: Floats,
    overall: Floats,
    recorded: Sequence[Recorded],
    pathogen: int,
) -> NDArray[np.object_]:
    """``state`` is where this pathogen's results leave each specimen, and ``overall`` any's."""
    results = np.array([one.layer.spread(one.results[0], UNKNOWN) for one in outcomes])
    stages = np.array([one.layer.stage for one in outcomes])
    alone = results[stages > protocol.pooled_stages]
    pending = (state == UNKNOWN) | ((state == 1) & (alone == UNKNOWN).any(axis=0))
    unexpected, unexplained, unconfirmed, mistyped, failed = np.zeros((5, len(state)), np.bool_)
    for one, written in zip(outcomes, recorded, strict=True):
        layer, positive, later = one.layer, one.results[0] == 1, results[stages > one.layer.stage]
        surprise = layer.spread(positive & one.cleared, False) & ~(later == 0).any(axis=0)
        # Another pathogen may have called for retests that will say more.
        retesting = surprise & (overall == UNKNOWN) & (not layer.alone)
        pending |= retesting
        unexpected |= surprise & ~retesting
        mistyped |= layer.spread(written.mistyped[pathogen])
        if layer.alone:
            failed |= written.failed[pathogen]
        if len(later):
            traced = layer.any((later == 1).any(axis=0) | pending)
            (unconfirmed if layer.alone else unexplained)[:] |= layer.spread(
                positive & ~traced, False
            )
    cases = {
        Reason.REVIEW_MISTYPED: mistyped,
        Reason.REVIEW_UNEXPECTED: unexpected,
        Reason.REVIEW_UNCONFIRMED: unconfirmed,
        Reason.REVIEW_UNEXPLAINED: unexplained,
        Reason.PENDING: pending,
        Reason.POSITIVE_ALONE if len(alone) else Reason.POSITIVE_POOL: state == 1,
        Reason.NEGATIVE_ALONE: (alone == 0).any(axis=0),
        Reason.REVIEW_FAILED: failed,
        Reason.NEGATIVE_POOL: np.ones(len(state), np.bool_),
    }
    return np.asarray(np.array(list(cases), dtype=object)[np.argmax(list(cases.values()), axis=0)])
