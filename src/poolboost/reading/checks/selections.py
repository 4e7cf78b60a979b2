"""Telling a selection of whole pools from one that takes some members and leaves others."""

import numpy as np

from poolboost.arrays import Bools, Ints
from poolboost.data.cells.doubts import Doubt
from poolboost.data.cells.values import among
from poolboost.errors import Answer
from poolboost.reading.as_read import AsRead, says
from poolboost.reading.layouts.from_columns import ResultColumn, result_columns
from poolboost.reading.layouts.recorded_tests import tally
from poolboost.reading.layouts.results import NEGATIVE, POSITIVE, UNDECIDED_DASH
from poolboost.reading.layouts.sizes import size_column
from poolboost.reading.selection import conditions_met

_OTHER_TESTS = "pathogen|virus|analyte|target|rep|replicate"


def split_pools(read: AsRead) -> Doubt | None:
    """A condition that leaves out members of a pool that it keeps.

    Rows left out may share a key with rows kept and still not be members: they are the same
    specimens under another target, or another day's pools. A header, ids or results show that.
    """
    table, layout, selected = read.whole, read.layout, read.selected
    if not layout.pools or selected.all():
        return None
    lost = ~selected
    if layout.id is not None:
        ids = table[layout.id].key_codes()
        lost &= ~np.isin(ids, ids[selected & (ids >= 0)])
    if (size := size_column(table, layout)) is not None:
        lost &= ~among(size.cells.keys, ["0"])[size.codes]
    met = dict(zip(read.where, conditions_met(table, read.where), strict=True))
    alike = np.ones(len(table), dtype=bool)
    for name in [name for name in met if name in layout.pathogen or says(name, _OTHER_TESTS)]:
        alike &= met.pop(name)
    pools = [each for each in result_columns(table, layout) if each.keys]
    # That one condition picks a virus says nothing of what another does to that virus's pools.
    alone = len(met) - np.sum(list(met.values()), axis=0) == 1
    for left_out in [*(~rows & alone for rows in met.values()), ~selected] if met else ():
        if any(_are_other_tests(each, selected, left_out & alike) for each in pools):
            continue
        for each in pools:
            kept = np.append(tally(each.test, selected, each.count) > 0, False)[each.test]
            if (cut := lost & alike & left_out & kept).any():
                row = int(np.argmax(cut))
                wider = [((*met, *pool.keys), pool.result) for pool in layout.pools]
                return Doubt(
                    f"{table.name}, {table.name_rows([row])}: `where=` would cut {each.name(row)} "
                    "in two, leaving this row out.",
                    [
                        Answer("It is one pool: select on a column that its members share", {}),
                        Answer("They are separate tests with the same key", {"pools": wider}),
                    ],
                    "The rows left out were not in the pool",
                    rows=table.numbers_of(cut).tolist(),
                    columns=list(met),
                )
    return None


def _are_other_tests(column: ResultColumn, selected: Bools, left_out: Bools) -> bool:
    """Whether the two sides' results differ in a way that a typing slip would not explain.

    Either each side has a row for every specimen, or they differ as often as both are positive.
    """

    def count(rows: Bools) -> Ints:
        return tally(column.test, rows, column.count)

    positive = (column.marks == POSITIVE) & (selected | left_out)
    negative = np.isin(column.marks, (NEGATIVE, UNDECIDED_DASH)) & (selected | left_out)
    answered = positive | negative
    shared = (count(answered & selected) > 0) & (count(answered & left_out) > 0)
    some, disagree = shared & (count(positive) > 0), count(negative) > 0
    n_kept = count(selected)
    mirrored = shared[n_kept > 0].all() and not (count(left_out)[shared] % n_kept[shared]).any()
    n_differ = np.sum(some & disagree)
    return bool(n_differ and (mirrored or 2 * n_differ >= some.sum()))
