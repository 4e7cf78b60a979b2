"""Who is in each test, as two flat arrays, and what becomes of them when rows are chosen."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from poolboost.arrays import Ints
from poolboost.data.codes import ranks_within
from poolboost.errors import InputError
from poolboost.likelihood.graph import offsets, ranges


@dataclass(frozen=True, eq=False)
class Membership:
    """Test ``t`` holds ``rows[starts[t]:starts[t + 1]]``."""

    starts: Ints
    rows: Ints

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def first_rows(self) -> Ints:
        """One member of each test, which stands for all in whatever they share."""
        return self.rows[self.starts[:-1]]

    @property
    def tests(self) -> Ints:
        """The test of each entry of ``rows``."""
        return np.arange(len(self.starts) - 1).repeat(self.lengths)

    def of_tests(self, tests: Ints) -> "Membership":
        lengths = self.lengths[tests]
        return Membership(offsets(lengths), self.rows[ranges(self.starts[tests], lengths)])

    def of_rows(self, rows: Ints, n_rows: int) -> tuple[Ints, "Membership"]:
        """The tests of these rows, and their members as positions among them."""
        position, lengths = np.full(n_rows, -1), self.lengths
        position[rows] = np.arange(len(rows))
        if np.count_nonzero(position >= 0) != len(rows):
            raise InputError("A row is selected twice. To draw with replacement, use resample().")
        inside = np.diff(offsets((position >= 0).astype(np.int64)[self.rows])[self.starts])
        if (cut := (inside > 0) & (inside < lengths)).any():
            raise InputError(
                f"This selection of rows leaves out some members of test {np.argmax(cut)}. Keep "
                "together the rows that share tests: in scikit-learn, pass "
                "cv=poolboost.SubgroupKFold()."
            )
        kept = inside > 0
        members = position[self.rows[kept.repeat(lengths)]]
        return np.flatnonzero(kept), Membership(offsets(lengths[kept]), members)

    def of_draws(self, groups: Ints, drawn: Ints) -> tuple[Ints, Ints, "Membership"]:
        """The rows, tests and members of each drawn group in turn. No test may span two groups."""
        count = groups.max(initial=-1) + 1
        rows, row_counts = _items_of_draws(groups, count, drawn)
        tests, test_counts = _items_of_draws(groups[self.first_rows], count, drawn)
        taken = self.of_tests(tests)
        first_row = offsets(row_counts)[:-1].repeat(test_counts).repeat(taken.lengths)
        return rows, tests, Membership(taken.starts, first_row + ranks_within(groups)[taken.rows])

    def nesting_depths(self, tests: Ints) -> Ints:
        """For each of these tests, how many of them hold all its rows and come no later than it.

        A larger pool comes before those inside it, so an outermost pool's first test has depth 1.
        """
        if not len(tests):
            return tests
        holds = sparse.csr_array((np.ones(len(self.rows)), self.rows, self.starts))[tests]
        shared, lengths = (holds @ holds.T).tocoo(), np.diff(holds.indptr)
        before = (lengths[shared.col] > lengths[shared.row]) | (shared.col <= shared.row)
        return np.bincount(shared.row[(shared.data == lengths[shared.row]) & before])


def _items_of_draws(group_of: Ints, n_groups: int, drawn: Ints) -> tuple[Ints, Ints]:
    """The items of each drawn group in turn, and their counts."""
    order = np.argsort(group_of, kind="stable")
    counts = np.bincount(group_of + 1, minlength=n_groups + 1)
    return order[ranges(offsets(counts)[drawn + 1], counts[drawn + 1])], counts[drawn + 1]
