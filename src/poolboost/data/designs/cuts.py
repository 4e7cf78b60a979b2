"""Telling a selection of whole pools from one that takes some members and leaves others."""

import numpy as np

from poolboost.arrays import Bools
from poolboost.data.designs.batch import tally
from poolboost.data.designs.from_columns import Stage, read_stages
from poolboost.data.designs.results import NEGATIVE, POSITIVE, UNDECIDED_DASH
from poolboost.data.layout import Layout
from poolboost.data.tables.table import Table

_DISAGREEING = 0.25
"""The share of positive keys with another result outside the selection that rules out a typo."""


def refuse_cut_pools(table: Table, selected: Bools, layout: Layout) -> None:
    """Raise if ``--where`` leaves out members of a pool that it keeps.

    Rows left out may share a key with rows kept and still not be members: they are the same
    specimens under another target, or another day's pools. Either their ids or their results
    show that.
    """
    if selected.all() or not layout.pools:
        return
    lost = ~selected
    if layout.id is not None:
        ids = table[layout.id].key_codes()
        lost &= ~np.isin(ids, ids[selected & (ids >= 0)])
    if layout.size is not None:
        size = table[layout.size]
        lost &= size.texts() != "0"
    stages = [stage for stage in read_stages(table, layout, strict=False) if stage.keys]
    if any(_are_other_tests(stage, selected) for stage in stages):
        return
    for stage in stages:
        kept = np.append(tally(stage.test, selected, stage.count) > 0, False)[stage.test]
        if (cut := lost & kept).any():
            row = int(np.argmax(cut))
            raise table.error(
                [row],
                f"--where would cut {stage.name(row)} in two, leaving this row out. Select on a "
                "column that a pool's members share. If these are separate tests with the same "
                f"key, say so: --pool {','.join(layout.where)},{stage.key_names} "
                f"{stage.column.name}.",
            )


def _are_other_tests(stage: Stage, selected: Bools) -> bool:
    def has(rows: Bools) -> Bools:
        return tally(stage.test, rows, stage.count) > 0

    positive = stage.marks == POSITIVE
    negative = np.isin(stage.marks, (NEGATIVE, UNDECIDED_DASH))
    answered = positive | negative
    comparable = has(answered & selected) & has(answered & ~selected) & has(positive)
    disagree = comparable & has(negative)
    return bool(disagree.any() and disagree.sum() >= _DISAGREEING * comparable.sum())
