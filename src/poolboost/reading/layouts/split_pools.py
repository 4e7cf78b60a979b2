"""Telling a selection of whole pools from one that takes some members and leaves others."""

from collections.abc import Sequence

import numpy as np

from poolboost.arrays import Bools
from poolboost.data.cells.table import Table
from poolboost.data.cells.values import among
from poolboost.reading.layout import Layout
from poolboost.reading.layouts.from_columns import Stage, read_stages, refuse_keys_written_once
from poolboost.reading.layouts.recorded_tests import tally
from poolboost.reading.layouts.results import NEGATIVE, POSITIVE, UNDECIDED_DASH
from poolboost.reading.layouts.sizes import size_column

_DISAGREEING = 0.25
"""The share of positive keys with another result outside the selection that rules out a typo."""


def refuse_cut_pools(table: Table, conditions: Sequence[Bools], layout: Layout) -> None:
    """Raise if ``--where`` leaves out members of a pool that it keeps.

    ``conditions`` holds the rows that meet the condition on each column. Rows left out may share a
    key with rows kept and still not be members: they are the same specimens under another target,
    or another day's pools. Either their ids or their results show that.
    """
    if not conditions or not layout.pools or (selected := np.all(conditions, axis=0)).all():
        return
    lost = ~selected
    if layout.id is not None:
        ids = table[layout.id].key_codes()
        lost &= ~np.isin(ids, ids[selected & (ids >= 0)])
    if (size := size_column(table, layout)) is not None:
        lost &= ~among(size.cells.keys, ["0"])[size.codes]
    every_stage = read_stages(table, layout, strict=False)
    refuse_keys_written_once(every_stage, selected)
    stages = [stage for stage in every_stage if stage.keys]
    # That one condition picks a virus says nothing of what another does to that virus's pools.
    n_failed = len(conditions) - np.sum(conditions, axis=0)
    for left_out in [*(~met & (n_failed == 1) for met in conditions), ~selected]:
        if any(_are_other_tests(stage, selected, left_out) for stage in stages):
            continue
        for stage in stages:
            kept = np.append(tally(stage.test, selected, stage.count) > 0, False)[stage.test]
            if (cut := lost & left_out & kept).any():
                row = int(np.argmax(cut))
                raise table.error(
                    [row],
                    f"--where would cut {stage.name(row)} in two, leaving this row out. Select on "
                    "a column that a pool's members share. If these are separate tests with the "
                    f"same key, say so: --pool {','.join(layout.where)},{stage.key_names} "
                    f"{stage.column.name}.",
                )


def _are_other_tests(stage: Stage, selected: Bools, left_out: Bools) -> bool:
    def has(rows: Bools) -> Bools:
        return tally(stage.test, rows, stage.count) > 0

    positive = (stage.marks == POSITIVE) & (selected | left_out)
    negative = np.isin(stage.marks, (NEGATIVE, UNDECIDED_DASH)) & (selected | left_out)
    answered = positive | negative
    comparable = has(answered & selected) & has(answered & left_out) & has(positive)
    disagree = comparable & has(negative)
    return bool(disagree.any() and disagree.sum() >= _DISAGREEING * comparable.sum())
