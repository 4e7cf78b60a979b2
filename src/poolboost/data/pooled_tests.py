"""`PooledTests`: the result and accuracy of each test, and so their likelihood."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.assay.accuracy import AccuracyModel
from poolboost.assay.rates import Rates, Unknown, take
from poolboost.data import validation
from poolboost.data.disclosure.counts import too_few
from poolboost.data.frames import aligned, labelled_like, row_labels
from poolboost.data.membership import Membership
from poolboost.data.pooling import Pooling
from poolboost.data.stated_accuracy import accuracy_model
from poolboost.data.validation import Describe, by_position, first, one_each, whole_numbers
from poolboost.errors import ApproximationWarning, InputError
from poolboost.feedback import warn
from poolboost.likelihood.core import Likelihood
from poolboost.likelihood.graph import offsets
from poolboost.likelihood.links import LOGIT
from poolboost.text import counted

_MAX_REDRAWS = 100


class PooledTests(Pooling):
    """The tests done on a set of rows, under any protocol. It is the ``y`` of every model.

    Parameters
    ----------
    members : list of lists of int
        For each test, the positions of its rows, counting from 0.
    results : list of 0 and 1
    sensitivity, specificity : float, str, list or dict
        A number, validation counts such as ``"47/50"``, or ``"estimate"``; a list with one of those
        for each test; a dict by pool size, kind of test or assay;
        or text as in ``"1=0.98,20=0.9"``.
    dilution : float or "estimate", optional
        The share of positives that each doubling of a pool loses.
    n_rows : int, optional
        Needed only when the last rows are in no test.
    sizes : list of int, optional
        The number of specimens, with the same covariates, that each row stands for.
    repeats : list of int, optional
        The number of identical pools that each row stands for. Such a row shares no test.
    clusters : list or "none", optional
        A label for each row, such as its trap or site. Clusters stay whole in folds and resamples.
        ``"none"`` asserts that specimens are independent, so that no model looks for clusters.
    assays : list, optional
        A label for each test. Each assay has its own estimated accuracy.
    stages : list of int, optional
        A number for each test; the lowest in a subgroup marks the tests that no result prompted.
    describe_test : callable, optional
        Names a test in error messages, given its position.

    Examples
    --------
    >>> import poolboost as pb
    >>> tests = pb.PooledTests([[0, 1, 2, 3], [2]], [1, 1], sensitivity=0.95, specificity=0.98)
    >>> tests.posterior([0.1, 0.1, 0.1, 0.1]).round(3)
    array([0.113, 0.113, 0.949, 0.113])
    """

    results: Bools
    accuracy: AccuracyModel
    assays: NDArray[Any] | None

    def __init__(
        self,
        members: Iterable[Iterable[int]] | Membership,
        results: ArrayLike,
        sensitivity: Any,
        specificity: Any,
        *,
        dilution: float | str | None = None,
        n_rows: int | None = None,
        sizes: ArrayLike | None = None,
        repeats: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        assays: ArrayLike | None = None,
        stages: ArrayLike | None = None,
        describe_test: Describe = by_position,
    ) -> None:
        self.results = validation.results_of(results, describe_test)
        count = len(self.results)
        if not isinstance(members, Membership):
            members = validation.members_of(members)
        if len(members.lengths) != count:
            raise InputError(
                f"There are {len(members.lengths):,} lists of members but {count:,} results. "
                "Give one of each for every test."
            )
        super().__init__(members, n_rows, sizes, repeats, clusters, stages, describe_test)
        self.assays = None if assays is None else one_each(assays, count, "assays", "test")
        self._state_accuracy(sensitivity, specificity, dilution, describe_test)

    @classmethod
    def from_pairs(
        cls,
        test: ArrayLike,
        row: ArrayLike,
        results: ArrayLike,
        sensitivity: Any,
        specificity: Any,
        **options: Any,
    ) -> Self:
        """Build from one (test position, row position) pair per membership, in any order.

        The other arguments are those of the constructor.
        """
        tests, rows = whole_numbers(test, "test"), whole_numbers(row, "row")
        if tests.ndim != 1 or tests.shape != rows.shape:
            raise InputError("test and row must be lists of the same length.")
        count = np.size(results)
        if len(tests) and (tests.min() < 0 or tests.max() >= count):
            raise InputError(f"test must hold positions in results, from 0 to {count - 1}.")
        in_order = (tests[1:] >= tests[:-1]).all()
        rows = rows.copy() if in_order else rows[np.argsort(tests, kind="stable")]
        members = Membership(offsets(np.bincount(tests, minlength=count)), rows)
        return cls(members, results, sensitivity, specificity, **options)

    def _state_accuracy(
        self, sensitivity: Any, specificity: Any, dilution: Any, describe: Describe
    ) -> None:
        self.accuracy = accuracy_model(
            sensitivity,
            specificity,
            dilution,
            members=self.membership,
            sizes=self.pool_sizes,
            labels=self.assays,
            stages=self.stages,
            describe=describe,
        )
        validation.check_informative(
            self.sensitivity, self.specificity, self.accuracy.dilution, describe
        )
        clears = ~self.results & (self.sensitivity == 1)
        proves = self.results & (self.specificity == 1)
        validation.check_possible(self.membership, clears, proves, describe)

    def with_accuracy(
        self,
        sensitivity: Any,
        specificity: Any,
        dilution: float | str | None = None,
        *,
        assays: ArrayLike | None = None,
    ) -> Self:
        """The same tests under another accuracy. Nothing of the old stays, dilution included."""
        other = self.with_accuracy_model(self.accuracy)
        if assays is not None:
            other.assays = one_each(assays, self.n_tests, "assays", "test")
        other._state_accuracy(sensitivity, specificity, dilution, by_position)
        return other

    def with_accuracy_model(self, accuracy: AccuracyModel) -> Self:
        return self._replaced("sensitivity", "specificity", "likelihood", accuracy=accuracy)

    def with_provisional_accuracy(self) -> Self:
        """The same tests with a fair guess at whatever is to be estimated."""
        return self if self.accuracy_known else self.with_accuracy_model(self.accuracy.guessed())

    def with_validation_redrawn(self, rng: np.random.Generator) -> Self:
        """The same tests after other validation studies, as a bootstrap resample needs."""
        if any(unknown.counts for unknown in self.unknowns):
            for _ in range(_MAX_REDRAWS):
                other = self.with_accuracy_model(self.accuracy.redrawn(rng))
                if not (other.sensitivity + other.specificity <= 1).any():
                    return other
        return self

    def log_likelihood(self, risk: ArrayLike) -> float:
        """The log of the chance of these results, given one risk, or one for each row."""
        self.warn_if_approximate()
        return self.likelihood.evaluate(self._score(risk)).log_likelihood

    def posterior(self, risk: ArrayLike) -> Floats:
        """Each row's chance of being positive, given every test. It is that of one specimen.

        The rows are in the order of ``risk``, which may have been predicted from a sorted frame.
        """
        self.warn_if_approximate()
        posterior = self.likelihood.posterior(self._score(risk))
        if (impossible := np.isnan(posterior)).any():
            raise InputError(
                f"The results that involve the row at position {first(impossible)} are impossible "
                "at these risks. Use risks above 0 and below 1, or an accuracy below 1."
            )
        labels = row_labels(risk)
        if labels is None or len(labels) != self.n_rows:
            return posterior
        positions = aligned(pd.Series(np.arange(self.n_rows), labels), self.index, "risk")
        posterior[positions] = posterior.copy()
        return labelled_like(posterior, risk)

    def _score(self, risk: ArrayLike) -> Floats:
        risk = aligned(risk, self.index, "risk")
        return LOGIT.score(validation.probabilities(risk, "The risk", self.n_rows))

    @property
    def exact(self) -> bool:
        """False where some subgroup is too wide for anything but belief propagation."""
        return self._plan.propagated is None

    def warn_if_approximate(self) -> None:
        if not self.exact:
            warn(
                "Some pools overlap too much for the exact likelihood, so this result is "
                "approximate (belief propagation).",
                ApproximationWarning,
            )

    @cached_property
    def sensitivity(self) -> Floats:
        """Each test's, after dilution. NaN where it is to be estimated."""
        model = self.accuracy
        return model.diluted(self.pool_sizes) if model.dilution else model.sensitivity.values

    @cached_property
    def specificity(self) -> Floats:
        return self.accuracy.specificity.values

    @property
    def unknowns(self) -> list[Unknown]:
        """What is to be estimated of the assay, or known only from validation counts."""
        return self.accuracy.unknowns

    @property
    def shown_accuracy(self) -> AccuracyModel:
        """For reports: without the labels that few rows have, as one may be somebody's name."""

        def masked(rates: Rates) -> Rates:
            if rates.weights is None or self.assays is None:
                return rates
            rows = (rates.weights > 0).T @ (self.membership.lengths * self.test_repeats)
            unknowns = (
                replace(unknown, assay="…") if is_rare and unknown.assay else unknown
                for unknown, is_rare in zip(rates.unknowns, too_few(rows), strict=True)
            )
            return replace(rates, unknowns=tuple(unknowns))

        model = self.accuracy
        return AccuracyModel(masked(model.sensitivity), masked(model.specificity), model.dilution)

    @property
    def accuracy_known(self) -> bool:
        """Whether every test has a sensitivity and specificity, if only from validation counts."""
        return all(unknown.counts for unknown in self.unknowns)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood as the models use it, as a function of scores."""
        if not self.accuracy_known:
            raise InputError(
                "This needs a stated sensitivity, specificity and dilution. Fit a model or a "
                "prevalence to estimate them, then state its estimates here."
            )
        return self.likelihood_of(*self.chances_of(self.results))

    def chances_of(self, results: Bools) -> tuple[Floats, Floats]:
        """Of each of these results if its pool is truly negative, and if it is truly positive."""
        se, sp = self.sensitivity, self.specificity
        return np.where(results, 1 - sp, sp), np.where(results, se, 1 - se)

    def likelihood_of(self, if_negative: Floats, if_positive: Floats) -> Likelihood:
        """Under other chances of each result, were its pool truly negative or truly positive."""
        return Likelihood.of(self._plan, if_negative, if_positive)

    @property
    def results_agree(self) -> bool:
        """Whether every test is positive, or every one negative."""
        return bool(self.results.all() or not self.results.any())

    def __repr__(self) -> str:
        return (
            f"<PooledTests: {counted(self.n_tests, 'test')} ({self.results.sum():,} positive) of "
            f"{counted(self.n_rows, 'row')} in {counted(self.n_subgroups, 'subgroup')}>"
        )

    def _subset(self, rows: Ints, tests: Ints, members: Membership, **changes: Any) -> Self:
        other = super()._subset(rows, tests, members, **changes)
        other.results, other.assays = self.results[tests], take(self.assays, tests)
        other.accuracy = self.accuracy.take(tests)
        return other
