"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from poolboost.arrays import Bools, Floats
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import Cells, Texts, flags, matches
from poolboost.errors import Answer

_SLIPS = 2
_EVIDENCE_ROWS = 1000
_EVIDENCE_COLUMNS = 200


@dataclass(frozen=True)
class NumberReadings:
    """Each distinct value under either decimal mark; NaN where that gives no number."""

    point: Floats
    comma: Floats
    percent: Bools

    @property
    def is_number(self) -> Bools:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    def needs(self, mark: str) -> Bools:
        """The values that are numbers with this decimal mark and not with the other."""
        own, other = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return ~np.isnan(own) & np.isnan(other)


def readings(texts: Texts) -> NumberReadings:
    """Read folded texts under both decimal marks."""
    percent = flags(pc.ends_with(texts, "%"))
    if percent.any():
        texts = pc.replace_substring_regex(texts, " ?%$", "")
    scale = np.where(percent, 100, 1)
    return NumberReadings(_read(texts, ".", ",") / scale, _read(texts, ",", ".") / scale, percent)


def _read(texts: Texts, decimal: str, thousands: str) -> Floats:
    group = f"[{thousands} '\u2019]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    valid = matches(texts, rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")
    plain = pc.replace_substring_regex(texts.filter(valid), rf"^\+|{group}", "")
    values = np.full(len(texts), np.nan)
    values[valid] = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy()
    return values


def numbers(column: Column, remedy: str = "Correct it or clear the cell.") -> Floats:
    """A finite number for each row, NaN for a blank. Anything else is an error."""
    cells = column.cells
    if cells.numeric:
        values: Floats = column.in_view(cells.floats)
    else:
        read = readings(cells.folded)
        column.refuse(~read.is_number, f"is not a number. {remedy}")
        if read.percent.any():
            plain = ~read.percent & (np.fmin(read.point, read.comma) > 1)
            column.refuse(plain, "has no % sign, unlike other cells. Write them all alike.")
        values = _chosen_readings(column, read)[column.codes]
    if cells.stated_blank.any():
        values = np.where(cells.stated_blank[column.codes], np.nan, values)
    column.refuse_rows(np.isinf(values), "is not a finite number. Correct it or clear the cell.")
    return values


def plain_numbers(column: Column) -> Floats:
    """For a check that must not fail or ask: each row's number, or NaN where it has none."""
    cells = column.cells
    if cells.numeric:
        return column.in_view(cells.floats)
    values = _chosen_readings(column, readings(cells.folded), may_ask=False)
    return np.where(cells.blank, np.nan, values)[column.codes]


def _chosen_readings(column: Column, read: NumberReadings, *, may_ask: bool = True) -> Floats:
    """Choose between the two readings of values such as 1,234."""
    values = np.where(np.isnan(read.point), read.comma, read.point)
    differ = (read.point < read.comma) | (read.point > read.comma)
    ambiguous = differ & ~column.cells.stored_as_number & column.used
    if not ambiguous.any():
        return values
    mark = column.table.options.decimal or _infer_mark(column, read, ambiguous)
    if mark is None and not may_ask:
        # The checks look for counts, which have no decimals.
        return np.where(ambiguous, np.fmax(read.point, read.comma), values)
    if mark is None:
        column.ask(
            "decimal",
            ambiguous[column.codes],
            "may have a decimal mark or a thousands separator.",
            [
                Answer("The decimal mark is a point", {"decimal": "."}),
                Answer("The decimal mark is a comma", {"decimal": ","}),
            ],
            "Use the point as the decimal mark",
        )
    return np.where(ambiguous, read.comma, values) if mark == "," else values


def _infer_mark(column: Column, read: NumberReadings, ambiguous: Bools) -> str | None:
    """The decimal mark that the column's other values show, or else the rest of the table."""
    cells = column.cells
    has = {sign: flags(pc.match_substring(cells.folded, sign)) for sign in ".,"}
    sign, other = ".," if has["."][ambiguous].any() else ",."
    for_sign, for_other = (read.needs(mark) & ~cells.stored_as_number for mark in (sign, other))
    if has[other][ambiguous].any() or (for_sign.any() and for_other.any()):
        return None
    if for_sign.any():
        return sign
    if for_other.any():
        # One slip of the finger must not multiply a column by a thousand.
        return other if (for_other & has[sign]).any() or for_other.sum() > _SLIPS else None
    table = column.joined[0][0] if column.joined else column.table
    elsewhere = _marks_in(table)
    # Whoever writes 12.500 for twelve and a half also writes 950.000, and not 950.
    padded = (ambiguous & flags(pc.ends_with(cells.folded, "0"))).any()
    if padded and matches(cells.folded, r"-?[1-9]\d*")[column.counts > 0].any():
        return other if elsewhere == {other} else None
    if sign == ("," if table.separator == ";" else "."):
        return None if elsewhere == {other} else sign
    return elsewhere.pop() if len(elsewhere) == 1 else None


def _marks_in(table: Table) -> set[str]:
    """The decimal marks seen in the first rows of the table's columns of numbers as text."""
    marks: set[str] = set()
    for index in range(min(len(table.headers), _EVIDENCE_COLUMNS)):
        whole = table.cells(index)
        if whole.numeric:
            continue
        head = Cells(whole.values.iloc[:_EVIDENCE_ROWS])
        read = readings(head.folded)
        if (read.is_number | head.blank).all() and not whole.stored_as_number.any():
            marks |= {mark for mark in ".," if read.needs(mark).any()}
    return marks
