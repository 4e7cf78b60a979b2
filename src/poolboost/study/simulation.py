"""Run a protocol on simulated or known statuses, a whole stage at a time."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import probabilities
from poolboost.arrays import Bools, Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.study.accuracy import Assay, Rate
from poolboost.study.grouping import Grouping, Seed, generator, pool_numbers, seat
from poolboost.study.notation import as_protocol
from poolboost.study.positions import Layer, Seating
from poolboost.study.protocols import Protocol


@dataclass(frozen=True)
class _Outcome:
    """What became of one layer's pools. Each array has one entry a pool."""

    layer: Layer
    run: Bools
    positive: Bools
    sensitivity: Floats
    specificity: Floats
    stages: Ints
    alone: bool


@dataclass(frozen=True)
class Screening:
    """One simulated run of a protocol, with the truth that a lab would never see.

    Attributes
    ----------
    status : array of bool
        Who is truly positive.
    diagnosis : array of bool
        Whom the protocol calls positive; with master pools, every member of a positive one.
    tests : PooledTests
        What the lab observes.
    """

    status: Bools
    diagnosis: Bools
    _seating: Seating
    _outcomes: list[_Outcome]

    @property
    def n_tests(self) -> int:
        """The number of tests run."""
        return sum(int(outcome.run.sum()) for outcome in self._outcomes)

    @cached_property
    def tests(self) -> PooledTests:
        test, row = self._memberships()
        return PooledTests.from_pairs(
            test,
            row,
            self._per_test("positive"),
            self._per_test("sensitivity"),
            self._per_test("specificity"),
            n_rows=len(self.status),
            stages=self._per_test("stages"),
        )

    def table(self) -> pd.DataFrame:
        """A row for each specimen, as a lab would keep it: its pools and all its results."""
        columns = {}
        for outcome in self._outcomes:
            layer = outcome.layer
            run, positive = (
                self._seating.by_row(layer.spread(flags, False))
                for flags in (outcome.run, outcome.positive)
            )
            results = pd.arrays.IntegerArray(positive.astype(np.int64), ~run)
            if outcome.alone:
                columns[layer.name] = results
            else:
                columns[layer.name] = pool_numbers(layer, self._seating)
                columns[layer.name][~run] = pd.NA
                columns[f"{layer.name}_result"] = results
        return pd.DataFrame(columns)

    def tests_table(self, ids: Any = None) -> pd.DataFrame:
        """A row for each member of each test, as ``--tests`` reads. Ids default to 1, 2, ..."""
        test, row = self._memberships()
        order = np.lexsort((row, test))
        test, row = test[order], row[order]
        return pd.DataFrame(
            {
                "test": test + 1,
                "id": row + 1 if ids is None else np.asarray(ids)[row],
                "result": self._per_test("positive")[test].astype(np.int64),
                "se": self._per_test("sensitivity")[test],
                "sp": self._per_test("specificity")[test],
                "stage": self._per_test("stages")[test],
            }
        )

    def _per_test(self, field: str) -> Any:
        return np.concatenate([getattr(outcome, field)[outcome.run] for outcome in self._outcomes])

    def _memberships(self) -> tuple[Ints, Ints]:
        tests, rows, before = [], [], 0
        for outcome in self._outcomes:
            tested = outcome.layer.spread(outcome.run, False)
            tests.append((before + np.cumsum(outcome.run) - 1)[outcome.layer.pool[tested]])
            rows.append(self._seating.rows[tested])
            before += int(outcome.run.sum())
        return np.concatenate(tests), np.concatenate(rows)


