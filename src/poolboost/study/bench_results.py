"""What a column of results says at the bench, where some tests are still to run."""

import numpy as np

from poolboost.arrays import Bools
from poolboost.data.codes import Codes
from poolboost.feedback import warn
from poolboost.reading.dataset import Dataset
from poolboost.reading.layouts import results as marks
from poolboost.reading.layouts.from_columns import ResultColumn
from poolboost.study.calls import AWAITED, FAILED
from poolboost.text import counted, quoted, setting


def unrun_blanks(each: ResultColumn, dataset: Dataset) -> Bools:
    """Blanks that cannot stand for a negative, as nothing shows that their tests were run."""
    column, name = each.column, quoted(each.column.name)
    written = marks.written_marks(column, dataset.layout) != marks.BLANK
    assumed: Bools = (each.by_row == marks.NEGATIVE) & ~each.tests.grouped_with(written)
    if assumed.any() and not written.any():
        warn(
            f"Nothing is written in {name}, so those tests count as still to run. "
            "If all were negative, write that in one cell."
        )
        return assumed
    if exports := dataset.joins_with(column.name):
        matched = np.any([column.in_view(match.rows) >= 0 for match in exports], axis=0)
        assumed &= ~each.tests.grouped_with(matched)
        if "unmatched-keys" not in dataset.layout.accept:
            if assumed.any():
                warn(
                    f"{counted(each.tests.any(assumed).sum(), 'test')} with no {name} and no row "
                    f"in {exports[0].second_key.table.name}: counted as still to run. If it lists "
                    f"only the positives, add {setting('accept', 'unmatched-keys')}."
                )
            return assumed
    assumed &= each.tests.grouped_with(_not_followed_up(each, written))
    if assumed.any():
        warn(
            f"A pool that is not negative has nothing written in {name}, so its retests count as "
            "still to run. If all were negative, write that in one of its cells."
        )
    return assumed


def _not_followed_up(each: ResultColumn, written: Bools) -> Bools:
    """The rows of positive or failed pools in which this column of retests is all blank."""
    rows = np.zeros(len(written), dtype=bool)
    for pools in (outer for outer in each.earlier if outer.keys):
        unanswered = pools.tests.spread(~pools.tests.any(written))
        rows |= (
            each.within(pools) & unanswered & ~np.isin(pools.by_row, (marks.NEGATIVE, marks.BLANK))
        )
    return rows


def bench_outcomes(each: ResultColumn) -> marks.Marks:
    """Each row's outcome, with the tests that gave no result told apart by their words."""
    outcomes, column = each.by_row, each.column
    unfinished = (each.marks == marks.UNFINISHED) & (outcomes != marks.CONFLICT)
    cleared = each.under_earlier()[0]
    # A word such as NR beside most cleared specimens is the lab's way to write "not retested".
    words = Codes.of(np.where(cleared, column.value_codes(), -1))
    usual = words.spread(2 * words.sizes > cleared.sum()) & words.grouped[cleared].all()
    outcomes[unfinished & ~usual & ~marks.is_not_tested(column)] = FAILED
    outcomes[unfinished & marks.is_pending(column)] = AWAITED
    return outcomes
