"""One fold of cross-validation, and a gain in held-out log-likelihood with its standard error."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from poolboost import parallel
from poolboost.arrays import Floats, Ints
from poolboost.data.pooled_tests import PooledTests
from poolboost.data.subgroups import sum_by_group
from poolboost.inference.one_parameter import best_constant


class Gain(NamedTuple):
    """The count, sum and sum of squares of independent groups' gains. Those of folds add up."""

    n_groups: float
    total: float
    squares: float

    @classmethod
    def of(cls, by_group: Floats) -> Self:
        return cls(len(by_group), float(by_group.sum()), float(np.square(by_group).sum()))

    @classmethod
    def over(cls, folds: Iterable["Gain"]) -> Self:
        return cls(*map(sum, zip(*folds, strict=True)))

    @property
    def std_error(self) -> float:
        """Of the total."""
        about_mean = max(self.squares - self.total**2 / self.n_groups, 0)
        return float(np.sqrt(about_mean * self.n_groups / max(self.n_groups - 1, 1)))


def log_likelihood_by_group(tests: PooledTests, score: Floats) -> Floats:
    """The log-likelihood of each independent unit: a cluster, or else a set of linked pools."""
    return sum_by_group(tests, tests.likelihood.evaluate(score).by_subgroup)


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows to train on and those held out, each with their tests.

    ``start`` is the best constant log-odds of the training tests.
    """

    rows: Ints
    held_out_rows: Ints
    training: PooledTests
    held_out: PooledTests
    start: float

    @cached_property
    def at_start(self) -> Floats:
        """Each held-out group's log-likelihood under that constant."""
        return log_likelihood_by_group(self.held_out, np.full(self.held_out.n_rows, self.start))

    def gain(self, score: Floats) -> Gain:
        """What these log-odds of the held-out rows gain over that constant."""
        return Gain.of(log_likelihood_by_group(self.held_out, score) - self.at_start)


def folds_of(
    tests: PooledTests, splits: Iterable[tuple[Ints, Ints]], n_jobs: int | None
) -> list[Fold]:
    """From a splitter's rising training and held-out rows. A row in no test is not trained on."""

    def fold(split: tuple[Ints, Ints]) -> Fold:
        rows, held_out_rows = split
        training = tests[rows := rows[tests.tested[rows]]]
        return Fold(rows, held_out_rows, training, tests[held_out_rows], best_constant(training))

    return parallel.run(fold, splits, n_jobs=n_jobs)
