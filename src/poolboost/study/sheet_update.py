"""A lab's sheet with its calls brought up to date, and nothing that was typed lost."""

from typing import Any

import numpy as np
import pandas as pd

from poolboost.arrays import Ints
from poolboost.feedback import warn
from poolboost.reading.layouts.results import NEGATIVE, blanks_are_negative
from poolboost.study.bench_sheet import BenchSheet
from poolboost.study.calls import Decision, Reason
from poolboost.text import counted, fold, quoted

_NEXT_TEST = (
    r"(?:(?:alone|confirm_\d+|(?:row_|column_)?pool(?:_\d+)? [^;]+?)(?: \(\w+\))?(?:; |$))+"
)
_CALL_FOR = {reason.value: reason.call for reason in Reason}


def updated_sheet(
    sheet: BenchSheet, decision: Decision, calls: pd.DataFrame, next_test: Any
) -> pd.DataFrame:
    """``calls`` has the specimens of one pathogen after another; ``next_test`` one per specimen."""
    copy, rows = _SheetCopy(sheet), sheet.rows.positions
    specimen, n = sheet.specimens_of(sheet.rows), len(sheet.table)
    if sheet.shows_joins:
        _write_joined(copy, sheet)
    else:
        warn(
            "The sheet has no place for the joined results of each pathogen, so the updated sheet "
            "holds only their calls. Join all results so far each time."
        )
    _write_what_blanks_meant(copy, sheet, decision)
    for pools, due in zip(sheet.pools, decision.outcomes, strict=False):
        pool = pools.layer.of_row[specimen]
        new = pools.layer.spread(due.due, False)[specimen] & (pool >= pools.n_written)
        copy.fill(pools.keys[-1], rows[new], np.array(pools.labels, object)[pool[new]])
    ordered_earlier = copy.text("next_test").str.fullmatch(_NEXT_TEST)
    copy.renew("next_test", rows, next_test[specimen], ordered_earlier)
    for suffix, pathogen in _call_columns(sheet).items():
        own = calls.iloc[n * pathogen + specimen]
        call, reason, chance = (f"{name}{suffix}" for name in ("call", "call_reason", "posterior"))
        implied = copy.text(reason).map(_CALL_FOR)
        copy.renew(call, rows, own["call"], implied == copy.text(call))
        copy.renew(reason, rows, own["reason"], implied.notna())
        # An earlier run's chances would be stale beside new results, so they go in any case.
        if "posterior" in own or (implied.notna().any() and copy.find(chance) is not None):
            numbers = pd.to_numeric(copy.text(chance).str.replace(",", "."), errors="coerce")
            values = own["posterior"].round(6) if "posterior" in own else np.nan
            copy.renew(chance, rows, values, numbers.notna() & implied.notna())
    return copy.frame()


def _write_joined(copy: "_SheetCopy", sheet: BenchSheet) -> None:
    """Into each pathogen's rows in use only: others may be another day's, with the same keys.

    An export's other columns stay out: blank for tests to come, they would fail a later ``where``.
    """
    for dataset in sheet.datasets:
        for name in dataset.layout.columns_of_tests(dataset.whole):
            column = dataset.whole[name]
            for _, source in column.joined:
                rows = np.flatnonzero(dataset.selected & (source >= 0))
                copy.fill(column.name, rows, column.cells.values.to_numpy(object)[rows])


def _write_what_blanks_meant(copy: "_SheetCopy", sheet: BenchSheet, decision: Decision) -> None:
    """Without today's export, a blank could not say whether its test was negative or is to come."""
    if not (sheet.shows_joins and blanks_are_negative(sheet.layout)):
        return
    left_out = sheet.specimen_of_row < 0
    for dataset, not_yet_run in zip(sheet.datasets, sheet.not_yet_run, strict=True):
        rows, specimen = dataset.table.positions, sheet.specimens_of(dataset.table)
        for each, unrun, layer in zip(dataset.settled, not_yet_run, decision.outcomes, strict=True):
            if not dataset.joins_with(name := each.column.name):
                continue
            blank, due = each.column.blank, layer.layer.spread(layer.due, False)[specimen]
            copy.fill(name, rows[blank & (each.by_row == NEGATIVE) & ~unrun], "negative")
            copy.fill(name, rows[blank & unrun & due], "pending")
            # Blanks in an empty column were tests to come, and must not turn negative as it fills.
            was_empty = name not in sheet.given or sheet.given[name].blank.all()
            if was_empty and each.keys and layer.layer.stage == 1:
                pooled = ~dataset.whole[each.keys[-1].name].blank
                copy.fill(name, np.flatnonzero(left_out & pooled), "pending")


def _call_columns(sheet: BenchSheet) -> dict[str, int | Ints]:
    """What ends the names of each set of calls, with the pathogen whose calls each row shows."""
    if not sheet.is_long:
        return {f"_{name}": index for index, name in enumerate(sheet.pathogens)} or {"": 0}
    pathogen = np.zeros(len(sheet.whole), np.int64)
    for index, dataset in enumerate(sheet.datasets):
        pathogen[dataset.selected] = index
    return {"": pathogen[sheet.rows.positions]}


class _SheetCopy:
    """Every column of the sheet, by position, since headers may repeat or be blank."""

    def __init__(self, sheet: BenchSheet) -> None:
        whole = sheet.given
        self._names, self._n = list(whole.headers), len(whole.row_numbers)
        self._columns: list[pd.Series[Any]] = []
        for index in range(len(whole.headers)):
            self._columns.append(
                _whole_numbers_kept(whole.cells(index).values.reset_index(drop=True))
            )

    def find(self, name: str) -> int | None:
        folded = list(map(fold, self._names))
        return folded.index(fold(name)) if fold(name) in folded else None

    def text(self, name: str) -> "pd.Series[str]":
        index = self.find(name)
        values = pd.Series("", range(self._n)) if index is None else self._columns[index]
        return values.astype(object).where(values.notna(), "").astype(str).str.strip()

    def fill(self, name: str, rows: Ints, values: Any) -> None:
        """Write into some rows of a column, which is added if there is none."""
        if (index := self.find(name)) is None:
            index = len(self._names)
            self._names.append(name)
            self._columns.append(pd.Series([None] * self._n, dtype=object))
        if len(rows):
            cells = self._columns[index].to_numpy(object, copy=True)
            cells[rows] = np.asarray(values, object)
            self._columns[index] = _whole_numbers_kept(pd.Series(cells).infer_objects())

    def renew(self, name: str, rows: Ints, values: Any, ours: "pd.Series[bool]") -> None:
        """Like `fill`, but first move aside any cell that no earlier run could have written."""
        old = self.text(name)
        typed = rows[((old != "") & ~ours).to_numpy()[rows]]
        if len(typed):
            aside = f"typed_{name}"
            earlier, now = self.text(aside).iloc[typed], old.iloc[typed]
            self.fill(aside, typed, now.where(earlier == "", earlier + "; " + now))
            warn(
                f"What was typed in {counted(len(typed), 'cell')} of {quoted(name)} "
                f"is kept in {quoted(aside)}."
            )
        self.fill(name, rows, values)

    def frame(self) -> pd.DataFrame:
        frame = pd.concat(self._columns, axis="columns", ignore_index=True)
        return frame.set_axis(self._names, axis="columns")


def _whole_numbers_kept(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Beside a blank, 1 would be written as 1.0."""
    is_whole = values.dtype.kind == "f" and not (values.dropna() % 1).any()
    return values.convert_dtypes() if is_whole else values
