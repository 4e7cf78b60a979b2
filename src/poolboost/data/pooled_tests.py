"""`PooledTests`: who was in each test, its result and its accuracy."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from poolboost.arrays import Bools, Floats, Ints
from poolboost.assay.accuracy import AccuracyModel
from poolboost.assay.rates import Unknown, take
from poolboost.data import validation
from poolboost.data.frames import aligned, labelled_like, row_labels
from poolboost.data.limits import MAX_ROWS
from poolboost.data.membership import Membership
from poolboost.data.stated_accuracy import accuracy_model
from poolboost.data.validation import Describe, first, one_each, whole_numbers
from poolboost.errors import ApproximationWarning, InputError
from poolboost.feedback import warn
from poolboost.likelihood.core import Likelihood
from poolboost.likelihood.engine_plan import EnginePlan
from poolboost.likelihood.graph import Graph, offsets
from poolboost.likelihood.links import LOGIT
from poolboost.text import counted

_PER_TEST = ("results", "assays", "stages")
_PER_ROW = ("sizes", "repeats", "clusters", "crossed_clusters", "index")
_CACHED_FROM = {"accuracy": ("sensitivity", "specificity", "likelihood"), "clusters": ("groups",)}
"""The cached properties that a change makes stale. The others rest on the design alone."""
_MAX_REDRAWS = 100


def _by_position(test: int) -> str:
    return f"test {test}"


class PooledTests:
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

    membership: Membership
    n_rows: int
    results: Bools
    accuracy: AccuracyModel
    assays: NDArray[Any] | None
    stages: Ints | None
    sizes: Ints
    repeats: Ints
    clusters: NDArray[Any] | None
    crossed_clusters: Ints | None
    """(rows, groupings): clusters that cross one another or cut pools, for robust errors."""
    independent: bool
    index: "pd.Index[Any] | None"
    """The rows' labels, if they were read from a table. Frames and Series are aligned on them."""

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
        describe_test: Describe = _by_position,
    ) -> None:
        describe = describe_test
        self.results = validation.results_of(results, describe)
        count = len(self.results)
        if not isinstance(members, Membership):
            members = validation.members_of(members)
        self.membership, self.crossed_clusters, self.index = members, None, None
        self.n_rows = validation.row_count(n_rows, members.rows, sizes, clusters)
        validation.check_members(members, count, self.n_rows, describe)
        self.sizes = validation.sizes_of(sizes, self.n_rows)
        self.assays = None if assays is None else one_each(assays, count, "assays", "test")
        self.stages = None
        if stages is not None:
            self.stages = one_each(whole_numbers(stages, "stages"), count, "stages", "test")
        self.repeats = validation.repeats_of(repeats, self.n_rows, members)
        self._state_clusters(clusters, describe)
        validation.check_limits(
            self.pool_sizes, self._graph.rows_per_subgroup, self.test_subgroups, describe
        )
        self._state_accuracy(sensitivity, specificity, dilution, describe)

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

    def _state_clusters(self, clusters: Any, describe: Describe) -> None:
        self.clusters, self.independent = None, isinstance(clusters, str) and clusters == "none"
        if clusters is not None and not self.independent:
            self.clusters = validation.clusters_of(clusters, self.n_rows, self.membership, describe)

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
        other = self._replaced(accuracy=None)
        if assays is not None:
            other.assays = one_each(assays, self.n_tests, "assays", "test")
        other._state_accuracy(sensitivity, specificity, dilution, _by_position)
        return other

    def with_accuracy_model(self, accuracy: AccuracyModel) -> Self:
        return self._replaced(accuracy=accuracy)

    def with_provisional_accuracy(self) -> Self:
        """The same tests with a fair guess at whatever is to be estimated."""
        return self if self.accuracy_known else self._replaced(accuracy=self.accuracy.guessed())

    def with_validation_redrawn(self, rng: np.random.Generator) -> Self:
        """The same tests after other validation studies, as a bootstrap resample needs."""
        if any(unknown.counts for unknown in self.unknowns):
            for _ in range(_MAX_REDRAWS):
                other = self.with_accuracy_model(self.accuracy.redrawn(rng))
                if not (other.sensitivity + other.specificity <= 1).any():
                    return other
        return self

    def with_index(self, index: "pd.Index[Any] | None") -> Self:
        """The same tests with these labels for their rows."""
        return self if index is self.index else self._replaced(index=index)

    def with_clusters(self, clusters: ArrayLike | None, crossed: Ints | None = None) -> Self:
        """The same tests with a cluster for each row, with none, or stated to have ``"none"``."""
        other = self._replaced(clusters=None, crossed_clusters=crossed)
        other._state_clusters(clusters, _by_position)
        return other

    def _replaced(self, **changes: Any) -> Self:
        """A copy with these changes. It shares all the work that they leave valid."""
        stale = {name for change in changes for name in _CACHED_FROM.get(change, ())}
        other = object.__new__(type(self))
        vars(other).update(_graph=self._graph, _plan=self._plan)
        vars(other).update({k: v for k, v in vars(self).items() if k not in stale} | changes)
        return other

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
        risk = one_each(validation.numbers(risk, "risk"), self.n_rows, "risk", "row")
        if (bad := ~((risk >= 0) & (risk <= 1))).any():
            raise InputError(
                f"The risk at position {first(bad)} is {risk[first(bad)]:g}. Give a probability "
                "from 0 to 1."
            )
        return LOGIT.score(risk)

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

    @cached_property
    def _graph(self) -> Graph:
        return Graph.of(self.starts, self.rows, self.n_rows)

    @cached_property
    def _plan(self) -> EnginePlan:
        return EnginePlan(self._graph, self.sizes, self.repeats)

    @property
    def starts(self) -> Ints:
        return self.membership.starts

    @property
    def rows(self) -> Ints:
        return self.membership.rows

    @property
    def n_tests(self) -> int:
        return len(self.results)

    @property
    def has_repeats(self) -> bool:
        return bool(self.repeats.max(initial=1) > 1)

    @property
    def specimens(self) -> Ints:
        """The number that each row stands for, in all its pools."""
        return self.sizes * self.repeats

    @property
    def test_repeats(self) -> Ints:
        """The number of identical tests that each stands for."""
        return self.repeats[self.membership.first_rows]

    @property
    def results_agree(self) -> bool:
        """Whether every test is positive, or every one negative."""
        return bool(self.results.all() or not self.results.any())

    @property
    def members(self) -> list[Ints]:
        """The rows of each test."""
        return np.split(self.rows, self.starts[1:])[:-1]

    @property
    def pool_sizes(self) -> Ints:
        """The number of specimens in each test."""
        if self.sizes.max(initial=1) == 1:
            return self.membership.lengths
        return np.add.reduceat(self.sizes[self.rows], self.starts[:-1])

    @property
    def subgroups(self) -> Ints:
        """For each row, the set of rows linked to it by tests, from 0; -1 if it is in no test."""
        return self._graph.row_subgroup

    @property
    def n_subgroups(self) -> int:
        return self._graph.n_subgroups

    @property
    def test_subgroups(self) -> Ints:
        return self.subgroups[self.membership.first_rows]

    @property
    def tested(self) -> Bools:
        return self.subgroups >= 0

    @cached_property
    def groups(self) -> Ints:
        """For each row, what stays whole in a fold: its cluster, else its subgroup."""
        if self.clusters is None:
            return self.subgroups
        groups = np.full(self.n_rows, -1)
        groups[self.tested] = pd.factorize(self.clusters[self.tested])[0]
        return groups

    @property
    def test_groups(self) -> Ints:
        return self.groups[self.membership.first_rows]

    @property
    def n_groups(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    @cached_property
    def first_stage(self) -> Bools:
        """The tests that no result prompted.

        Without ``stages``, those are each pool's first test, unless a larger pool contains it.
        """
        if self.stages is not None:
            earliest = np.full(self.n_subgroups, np.iinfo(np.int64).max)
            np.minimum.at(earliest, self.test_subgroups, self.stages)
            return np.asarray(self.stages == earliest[self.test_subgroups])
        distinct = np.unique(self._graph.test_node, return_index=True)[1]
        outermost = np.zeros(self.n_tests, np.bool_)
        outermost[distinct] = self.membership.nesting_depths(distinct) == 1
        return outermost

    @property
    def shape(self) -> tuple[int]:
        return (self.n_rows,)

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        return (
            f"<PooledTests: {counted(self.n_tests, 'test')} ({self.results.sum():,} positive) of "
            f"{counted(self.n_rows, 'row')} in {counted(self.n_subgroups, 'subgroup')}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PooledTests.__annotations__}

    def __getitem__(self, key: Any) -> Self:
        """The tests of some rows, which must make up whole subgroups."""
        rows = np.atleast_1d(np.arange(self.n_rows)[key])
        return self._subset(rows, *self.membership.of_rows(rows, self.n_rows))

    def select_tests(self, mask: ArrayLike) -> Self:
        """The same rows with only the tests that ``mask`` marks."""
        tests = np.flatnonzero(one_each(mask, self.n_tests, "mask", "test"))
        return self._subset(np.arange(self.n_rows), tests, self.membership.of_tests(tests))

    def resample(self, groups: ArrayLike) -> tuple[Ints, Self]:
        """Take these `groups`, with repeats. Return the rows taken, and their tests.

        The copies of a group form one cluster, so that no fold separates them.
        """
        rows, tests, members = self.membership.of_draws(
            self.groups, whole_numbers(groups, "groups")
        )
        return rows, self._subset(rows, tests, members, index=None, clusters=self.groups[rows])

    def written_out(self) -> tuple[Ints, Self]:
        """A row for each pool that `repeats` counts. Return the rows taken, and their tests."""
        if (total := int(self.repeats.sum())) > MAX_ROWS:
            raise InputError(
                f"These rows stand for {total:,} pools, and this model takes {MAX_ROWS:,}. "
                "Use a regression or a prevalence, which take any number."
            )
        units = np.where(self.tested, self.subgroups, self.n_subgroups + np.arange(self.n_rows))
        _, first_rows, units = np.unique(units, return_index=True, return_inverse=True)
        drawn = np.arange(len(first_rows)).repeat(self.repeats[first_rows])
        rows, tests, members = self.membership.of_draws(units, drawn)
        once = np.broadcast_to(np.int64(1), len(rows))
        return rows, self._subset(rows, tests, members, index=None, repeats=once)

    def _subset(self, rows: Ints, tests: Ints, members: Membership, **changes: Any) -> Self:
        other = object.__new__(type(self))
        for names, chosen in ((_PER_TEST, tests), (_PER_ROW, rows)):
            for name in names:
                values = getattr(self, name)
                setattr(other, name, None if values is None else take(values, chosen))
        other.membership, other.accuracy = members, self.accuracy.take(tests)
        other.n_rows, other.independent = len(rows), self.independent
        vars(other).update(changes)
        return other