def simulate(
    risk: Any,
    protocol: Protocol | str,
    *,
    sensitivity: Rate,
    specificity: Rate,
    grouping: Grouping | None = None,
    by: Any = None,
    batch: Any = None,
    random_state: Seed = None,
) -> PooledTests:
    """Draw statuses, pool the specimens and run a protocol with an imperfect assay.

    Parameters
    ----------
    risk : array of shape (n,)
        Each specimen's chance of being positive, or its known status as 0 or 1.
        ``n`` need not be a multiple of the pool size.
    protocol : Protocol or str
        Such as ``pb.Dorfman(5)`` or ``"array:8x12+master"``.
    sensitivity, specificity : float, list or dict
        One number; a list with an entry for each stage; ``{1: 0.98, 20: 0.9}`` by pool size,
        interpolated; or ``{"pool": 0.95, "individual": 0.98, "confirm": 0.99}``. An entry for a
        stage or a kind of test may itself be given by pool size.
    grouping : {"random", "alike", "different", "arrival"}, optional
        As in :func:`poolboost.assign`: alike if ``by`` is given, else random.
    by : array of shape (n,), optional
        What alike and different sort on: a covariate or a predicted risk. The default is ``risk``.
    batch : array of shape (n,) or int, optional
        Each specimen's arrival batch, or the size of consecutive batches. No pool spans two.
    random_state : int or Generator, optional
        One seed gives the same statuses under every protocol and grouping.

    Returns
    -------
    PooledTests
        With its stages, and its rows in the order of ``risk``.

    See Also
    --------
    screen : also gives the true statuses, the diagnoses and tables to save.

    Examples
    --------
    >>> import poolboost as pb
    >>> tests = pb.simulate([0, 0, 0, 0, 1, 0], pb.Dorfman(3), sensitivity=1, specificity=1)
    >>> tests.n_tests, int(tests.results.sum())
    (5, 2)
    """
    return screen(
        risk,
        protocol,
        sensitivity=sensitivity,
        specificity=specificity,
        grouping=grouping,
        by=by,
        batch=batch,
        random_state=random_state,
    ).tests


def screen(
    risk: Any,
    protocol: Protocol | str,
    *,
    sensitivity: Rate,
    specificity: Rate,
    grouping: Grouping | None = None,
    by: Any = None,
    batch: Any = None,
    random_state: Seed = None,
) -> Screening:
    """Like :func:`simulate`, with the same arguments, but keep the truth and the diagnoses.

    Examples
    --------
    >>> import poolboost as pb
    >>> run = pb.screen([0, 0, 0, 1], "dorfman:2", sensitivity=1, specificity=1, grouping="arrival")
    >>> run.table()
       pool  pool_result  result
    0     1            0    <NA>
    1     1            0    <NA>
    2     2            1       0
    3     2            1       1
    """
    risk, protocol = probabilities(risk, "The risk"), as_protocol(protocol)
    grouping = grouping or ("random" if by is None else "alike")
    # Known statuses are no default to sort on: no lab could pool by them.
    if by is None and ((risk > 0) & (risk < 1)).any():
        by = risk
    # A stream of its own, or covariates drawn from the same seed would decide the statuses.
    rng = np.random.default_rng(generator(random_state).integers(2**63, size=4))
    status = rng.random(len(risk)) < risk
    seating = seat(len(risk), protocol.block_size, grouping, by, batch, rng)
    return run_protocol(status, seating, Assay(protocol, sensitivity, specificity), rng)


def run_protocol(
    status: Bools, seating: Seating, assay: Assay, rng: np.random.Generator
) -> Screening:
    """Test seated specimens whose statuses, row by row, are known."""
    protocol, truth = assay.protocol, status[seating.rows]
    suspect = np.ones(len(truth), np.bool_)
    tested = np.zeros(len(truth), np.bool_)
    outcomes = []
    layers = protocol.layers(seating) + _individual_layers(protocol, len(truth))
    for stage, group in groupby(layers, lambda layer: layer.stage):
        together, alone = list(group), stage > protocol.pooled_stages
        positives = []
        for layer in together:
            se, sp = assay.at(stage, layer.sizes)
            run = layer.total(suspect) > 0
            chance = np.where(layer.total(truth) > 0, se, 1 - sp)
            positive = run & (rng.random(len(run)) < chance)
            # A short block may skip stages, and its first test waits on no result.
            stages = np.where(layer.total(tested) > 0, stage, 1)
            outcomes.append(_Outcome(layer, run, positive, se, sp, stages, alone))
            positives.append(layer.spread(positive, False))
        pooled = together[0].pool >= 0
        suspect &= protocol.suspects(positives, seating) | ~pooled
        tested |= pooled
    return Screening(status, seating.by_row(suspect), seating, outcomes)


def _individual_layers(protocol: Protocol, n: int) -> list[Layer]:
    seats, ones = np.arange(n), np.ones(n, np.int64)
    stages = enumerate(protocol.individual_tests, start=protocol.pooled_stages + 1)
    return [Layer(name, stage, seats, ones) for stage, name in stages]
