"""A protocol's expected tests and diagnostic accuracy, in closed form for any risks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poolboost.arguments import Seed, generator
from poolboost.arrays import Floats
from poolboost.assay.accuracy import chance_positive
from poolboost.assay.grammar import Rate
from poolboost.data.validation import probabilities
from poolboost.study.accuracy import Assay
from poolboost.study.arrangement import Arrangement, Layer
from poolboost.study.grouping import arrange, in_one_order
from poolboost.study.protocols import Array, Protocol

# Keeps logarithms finite, so that one specimen's factor can be divided out of its pool's product.
_TINY = 1e-300
# Divisible by most sizes, so that with one prevalence informative pools all have the best one.
_MANY = 5040


@dataclass(frozen=True)
class Expectations:
    """Each specimen's risk, share of the expected tests, and P(called positive | status)."""

    risk: Floats
    tests: Floats
    if_positive: Floats
    if_negative: Floats

    def ratios(self) -> dict[str, tuple[Floats, Floats]]:
        """Each characteristic as a numerator and a denominator, to be summed over specimens."""
        found, missed = self.risk * self.if_positive, self.risk * (1 - self.if_positive)
        alarmed = (1 - self.risk) * self.if_negative
        cleared = (1 - self.risk) * (1 - self.if_negative)
        return {
            "tests_per_person": (self.tests, np.ones_like(self.tests)),
            "sensitivity": (found, self.risk),
            "specificity": (cleared, 1 - self.risk),
            "ppv": (found, found + alarmed),
            "npv": (cleared, cleared + missed),
        }


def operating_characteristics(
    risk: Any,
    protocol: Protocol | str,
    *,
    sensitivity: Rate,
    specificity: Rate,
    dilution: Any = None,
    grouping: str | None = None,
    by: Any = None,
    batch: Any = None,
    random_state: Seed = 0,
) -> "pd.Series[float]":
    """The exact expected cost and accuracy of a whole testing procedure.

    Parameters
    ----------
    risk : float or array of shape (n,)
        A prevalence, which describes one full pool or array, or each specimen's risk.
    protocol, sensitivity, specificity, dilution, grouping, by, batch, random_state
        As in :func:`poolboost.simulate`. The result is exact for the pools so formed.

    Returns
    -------
    Series
        ``tests_per_person``, and the ``sensitivity``, ``specificity``, ``ppv`` and ``npv`` of the
        final diagnoses. Master pools call every member of a positive pool positive.

    Examples
    --------
    >>> import poolboost as pb
    >>> found = pb.operating_characteristics(0.05, "dorfman:5", sensitivity=0.95, specificity=0.98)
    >>> found[["tests_per_person", "sensitivity"]].round(4).tolist()
    [0.4304, 0.9025]
    """
    assay = Assay(protocol, sensitivity, specificity, dilution)
    by, batch = in_one_order(risk, by=by, batch=batch)
    n = _MANY if assay.protocol.needs_risks else assay.protocol.block_size
    risk = probabilities(risk, "The risk", None if np.ndim(risk) else n)
    rng = generator(random_state)
    arrangement = arrange(len(risk), assay, rng, grouping=grouping, by=by, batch=batch, risk=risk)
    ratios = expectations(risk, arrangement, assay).ratios()
    with np.errstate(invalid="ignore"):
        return pd.Series({name: top.sum() / bottom.sum() for name, (top, bottom) in ratios.items()})


def expectations(risk: Floats, arrangement: Arrangement, assay: Assay) -> Expectations:
    """What to expect of each specimen, given each row's risk.

    Everything is worked out given the specimen's own status, in arrays of shape (2, specimens):
    first if it is negative, then if it is positive. ``reached`` is the chance of being tested at
    a stage.
    """
    risk = risk[arrangement.rows]
    log_clear = _log(1 - risk)
    layers = assay.protocol.layers(arrangement)
    through = _through_array if isinstance(assay.protocol, Array) else _through_hierarchy
    reached, retest = through(
        [_PoolChances.of(layer, log_clear, assay) for layer in layers], arrangement
    )
    tests = np.zeros((2, len(risk)))
    for layer, chance in zip(layers, reached, strict=True):
        tests += chance * layer.spread(1 / layer.sizes, 0.0)
    for se, sp in assay.alone():
        tests += retest
        retest = retest * np.array([[1 - sp], [se]])
    return Expectations(risk, (1 - risk) * tests[0] + risk * tests[1], retest[1], retest[0])


