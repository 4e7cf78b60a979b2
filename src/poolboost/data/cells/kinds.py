"""Typed columns: numbers, categories, booleans, dates, and parts of dates such as week(Date)."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from poolboost.arrays import Bools
from poolboost.data import limits
from poolboost.data.cells import date_parts, dates, numbers
from poolboost.data.cells.options import split_commas
from poolboost.data.cells.table import Column, Table
from poolboost.data.cells.values import Cells, among, matches
from poolboost.data.levels import DASH, NO, YES, commonest, label_key, level_keys
from poolboost.text import fold, natural_order, quoted, setting

_TRUE = (*YES, "t")
_FALSE = (*NO, "f")
_LEADING_ZERO = r"0\d+"
_FORMATTED_NUMBER = r"""\(\d[\d.,]*\)|\d*[.,]\d+-|=?['"]-?\d[\d.,]*['"]?"""
"""Accountants' negatives, and numbers quoted to keep a spreadsheet from touching them."""
_MANY_VALUES = 12


def header_names(names: Iterable[str | None]) -> list[str]:
    """What a header may hold for these names: each itself or its parts, and Date for week(Date)."""
    given = [name for name in names if name is not None]
    given += [part for name in given if "," in name for part in split_commas(name)]
    return given + [derived[1] for name in given if (derived := date_parts.parse(name))]


def has_column(table: Table, name: str) -> bool:
    """Whether `find` would find it."""
    derived = date_parts.parse(name)
    return name in table or (derived is not None and derived[1] in table)


def find(table: Table, name: str) -> Column:
    """A column of the table, or one derived from a column of dates."""
    derived = date_parts.parse(name)
    if name in table or derived is None:
        return table[name]
    return Column(table, name, Cells(date_parts.part_of(table[derived[1]], derived[0])))


def key_columns(table: Table, names: Iterable[str]) -> list[Column]:
    """The columns of a key. ``plate,row`` is two, unless one has that very name."""
    parts = [[name] if has_column(table, name) else split_commas(name) for name in names]
    return [find(table, part) for each in parts for part in each]


def typed(table: Table, name: str, kind: str | None = None) -> "pd.Series":
    """A column as the given kind, or as the kind that its cells show.

    The kind ``"label"`` is for grouping: numbers and dates where all cells are plainly such, and
    otherwise a category with any number of levels.
    """
    found = find(table, name)
    remedy = (
        "Correct it, name it in `blank=` if it means missing, or add "
        f"{setting('categorical', name)}."
    )
    if kind in (None, "label") and fold(name) in map(fold, table.options.categorical):
        settled = "category"
    elif kind is None or kind == "label":
        settled = _kind(found, strays_are_errors=kind is None, remedy=remedy)
    else:
        settled, remedy = kind, "Correct it or clear the cell."
    if settled == "number":
        return pd.Series(numbers.numbers(found, remedy), name=name)
    if settled == "date":
        return pd.Series(dates.dates(found, remedy).astype("datetime64[s]"), name=name)
    if settled == "boolean":
        return _booleans(found).rename(name)
    return pd.Series(categories(found, limited=kind != "label"), name=name)


def _kind(found: Column, *, strays_are_errors: bool, remedy: str) -> str:
    cells = found.cells
    if cells.kind is not None:
        return "date" if cells.numeric and _dates_as_numbers(found) else cells.kind
    used = found.used
    if used.any() and among(cells.folded, ("true", "false"))[used].all():
        return "boolean"

    def mostly(fits: Bools) -> bool:
        if fits[used].all() or not strays_are_errors:
            return bool(fits[used].all())
        n_fitting, n_others = (fits & used).sum(), (~fits & used).sum()
        most_rows = 2 * found.counts[fits & used].sum() >= found.counts[used].sum()
        return bool(most_rows or n_fitting > min(max(2 * n_others, 4), _MANY_VALUES))

    read = numbers.readings(cells.folded)
    if mostly(read.is_number | matches(cells.folded, _FORMATTED_NUMBER)):
        padded = matches(cells.folded, _LEADING_ZERO) & used
        if padded.any() and not strays_are_errors:
            return "category"
        clash = padded & np.isin(read.point, read.point[used & ~padded])
        found.refuse(clash, f"also appears without its leading zeros, so may be a code. {remedy}")
        return "date" if read.is_number[used].all() and _dates_as_numbers(found) else "number"
    if not _seasons(cells, used) and mostly(dates.is_date(cells)):
        return "date"
    if strays_are_errors and mostly(matches(cells.folded, dates.LOOKALIKE)):
        found.refuse(
            ~dates.is_date(cells),
            "is not a date that can be read. Write the day, month and year, as in 2024-05-31, or "
            f"add {setting('categorical', found.name)}.",
        )
    if strays_are_errors and used.sum() > _MANY_VALUES:
        with_unit = matches(cells.folded, r"-?[$€£¥] ?-?\d[\d., ]*|-?\d[\d., ]*[^\d.,]{1,10}")
        units = pc.replace_substring_regex(cells.folded.filter(used), r"[-\d., ]", "")
        if with_unit[used].all() and len(units.unique()) == 1:
            found.refuse(used, f"is a number with a unit, which belongs in the header. {remedy}")
    return "category"


def _dates_as_numbers(found: Column) -> bool:
    """Whether numbers are dates: 20190514, or a spreadsheet's day count under a heading Date."""
    cells = found.cells
    if re.search(r"(?<![a-z])(?i:date)|Date", found.name):
        day_counts = matches(cells.folded, dates.DAY_COUNT)
        if day_counts.any() and (day_counts | cells.blank).all():
            return True
    if cells.numeric:
        head = cells.floats[:1000]
        if ((head < 1e7) | (head >= 1e8)).any():
            return False
    compact = matches(cells.folded, r"(?:19|20)\d{6}")[found.used]
    return bool(len(compact) and compact.all() and dates.is_date(cells)[found.used].all())


def _seasons(cells: Cells, used: Bools) -> bool:
    """Whether all values are pairs of years such as 2011-12, and so not months."""
    if not matches(cells.folded, r"\d{4}[-/]\d\d")[used].all():
        return False
    texts = cells.folded.filter(used).to_pylist()
    return all((int(text[:4]) + 1) % 100 == int(text[5:]) for text in texts)


def _booleans(found: Column) -> "pd.Series":
    cells = found.cells
    true, false = among(cells.keys, _TRUE), among(cells.keys, _FALSE)
    found.refuse(~true & ~false, "is neither true nor false. Correct it or clear the cell.")
    values, blank = true[found.codes], found.blank
    return pd.Series(pd.arrays.BooleanArray(values, blank) if blank.any() else values)


def categories(found: Column, *, limited: bool = False) -> "pd.Categorical[str]":
    """Text labels, sorted, each in its commonest spelling."""
    found.refuse_errors_and_dittos()
    cells, used = found.cells, found.used
    if among(cells.folded, ["+"]).any() or (not used.any() and limited):
        used |= (found.counts > 0) & among(cells.folded, [DASH])  # Beside +, as in Rh, a level.
    keys = cells.keys.filter(used).dictionary_encode()
    if limited:
        place = f"{found.table.name}: column {quoted(found.name)}"
        limits.check_levels(place, found.name, len(keys.dictionary))
    level = keys.indices.to_numpy()
    if cells.kind != "category" and len(keys.dictionary) <= limits.MAX_CATEGORY_LEVELS:
        alike = pd.Series(level_keys(keys.dictionary.to_pylist()), dtype=object)
        level = pd.factorize(alike)[0][level]
    spellings = cells.texts.filter(used).take(commonest(level, found.counts[used]))
    names = [_tidy(text) for text in spellings.to_pylist()]
    order = list(range(len(names)))
    if cells.kind != "category":
        order.sort(key=lambda i: (natural_order(fold(names[i])), names[i]))
    codes = np.full(cells.n_distinct, -1)
    codes[used] = np.argsort(order)[level]
    return pd.Categorical.from_codes(codes[found.codes], pd.Index([names[i] for i in order]))


def _tidy(text: str) -> str:
    key = label_key(text)
    if key.isdecimal() or key == DASH:
        return key
    return " ".join(unicodedata.normalize("NFC", text).split())
