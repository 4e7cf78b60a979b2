"""Run a protocol on simulated or known statuses, a whole stage at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import Seed, generator
from poolboost.arrays import Bools, Floats
from poolboost.assay.grammar import Rate
from poolboost.data.frames import aligned, index_of
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.validation import probabilities
from poolboost.study.accuracy import Assay
from poolboost.study.arrangement import Arrangement, Layer, LayerResults
from poolboost.study.grouping import arrange, in_one_order
from poolboost.study.protocols import Protocol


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
    _arrangement: Arrangement
    _outcomes: list[LayerResults]
    _assay: Assay
    _index: "pd.Index[Any] | None" = None

    @property
    def protocol(self) -> Protocol:
        """The protocol that was run."""
        return self._assay.protocol

    @property
    def n_tests(self) -> int:
        """The number of tests run."""
        return sum(int(outcome.due.sum()) for outcome in self._outcomes)

    @cached_property
    def tests(self) -> PooledTests:
        tests = recorded_tests(self._outcomes, self._arrangement, self._assay)
        return tests.with_index(self._index)

    def table(self) -> pd.DataFrame:
        """A row for each specimen, as a lab would keep it: its pools and all its results."""
        columns = {}
        for outcome in self._outcomes:
            layer = outcome.layer
            run, positive = (
                self._arrangement.by_row(layer.spread(flags, False))
                for flags in (outcome.due, outcome.results[0])
            )
            results = pd.arrays.IntegerArray(positive.astype(np.int64), ~run)
            if not layer.alone:
                columns[layer.name] = self._arrangement.pool_numbers(layer)
                columns[layer.name][~run] = pd.NA
            columns[layer.result_column] = results
        return pd.DataFrame(columns, index=self._index)

    def tests_table(self, ids: Any = None) -> pd.DataFrame:
        """A row for each member of each test, as ``tests=`` reads. Ids default to 1, 2, ..."""
        tests = self.tests
        test = tests.membership.tests
        row = tests.rows[np.lexsort((tests.rows, test))]
        return pd.DataFrame(
            {
                "test": test + 1,
                "id": row + 1 if ids is None else np.asarray(aligned(ids, self._index, "ids"))[row],
                "result": tests.results[test].astype(np.int64),
                "se": tests.sensitivity[test],
                "sp": tests.specificity[test],
                "stage": np.asarray(tests.stages)[test],
            }
        )


def simulate(risk: Any, protocol: Protocol | str, **settings: Any) -> PooledTests:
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
        stage or a kind of test may itself be given by pool size. Validation counts, such as
        ``"47/50"``, may stand for any number.
    dilution : float, optional
        The share of positives that each doubling of a pool loses.
    grouping : {"random", "alike", "different", "arrival"}, optional
        As in :func:`poolboost.assign`: alike if ``by`` is given, else random.
    by : array of shape (n,), optional
        What alike and different sort on: a covariate or a predicted risk. The default is ``risk``.
        Informative pools are sized by it, so there it must be a risk.
    batch : array of shape (n,) or int, optional
        Each specimen's arrival batch, or the size of consecutive batches. No pool spans two.
    random_state : int or Generator, optional
        One seed gives the same statuses under every protocol and grouping.

    Returns
    -------
    PooledTests
        With its stages, and its rows in the order of ``risk``. If that is a Series, ``by``,
        ``batch`` and the covariates of a later fit are matched with it by their index.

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
    return screen(risk, protocol, **settings).tests


def screen(
    risk: Any,
    protocol: Protocol | str,
    *,
    sensitivity: Rate,
    specificity: Rate,
    dilution: Any = None,
    grouping: str | None = None,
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
    index, (by, batch) = index_of(risk), in_one_order(risk, by=by, batch=batch)
    risk = probabilities(risk, "The risk")
    assay = Assay(protocol, sensitivity, specificity, dilution)
    # A stream of its own, or covariates drawn from the same seed would decide the statuses.
    rng = np.random.default_rng(generator(random_state).integers(2**63, size=4))
    status = rng.random(len(risk)) < risk
    # Known statuses are no default to sort on: no lab could pool by them.
    known = risk if ((risk > 0) & (risk < 1)).any() else None
    arrangement = arrange(len(risk), assay, rng, grouping=grouping, by=by, batch=batch, risk=known)
    outcomes, diagnosis = run_protocol([status], arrangement, [assay], rng)
    return Screening(status, diagnosis, arrangement, outcomes, assay, index)


def run_protocol(
    statuses: Sequence[Bools],
    arrangement: Arrangement,
    assays: Sequence[Assay],
    rng: np.random.Generator,
) -> tuple[list[LayerResults], Bools]:
    """Draw every result, given each pathogen's assay and each row's true status for it.

    Also returns the rows that end as positive for any pathogen.
    """
    protocol, truths = assays[0].protocol, [status[arrangement.rows] for status in statuses]

    def draw(layer: Layer, due: Bools) -> Floats:
        results = np.empty((len(assays), len(due)))
        for row, truth, assay in zip(results, truths, assays, strict=True):
            se, sp = assay.at(layer.stage, layer.sizes)
            row[:] = due & (rng.random(len(due)) < np.where(layer.any(truth), se, 1 - sp))
        return results

    layers = protocol.layers(arrangement) + protocol.individual_layers(len(arrangement.rows))
    outcomes, positive = protocol.follow(layers, arrangement.block, draw)
    return outcomes, arrangement.by_row(positive == 1)


def recorded_tests(
    outcomes: Sequence[LayerResults], arrangement: Arrangement, assay: Assay
) -> PooledTests:
    """The tests that were due, with their results for the first pathogen."""
    pairs, per_test, count = [], [], 0
    first_stage = np.zeros(len(arrangement.rows), np.int64)
    for one in reversed(outcomes):
        first_stage[one.layer.of_row >= 0] = one.layer.stage
    for one in outcomes:
        layer, tested = one.layer, one.layer.spread(one.due, False)
        number = count + np.cumsum(one.due) - 1
        pairs.append((number[layer.of_row[tested]], arrangement.rows[tested]))
        stage, prompted = np.full(len(one.due), layer.stage), layer.any(first_stage < layer.stage)
        columns = (one.results[0] == 1, layer.sizes, stage, prompted)
        per_test.append([values[one.due] for values in columns])
        count += int(one.due.sum())
    test, row = map(np.concatenate, zip(*pairs, strict=True))
    results, sizes, stage, prompted = map(np.concatenate, zip(*per_test, strict=True))
    # A short block may skip stages, and its first test waits on no result.
    design = {"n_rows": len(first_stage), "stages": np.where(prompted, stage, 1)}
    tests = PooledTests.from_pairs(test, row, results, *assay.at(stage, sizes), **design)
    accuracy = assay.model(stage, sizes)
    return tests.with_accuracy_model(accuracy) if accuracy.unknowns else tests