@dataclass(frozen=True)
class _PoolChances:
    """A layer from each specimen's side. One in no pool has a pool that never tests positive."""

    layer: Layer
    log_clear: Floats
    se: Floats
    sp: Floats
    clear: Floats
    """(2, specimens): the chance that the specimen's pool is truly negative."""

    @classmethod
    def of(cls, layer: Layer, log_clear: Floats, assay: Assay) -> "_PoolChances":
        se, sp = assay.at(layer.stage, layer.sizes)
        others = np.exp(np.minimum(layer.spread(layer.total(log_clear), 0.0) - log_clear, 0))
        clear = np.stack([others, np.zeros_like(others)])
        return cls(layer, log_clear, layer.spread(se, 0.0), layer.spread(sp, 1.0), clear)

    def positive(self, clear: Any) -> Floats:
        return chance_positive(1 - clear, self.se, self.sp)

    def all_clear(self) -> "_PoolChances":
        """The same pools when nobody is infected."""
        certain = np.ones_like(self.clear)
        return _PoolChances(self.layer, np.zeros_like(self.log_clear), self.se, self.sp, certain)


def _through_hierarchy(
    stages: list[_PoolChances], arrangement: Arrangement
) -> tuple[list[Floats], Floats]:
    """Follow the two ways of passing every stage so far: rightly, or wrongly at the last."""
    shape = (2, len(arrangement.rows))
    all_detected, wrongly, clear_before = np.ones(shape), np.zeros(shape), np.zeros(shape)
    reached = [np.ones(shape)]
    for pools in stages:
        pooled = pools.layer.of_row >= 0
        clear = np.where(pooled, pools.clear, clear_before)
        wrongly = (wrongly + all_detected * (clear - clear_before)) * (1 - pools.sp * pooled)
        all_detected = all_detected * np.where(pooled, pools.se, 1)
        reached.append(wrongly + all_detected * (1 - clear))
        clear_before = clear
    return reached[:-1], reached[-1]


def _through_array(
    stages: list[_PoolChances], arrangement: Arrangement
) -> tuple[list[Floats], Floats]:
    *masters, rows, columns = stages
    certain = np.ones_like(rows.clear)
    retest = _retested(rows, columns, arrangement)
    if not masters:
        return [certain, certain], retest
    (master,) = masters
    by_mistake = master.clear * _retested(rows.all_clear(), columns.all_clear(), arrangement)
    pooled = master.layer.of_row >= 0
    passed = np.where(pooled, master.positive(master.clear), 1)
    both = master.se * (retest - by_mistake) + (1 - master.sp) * by_mistake
    return [certain, passed, passed], np.where(pooled, both, retest)


def _retested(rows: _PoolChances, columns: _PoolChances, arrangement: Arrangement) -> Floats:
    # A row and a column share one specimen, so given its status they are independent.
    crossing = rows.positive(rows.clear) * columns.positive(columns.clear)
    unmatched = _unmatched(rows, columns, arrangement) + _unmatched(columns, rows, arrangement)
    return np.where(rows.layer.of_row >= 0, crossing + unmatched, 1)


def _unmatched(line: _PoolChances, across: _PoolChances, arrangement: Arrangement) -> Floats:
    """P(the specimen's line tests positive and every pool across it tests negative).

    The pools across share no specimen, so their results are independent, and stay so given that
    the line is truly negative, which only clears one member of each.
    """
    log_negative = _log(1 - across.positive(across.clear[0] * np.exp(across.log_clear)))
    log_negative_given_specimen = _log(1 - across.positive(across.clear))
    share = across.layer.spread(1 / across.layer.sizes, 0.0)
    block = arrangement.block
    log_all_negative = np.bincount(block, log_negative * share)[block]
    shift = log_negative_given_specimen - log_negative
    line_shift = line.layer.spread(line.layer.total(shift[0]), 0.0)
    all_negative = np.exp(log_all_negative + shift)
    and_line_clear = line.clear * np.exp(log_all_negative + line_shift)
    return np.asarray(line.se * (all_negative - and_line_clear) + (1 - line.sp) * and_line_clear)


def _log(chance: Floats) -> Floats:
    return np.log(np.maximum(chance, _TINY))
