"""How much less precise a study is when its assay is known only from validation counts."""

from typing import Any

import numpy as np

from poolboost.arrays import Floats
from poolboost.data.pooled_tests import PooledTests
from poolboost.study.population import AssumedPopulation

_NUDGE = 1e-6
_JACKKNIFE_GROUPS = 20


def variance_inflation(
    tests: PooledTests, people: AssumedPopulation, gradients: Floats, scale: float
) -> tuple[Floats, Floats]:
    """Each estimate's variance with the accuracy estimated too, over that with it known.

    ``tests`` are a simulated run on ``people``, and the study is ``scale`` times as large. The
    information is the sum of squared scores, which is exactly singular where the tests alone
    cannot tell accuracy from risk. Also returns the Monte Carlo errors.
    """
    truth = {unknown: unknown.validated_rate for unknown in tests.unknowns}
    found = tests.likelihood.evaluate(people.score, people.link)
    scores: list[Any] = [np.bincount(tests.subgroups, found.gradient * x) for x in people.design.T]
    validated = [0.0] * len(scores)
    for unknown, rate in truth.items():
        assert unknown.counts is not None
        nudged = tests.with_accuracy_model(
            tests.accuracy.filled_in(truth | {unknown: rate - _NUDGE})
        )
        lower = nudged.likelihood.evaluate(people.score, people.link)
        scores.append((found.by_subgroup - lower.by_subgroup) / _NUDGE)
        validated.append(unknown.counts[1] / (rate * (1 - rate)))
    by_pool, terms = np.column_stack(scores), people.design.shape[1]
    parts = [by_pool[group::_JACKKNIFE_GROUPS] for group in range(_JACKKNIFE_GROUPS)]
    squares = scale * np.array([part.T @ part for part in parts])

    def inflation(information: Floats) -> Floats:
        known = np.linalg.pinv(information[:terms, :terms], hermitian=True)
        joint = np.linalg.pinv(information + np.diag(validated), hermitian=True)[:terms, :terms]
        with_counts, without = (((gradients @ each) * gradients).sum(1) for each in (joint, known))
        return np.asarray(with_counts / without)

    total, share = squares.sum(axis=0), 1 - 1 / _JACKKNIFE_GROUPS
    leaving_one_out = np.array([inflation((total - square) / share) for square in squares])
    return inflation(total), leaving_one_out.std(axis=0) * np.sqrt(_JACKKNIFE_GROUPS - 1)
